//! Lets attention read and write its heads where they lie, so that none is copied.

use super::views::view_of;
use crate::graph::{Attention, Graph, Heads, Layout, Node, Op, ValueId, View};

/// Reads through any chain of static slices, permutations and reshapes, as after a joint QKV layer.
pub(super) fn read_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Attention(op) = &node.op else { return None };
    if node.inputs.iter().any(|&input| graph[input].dynamic) {
        return None;
    }
    let (mut op, mut operands) = (op.clone(), node.inputs.clone());
    for (index, (operand, layout)) in operands.iter_mut().zip(&mut op.layouts).enumerate() {
        let (base, view) = view_of(graph, *operand);
        let Heads { shape, .. } = layout.locate(&view.shape, op.heads);
        let view = match layout {
            _ if view.is_contiguous() && view.count() == graph[base].count() => None,
            Layout::Dense => view.reshape(&shape),
            Layout::Permuted { axes, first_head } => {
                Some(view.permute(axes).slice(1, *first_head, op.heads, 1))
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

pub(super) fn write_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let x = *node.inputs.first()?;
    let (Op::Attention(op), operands) = graph.made_only_for(x)? else { return None };
    let present = op
        .output_axes
        .or((graph[x].rank() == 4 && graph[x].shape[1].bound == op.heads).then_some([0, 1, 2]))?;
    let mut orders = [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].into_iter();
    let axes = match &node.op {
        Op::Permute(axes) => orders.find(|order| order[..] == axes[..3])?,
        Op::Gather(wanted) if wanted.offset == 0 => {
            let whole = View::dense(&graph[x].bounds());
            orders.find(|&[a, b, c]| whole.permute(&[a, b, c, 3]).runs() == wanted.runs())?
        }
        _ => return None,
    };
    let op = Attention { output_axes: Some(axes.map(|axis| present[axis])), ..(**op).clone() };
    let operands = operands.to_vec();
    let result = graph.add(Op::Attention(Box::new(op)), &operands).ok()?;
    match &node.op {
        Op::Gather(wanted) => graph.reshape(result, &wanted.shape).ok(),
        _ => Some(result),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::graph::Rule;
    use crate::passes::{attention, views};
    use crate::testing::{Builder, after_stages};

    /// Three heads of attention between tensors of `[2, 5, 12]`.
    pub fn heads(b: &mut Builder, operands: [ValueId; 3]) -> ValueId {
        let [q, k, v] = [(0, [0, 2, 1, 3]), (1, [0, 2, 3, 1]), (2, [0, 2, 1, 3])].map(|(index, axes)| {
            let split = b.reshape(operands[index], &[2, 5, 3, 4]);
            b.op(Op::Permute(axes.into()), &[split])
        });
        let scores = b.op(Op::MatMul, &[q, k]);
        let weights = b.op(Op::Softmax, &[scores]);
        let result = b.op(Op::MatMul, &[weights, v]);
        b.op(Op::Permute(vec![0, 2, 1, 3]), &[result])
    }

    #[test]
    fn no_head_is_copied() {
        let stages: [&[Rule]; 3] =
            [&[&attention::recognise], &[&read_in_place, &views::compose], &[&write_in_place]];
        let names = after_stages(&stages, |b| {
            let operands = [(); 3].map(|()| b.input(&[2, 5, 12]));
            heads(b, operands)
        });
        assert_eq!(names, ["reshape", "reshape", "reshape", "attention", "reshape"]);
    }
}
