//! Computes once what a graph asks for several times, such as each layer's copy of an attention mask.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::{Graph, Node, Op, Role, ValueId};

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

/// Whether it describes itself in full, and briefly.
fn is_shareable(op: &Op) -> bool {
    match op {
        Op::Call(call) => !call.has_effects(),
        Op::Norm(_) | Op::Read(_) | Op::Write(_) | Op::Private(_) => false,
        op => op.role() < Role::Heavy,
    }
}

fn key(graph: &Graph, node: &Node) -> (String, Vec<ValueId>) {
    let result = &graph[node.outputs[0]];
    (format!("{:?} {} {}", node.op, result.dtype, node.may_widen && result.is_narrow()), node.inputs.clone())
}

impl Seen {
    pub fn share(&self, graph: &mut Graph, node: &Node) -> Option<ValueId> {
        let (&[output], true) = (&node.outputs[..], is_shareable(&node.op)) else { return None };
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
