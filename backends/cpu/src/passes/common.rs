//! Computes once what a graph asks for several times, such as each layer's copy of an attention mask.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::graph::{Graph, Node, Op, ValueId};

/// The result of each operation so far, by its description and operands.
#[derive(Default)]
pub(super) struct Seen(RefCell<HashMap<(String, Vec<ValueId>), ValueId>>);

impl Seen {
    pub fn share(&self, graph: &mut Graph, node: &Node) -> Option<ValueId> {
        let &[output] = &node.outputs[..] else { return None };
        let description = match &node.op {
            Op::Call(call) if call.has_effects() => return None,
            // These describe themselves in full, and briefly.
            op @ (Op::Call(_)
            | Op::Reshape(_)
            | Op::Permute(_)
            | Op::Slice(_)
            | Op::Gather(_)
            | Op::Cast(_))
            | op @ (Op::Unary(_) | Op::Binary(..) | Op::Mean(_) | Op::Concat(_)) => {
                format!("{op:?} {}", graph[output].dtype)
            }
            _ => return None,
        };
        let mut seen = self.0.borrow_mut();
        let first = seen.entry((description, node.inputs.clone())).or_insert(output);
        // A value without a maker has been dropped, or comes later in this walk.
        if graph.made_by(*first).is_none() {
            *first = output;
        }
        Some(*first).filter(|&first| first != output)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::{Binary, Unary};

    #[test]
    fn only_equal_work_is_shared() {
        let seen = Seen::default();
        let names =
            crate::testing::after(&[&|graph: &mut Graph, node: &Node| seen.share(graph, node)], |b| {
                let x = b.input(&[7]);
                let parts = [2.0, 2.0, 3.0].map(|factor| {
                    let scaled = b.with(Binary::Mul, x, factor);
                    b.unary(Unary::Tanh, scaled)
                });
                b.op(Op::Concat(0), &parts)
            });
        assert_eq!(names, ["multiply", "tanh", "multiply", "tanh", "concat"]);
    }
}
