//! Makes the queries, keys and values with one product where they are layers on the same input.

use crate::{Dim, Graph, Layout, Linear, Node, Op, ValueId, Weights};

/// An operand that is a layer's result, split into `[.., .., heads, depth]`.
struct Projection<'a> {
    index: usize,
    input: ValueId,
    weights: &'a Weights,
    /// As the reshape names it.
    shape: &'a [Dim],
}

pub fn merge(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Attention(op) = &node.op else { return None };
    let projection = |index: usize| {
        let Layout::Permuted { axes: [_, 2, _, _], first_head: 0 } = op.layouts[index] else { return None };
        let (Op::Reshape(shape), &[rows]) = graph.made_only_for(node.inputs[index])? else { return None };
        let (Op::Linear(Linear { weights, activation: None }), &[input]) = graph.made_only_for(rows)? else {
            return None;
        };
        let is_split =
            graph[node.inputs[index]].shape[2..] == [op.heads, weights.outputs() / op.heads].map(Dim::fixed);
        (is_split && weights.outputs().is_multiple_of(op.heads)).then_some(Projection {
            index,
            input,
            weights,
            shape,
        })
    };
    // In cross attention only the keys and values share an input.
    let values = projection(2)?;
    let sizes = |part: &Projection| &graph[node.inputs[part.index]].shape;
    let is_alike = |part: &Projection| {
        part.shape == values.shape || sizes(part).iter().zip(sizes(&values)).all(|(a, b)| a.is(*b))
    };
    let parts: Vec<_> = (0..3)
        .filter_map(projection)
        .filter(|part| part.input == values.input && sizes(part)[3] == sizes(&values)[3] && is_alike(part))
        .collect();
    let weights = Weights::join(&parts.iter().map(|part| part.weights).collect::<Vec<_>>())
        .filter(|_| parts.len() > 1)?;
    let (input, mut shape) = (values.input, values.shape.to_vec());
    let merged: Vec<usize> = parts.iter().map(|part| part.index).collect();

    (shape[2], shape[3]) = (Dim::fixed(merged.len() * op.heads), graph[node.inputs[2]].shape[3]);
    let rows = graph.add(Op::Linear(Linear { weights, activation: None }), &[input]).ok()?;
    let all = graph.add(Op::Reshape(shape), &[rows]).ok()?;
    let (mut op, mut operands) = (op.clone(), node.inputs.clone());
    for (position, index) in merged.into_iter().enumerate() {
        if let Layout::Permuted { first_head, .. } = &mut op.layouts[index] {
            (operands[index], *first_head) = (all, position * op.heads);
        }
    }
    graph.add(Op::Attention(op), &operands).ok()
}
