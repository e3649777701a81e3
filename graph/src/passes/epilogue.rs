//! Lets a layer add its residual and apply its activation while the result is still in registers.

use super::layer::{Layer, has_weights};
use crate::{Binary, Graph, Node, Op, ValueId};

pub fn fuse(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    match (&node.op, &node.inputs[..]) {
        (&Op::Unary(function), &[x]) => {
            let mut layer = Layer::behind(graph, x, |op| {
                has_weights(op) || matches!(op, Op::Binary(..) | Op::Pool(..) | Op::GroupNorm(_))
            })?;
            *layer.op.activation_mut().filter(|activation| activation.is_none())? = Some(function);
            layer.append(graph)
        }
        (&Op::Binary(Binary::Add, then), &[a, b]) if are_alike(graph, [a, b], node.outputs[0]) => {
            // Of two layers the later is better: it stays where it is, with its input in the cache.
            let (mut layer, residual) =
                [(a.max(b), a.min(b)), (a.min(b), a.max(b))].into_iter().find_map(|(x, residual)| {
                    let mut layer = Layer::behind(graph, x, has_weights)?;
                    let is_whole = graph[x].rank() == graph[node.outputs[0]].rank();
                    (is_whole && layer.inputs.len() == 1 && layer.op.bare_weights_mut().is_some())
                        .then_some((layer, residual))
                })?;
            let residual = match &graph[node.outputs[0]] {
                sum if sum.rank() > graph[residual].rank() => graph.reshape(residual, &sum.bounds()).ok()?,
                _ => residual,
            };
            layer.add_residual(graph, residual)?;
            *layer.op.activation_mut()? = then;
            layer.append(graph)
        }
        _ => None,
    }
}

/// Whether neither term of a sum is repeated, at the bounds. One that is static may lack leading axes of size 1.
fn are_alike(graph: &Graph, [a, b]: [ValueId; 2], sum: ValueId) -> bool {
    let is_whole = |term: ValueId| graph[term].count() == graph[sum].count();
    graph[a].has_bounds_of(&graph[b]) || (!graph[sum].dynamic && is_whole(a) && is_whole(b))
}
