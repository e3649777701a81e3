//! Computes once what a graph asks for several times, such as each layer's copy of an attention mask.

use std::cell::RefCell;
use std::fmt::Debug;

use foldhash::HashMap;

use crate::{Graph, Node, Op, ValueId};

#[derive(Default)]
pub struct Seen(RefCell<Tables>);

#[derive(Default)]
struct Tables {
    /// The result of each operation so far, by its description and operands.
    results: HashMap<(String, Vec<ValueId>), ValueId>,
    /// For each operand, the result of its only user so far, or `None` once it has had a second. Most values have
    /// one user, which can have no twin, and is never described.
    waiting: HashMap<ValueId, Option<ValueId>>,
}

/// The settings of an operation that may be shared, which tell it from any other of its name.
fn settings(op: &Op) -> Option<[&dyn Debug; 2]> {
    Some(match op {
        Op::Call(call) if !call.has_effects() => [&call.args, &""],
        Op::Unary(function) => [function, &""],
        Op::Binary(_, then) => [then, &""],
        Op::Compare(relation) => [relation, &""],
        Op::Quantize(_, range) => [range, &""],
        Op::Reshape(sizes) | Op::Broadcast(sizes) => [sizes, &""],
        Op::Permute(axes) => [axes, &""],
        Op::Fill(number, _) => [number, &""],
        Op::Slice(slice) => [slice, &""],
        Op::Pad(pad) => [&pad.sizes, &pad.fill],
        Op::Concat(axis) | Op::Take(axis) | Op::Gather(axis) => [axis, &""],
        Op::Scatter { axis, adds } => [axis, adds],
        Op::Reduce(_, axes) => [axes, &""],
        Op::Math(_) | Op::Select | Op::Cast(_) | Op::Dequantize | Op::Lookup | Op::Softmax => [&"", &""],
        _ => return None,
    })
}

fn key(graph: &Graph, node: &Node) -> (String, Vec<ValueId>) {
    let (result, settings) = (&graph[node.outputs[0]], settings(&node.op));
    let may_widen = node.may_widen && result.is_narrow();
    (format!("{} {settings:?} {} {may_widen}", node.op.name(), result.dtype), node.inputs.clone())
}

impl Seen {
    pub fn share(&self, graph: &mut Graph, node: &Node) -> Option<ValueId> {
        let (&[output], true) = (&node.outputs[..], settings(&node.op).is_some()) else { return None };
        let Tables { results, waiting } = &mut *self.0.borrow_mut();
        if let Some(&operand) = node.inputs.iter().find(|&&input| graph[input].constant.is_none()) {
            let only = waiting.entry(operand).or_insert(Some(output));
            if *only == Some(output) {
                return None;
            }
            if let Some(earlier) = only.take().and_then(|earlier| graph[earlier].producer) {
                results.insert(key(graph, &graph.nodes[earlier]), graph.nodes[earlier].outputs[0]);
            }
        }
        let first = results.entry(key(graph, node)).or_insert(output);
        // A value without a maker has been dropped, or comes later in this walk.
        if graph.made_by(*first).is_none() {
            *first = output;
        }
        Some(*first).filter(|&first| first != output)
    }
}
