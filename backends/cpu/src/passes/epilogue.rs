//! Lets a layer add its residual and apply its activation while the result is still in registers.

use super::layer::{Layer, has_weights};
use crate::graph::{Binary, Graph, Node, Op, ValueId};

pub(super) fn fuse(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    match (&node.op, &node.inputs[..]) {
        (&Op::Unary(function), &[x]) => {
            let mut layer =
                Layer::behind(graph, x, |op| has_weights(op) || matches!(op, Op::Binary(..) | Op::Pool(..)))?;
            *layer.op.activation_mut().filter(|activation| activation.is_none())? = Some(function);
            layer.append(graph)
        }
        (&Op::Binary(Binary::Add, then), &[a, b]) if graph[a].has_bounds_of(&graph[b]) => {
            // Of two layers the later is better: it stays where it is, with its input in the cache.
            let (mut layer, residual) =
                [(a.max(b), a.min(b)), (a.min(b), a.max(b))].into_iter().find_map(|(x, residual)| {
                    let mut layer = Layer::behind(graph, x, has_weights)?;
                    (layer.inputs.len() == 1 && layer.op.bare_weights_mut().is_some())
                        .then_some((layer, residual))
                })?;
            layer.add_residual(graph, residual)?;
            *layer.op.activation_mut()? = then;
            layer.append(graph)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Unary;
    use crate::testing::after;

    #[test]
    fn a_residual_and_then_an_activation_are_fused() {
        let names = after(&[&fuse], |b| {
            let x = b.input(&[2, 3, 8]);
            let rows = b.reshape(x, &[6, 8]);
            let y = b.linear(rows, 8);
            let y = b.reshape(y, &[2, 3, 8]);
            let y = b.binary(Binary::Add, x, y);
            b.unary(Unary::Gelu, y)
        });
        assert_eq!(names, ["reshape", "reshape", "linear", "reshape"]);
    }

    #[test]
    fn a_residual_after_the_activation_is_not() {
        let names = after(&[&fuse], |b| {
            let x = b.input(&[1, 5, 5, 4]);
            let y = b.conv(x, 4, 3, 1);
            let y = b.unary(Unary::RELU, y);
            b.binary(Binary::Add, y, x)
        });
        assert_eq!(names, ["conv", "add"]);
    }

    #[test]
    fn a_result_with_two_users_is_kept() {
        let names = after(&[&fuse], |b| {
            let x = b.input(&[3, 4]);
            let y = b.linear(x, 4);
            let z = b.unary(Unary::RELU, y);
            b.binary(Binary::Sub, y, z)
        });
        assert_eq!(names, ["linear", "clamp", "subtract"]);
    }
}
