//! Lets attention read and write its heads where they lie, so that none is copied.

use super::views::view_of;
use crate::{Attention, Graph, Heads, Layout, Node, Op, ValueId, View};

/// Reads through any chain of static slices, permutations and reshapes, as after a joint QKV layer.
pub fn read_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Attention(op) = &node.op else { return None };
    if node.inputs.iter().any(|&input| graph[input].dynamic) {
        return None;
    }
    let (mut op, mut operands) = (op.clone(), node.inputs.clone());
    let heads = [0, 1, 2].map(|index| op.heads_of(index));
    for (index, (operand, layout)) in operands.iter_mut().zip(&mut op.layouts).enumerate() {
        let (base, view) = view_of(graph, *operand);
        let Heads { shape, .. } = layout.locate(&view.shape, heads[index]);
        let view = match layout {
            _ if view.is_contiguous() && view.count() == graph[base].count() => None,
            Layout::Dense => view.reshape(&shape),
            Layout::Permuted { axes, first_head } => {
                Some(view.permute(axes).slice(1, *first_head, heads[index], 1))
            }
            Layout::View(_) => None,
        };
        // The kernel needs each query dense.
        if let Some(view) = view.filter(|view| index > 0 || view.strides[3] == 1) {
            (*operand, *layout) = (base, Layout::View(view));
        }
    }
    op.output_axes.get_or_insert([0, 1, 2]);
    let result = graph.add(Op::Attention(op), &operands).ok()?;
    graph.reshape(result, &graph[node.outputs[0]].bounds()).ok()
}

pub fn write_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first()?;
    let (Op::Attention(op), operands) = graph.made_only_for(x)? else { return None };
    let present = op
        .output_axes
        .or((graph[x].rank() == 4 && graph[x].shape[1].bound == op.heads).then_some([0, 1, 2]))?;
    let mut orders = [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].into_iter();
    let axes = match &node.op {
        Op::Permute(axes) => orders.find(|order| order[..] == axes[..3])?,
        Op::Strided(wanted) if wanted.offset == 0 => {
            let whole = View::dense(&graph[x].bounds());
            orders.find(|&[a, b, c]| whole.permute(&[a, b, c, 3]).runs() == wanted.runs())?
        }
        _ => return None,
    };
    let op = Attention { output_axes: Some(axes.map(|axis| present[axis])), ..(**op).clone() };
    let operands = operands.to_vec();
    let result = graph.add(Op::Attention(Box::new(op)), &operands).ok()?;
    match &node.op {
        Op::Strided(wanted) => graph.reshape(result, &wanted.shape).ok(),
        _ => Some(result),
    }
}
