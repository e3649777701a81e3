//! Has the parts of a concatenation computed where they belong in it.

use std::sync::Arc;

use pteron_graph::{Dim, Graph, Op, ValueId};
use pteron_runtime::Result;

use super::lifetimes::alias_offset;
use crate::blocks::Layers;
use crate::copies::Join;

/// For each value that lies in a concatenation: that one, and the element where it starts.
pub(super) type Inside = Vec<(ValueId, ValueId, usize)>;

/// Takes such parts from their concatenation's operands, so the graph must not be swept afterwards.
pub(super) fn write_in_place(graph: &mut Graph) -> Result<Inside> {
    let mut inside = Inside::new();
    for position in 0..graph.nodes.len() {
        let node = &graph.nodes[position];
        let Some(mut join) = node.op.private::<Join>().filter(|join| !join.is_woven).cloned() else {
            continue;
        };
        let (whole, operands, mut copied) = (node.outputs[0], node.inputs.clone(), Vec::new());
        let rows = graph[whole].count() / join.row_len;
        for (part, x) in std::mem::take(&mut join.parts).into_iter().zip(operands) {
            let is_all = graph[x].count() == rows * part.len && part.is_dense(rows);
            let maker =
                graph[x].producer().filter(|_| is_all && graph[x].uses() == 1 && graph[x].state.is_none());
            let maker = maker.filter(|&maker| {
                alias_offset(&graph.nodes[maker]).is_none()
                    && graph.nodes[maker].op.private::<Join>().is_none()
            });
            // Only a convolution can leave gaps between its rows, which must be its pixels.
            let spaced = maker.filter(|&maker| rows > 1 && graph.nodes[maker].inputs.len() == 1);
            let spaced = spaced.and_then(|maker| Layers::of(&graph.nodes[maker].op)).filter(|layers| {
                layers
                    .convolutions
                    .last()
                    .is_some_and(|last| last.shape.outputs == part.len && last.shape.groups == 1)
            });
            match (maker, spaced) {
                (Some(maker), Some(layers)) => {
                    let span = graph.value(
                        graph[x].dtype,
                        vec![Dim::fixed((rows - 1) * join.row_len + part.len)],
                        false,
                    )?;
                    (graph.nodes[maker].op, graph.nodes[maker].outputs[0]) =
                        (Layers { pitch: Some(join.row_len), ..layers }.into_op(), span);
                    inside.push((span, whole, part.start));
                }
                (Some(_), None) if rows == 1 => inside.push((x, whole, part.start)),
                _ => {
                    join.parts.push(part);
                    copied.push(x);
                }
            }
        }
        (graph.nodes[position].op, graph.nodes[position].inputs) = (Op::Private(Arc::new(join)), copied);
    }
    Ok(inside)
}
