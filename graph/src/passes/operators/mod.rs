//! Calls that become operations of the graph only if their operands are constant, or only as part of a pattern.
//!
//! An importer cannot tell that, since it sees one instruction at a time and nothing has been folded. What does not fit,
//! invalid arguments included, stays a call, whose kernel gives the result or the error.

mod dynamic;
mod norms;
mod scatters;
mod takes;
mod updates;

pub use self::dynamic::quantize_input;
pub use self::norms::softmax;
pub use self::takes::positions;
pub use self::updates::put_in_place;
use crate::{Argument, Call, Graph, Node, Op, ValueId};

/// The rule for single calls.
pub fn translate(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Call(call), [_, others @ ..]) = (&node.op, &node.outputs[..]) else { return None };
    let x = tensor(call, &node.inputs, 0).filter(|_| others.iter().all(|&other| graph[other].uses() == 0))?;
    match call.name() {
        "native_group_norm.out" | "_native_batch_norm_legit.no_stats_out" => {
            norms::groups(graph, call, &node.inputs)
        }
        _ if graph[x].dynamic || graph[x].count() == 0 => None,
        "index.Tensor_out" => takes::index(graph, node, call),
        "copy.out" => tensor(call, &node.inputs, 1).filter(|&source| !graph[source].dynamic),
        "slice_scatter.out" => scatters::slice(graph, x, tensor(call, &node.inputs, 1)?, call),
        "flip.out" => takes::flip(graph, x, call.ints(1)?),
        "reflection_pad1d.out" | "replication_pad1d.out" => takes::pad(graph, x, call, 1),
        "reflection_pad2d.out" | "replication_pad2d.out" => takes::pad(graph, x, call, 2),
        "pixel_shuffle.out" => {
            takes::shuffle_pixels(graph, x, usize::try_from(call.number(1)?.to_i64()).ok()?)
        }
        _ => None,
    }
}

/// An argument that is one tensor.
fn tensor(call: &Call, inputs: &[ValueId], position: usize) -> Option<ValueId> {
    if let Argument::Input(index) = call.args.get(position)? { Some(inputs[*index]) } else { None }
}

/// The call that makes a value, and the tensors that it reads.
fn call_behind(graph: &Graph, value: ValueId) -> Option<(&Call, &[ValueId])> {
    if let (Op::Call(call), inputs) = graph.made_by(value)? { Some((call, inputs)) } else { None }
}
