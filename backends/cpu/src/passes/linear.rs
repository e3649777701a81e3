//! Makes a product with a constant matrix a linear layer, whose weights are packed once.

use crate::graph::{Graph, Linear, Node, Op, ValueId, Weights};

pub(super) fn bind(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[x, matrix]) = (&node.op, &node.inputs[..]) else { return None };
    let matrix = graph[matrix].constant.as_ref()?;
    let &[inputs, outputs] = matrix.shape().last_chunk()?;
    let filter = matrix.with_view(matrix.view().reshape(&[inputs, outputs])?.permute(&[1, 0]))?;
    let weights = Weights::new(filter, outputs, None).ok()?;
    graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_matrix_is_bound_and_a_stack_is_not() {
        for (stack, name) in [(1, "linear"), (2, "matmul")] {
            let names = crate::testing::after(&[&bind], |b| {
                let (x, w) = (b.input(&[2, 3, 7]), b.constant(&[stack, 7, 5]));
                b.op(Op::MatMul, &[x, w])
            });
            assert_eq!(names, [name]);
        }
    }
}
