//! Lets attention on static shapes read and write its heads where they lie, so that none is permuted.

use super::views::view_of;
use crate::graph::{Graph, Node, Op, ValueId, View};

pub(super) fn read_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Attention(op) = &node.op else { return None };
    if op.views.is_some() || node.inputs.iter().any(|&input| graph[input].dynamic) {
        return None;
    }
    let (mut op, mut operands, mut views) = (op.clone(), node.inputs.clone(), Vec::new());
    for (index, operand) in operands[..3].iter_mut().enumerate() {
        let bounds = graph[*operand].bounds();
        let (matrices, &[rows, columns]) = bounds.split_last_chunk()?;
        let shape = [matrices.iter().product::<usize>() / op.heads, op.heads, rows, columns];
        let (base, view) = view_of(graph, *operand);
        // The kernel needs each query dense.
        let view = view.reshape(&shape).filter(|view| index > 0 || view.strides[3] == 1);
        *operand = if view.is_some() { base } else { *operand };
        views.push(view.unwrap_or_else(|| View::dense(&shape)));
    }
    op.views = views.try_into().ok();
    let result = graph.add(Op::Attention(op), &operands).ok()?;
    graph.reshape(result, &graph[node.outputs[0]].bounds()).ok()
}

pub(super) fn write_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Gather(wanted), &[x]) = (&node.op, &node.inputs[..]) else { return None };
    let (Op::Attention(op), operands) = graph.made_only_for(x)? else { return None };
    let (whole, flat) = (View::dense(&graph[x].bounds()), |view: &View| (view.offset, view.runs()));
    let orders =
        [[0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]].into_iter().filter(|_| op.views.is_some());
    let axes = orders.into_iter().find(|&[a, b, c]| flat(&whole.permute(&[a, b, c, 3])) == flat(wanted))?;
    let (mut op, operands) = (op.clone(), operands.to_vec());
    op.output_axes = axes.map(|axis| op.output_axes[axis]);
    let result = graph.add(Op::Attention(op), &operands).ok()?;
    graph.reshape(result, &wanted.shape).ok()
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
        assert_eq!(names, ["attention", "reshape"]);
    }
}
