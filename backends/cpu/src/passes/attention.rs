//! Recognises `softmax(scale × Q K + mask) V`, as PyTorch decomposes it and as models write it out.

use pteron_runtime::DType;

use crate::graph::{Argument, Attention, Binary, Call, Dim, Graph, Layout, Node, Op, ValueId};

pub(super) fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[weights, v]) = (&node.op, &node.inputs[..]) else { return None };
    let (logits, zero_masked_rows) = logits_of(graph, weights)?;
    let mut scale = 1.0;
    let masked = peel(graph, logits, None);
    let (scores, mask) = unmask(graph, masked).map_or((masked, None), |(scores, mask)| (scores, Some(mask)));
    let product = peel(graph, scores, Some(&mut scale));
    let (Op::MatMul, &[q, k]) = graph.made_by(product)? else { return None };
    let mut operands =
        vec![peel(graph, q, Some(&mut scale)), peel(graph, k, Some(&mut scale)), peel(graph, v, None)];

    // Neither product may broadcast.
    let matrices =
        |value: &ValueId| graph[*value].shape.iter().rev().skip(2).map(|dim| dim.bound).product::<usize>();
    let count = matrices(&product);
    if !(scale.is_normal() && scale > 0.0)
        || operands.iter().chain(&node.outputs).any(|v| matrices(v) != count)
    {
        return None;
    }
    let heads = match graph[if mask.is_some() { masked } else { operands[0] }].shape[..] {
        [heads, _, _] | [_, heads, _, _] if heads.is_fixed() => heads.bound,
        [_, _] => 1,
        _ if mask.is_none() => 1,
        _ => return None,
    };
    if let Some(mask) = mask {
        operands.push(mask.build(graph)?);
    }
    let layouts = [0, 1, 2].map(|index| match graph.made_by(operands[index]) {
        // The kernel needs each query dense.
        Some((Op::Permute(axes), &[source])) if axes.len() == 4 && (index > 0 || axes[3] == 3) => {
            if graph[operands[index]].shape[1] != Dim::fixed(heads) {
                return Layout::Dense;
            }
            operands[index] = source;
            Layout::Permuted { axes: [axes[0], axes[1], axes[2], axes[3]], first_head: 0 }
        }
        _ => Layout::Dense,
    });
    let output_axes = (layouts[0] != Layout::Dense).then_some([0, 1, 2]);
    let op = Attention { heads, scale, zero_masked_rows, layouts, output_axes };
    let result = graph.add(Op::Attention(Box::new(op)), &operands).ok()?;
    let wanted = &graph[node.outputs[0]];
    if graph[result].has_bounds_of(wanted) {
        Some(result)
    } else {
        graph.add(Op::Reshape(wanted.shape.clone()), &[result]).ok()
    }
}

/// Whether a reshape between the two keeps the last two axes in every run.
fn same_matrices(graph: &Graph, a: ValueId, b: ValueId) -> bool {
    let [Some((a_stack, a)), Some((b_stack, b))] =
        [a, b].map(|value| graph[value].shape.split_last_chunk::<2>())
    else {
        return false;
    };
    let count = |stack: &[Dim]| {
        stack.iter().map(|dim| dim.is_fixed().then_some(dim.bound)).product::<Option<usize>>()
    };
    // The elements are as many, so any two of these imply the third.
    let same_count = count(a_stack).is_some() && count(a_stack) == count(b_stack);
    [same_count, a[0].is(b[0]), a[1].is(b[1])].into_iter().filter(|&same| same).count() >= 2
}

/// Goes back through reshapes that only regroup matrices, and through factors if there is a `scale` for them.
fn peel(graph: &Graph, mut value: ValueId, mut scale: Option<&mut f32>) -> ValueId {
    loop {
        let factor = |x: ValueId, by| {
            graph.number(by).filter(|_| graph[x].has_bounds_of(&graph[value])).map(|n| (x, n))
        };
        let step = match graph.made_by(value) {
            Some((Op::Reshape(_), &[x])) if same_matrices(graph, x, value) => Some((x, 1.0)),
            Some((Op::Binary(Binary::Mul, None), &[a, b])) if scale.is_some() => {
                factor(a, b).or(factor(b, a))
            }
            Some((Op::Binary(Binary::Div, None), &[x, by])) if scale.is_some() => {
                factor(x, by).map(|(x, n)| (x, 1.0 / n))
            }
            _ => None,
        };
        let Some((inner, factor)) = step else { return value };
        scale.iter_mut().for_each(|scale| **scale *= factor);
        value = inner;
    }
}

fn call_of<'a>(graph: &'a Graph, value: ValueId, name: &str) -> Option<(&'a Call, &'a [ValueId])> {
    match graph.made_by(value)? {
        (Op::Call(call), inputs) if call.name() == name => Some((call, inputs)),
        _ => None,
    }
}

/// What `weights` is the softmax of, and whether rows that are wholly masked are then zeroed. Weights that
/// something else needs too are left alone, since they would be computed twice.
fn logits_of(graph: &Graph, weights: ValueId) -> Option<(ValueId, bool)> {
    let mut value = weights;
    while let (Op::Reshape(_), &[x]) = graph.made_only_for(value)? {
        value = x;
    }
    let (probabilities, guard) = match call_of(graph, value, "where.self_out") {
        Some((_, &[masked, zero, x])) => (x, Some((masked, zero))),
        _ => (value, None),
    };
    let (Op::Softmax, &[logits]) = graph.made_by(probabilities)? else { return None };
    let zero_like =
        guard.and_then(|(_, zero)| graph.made_by(zero)).is_some_and(|(_, like)| like == [probabilities]);
    let is_safe =
        |(masked, zero)| is_zero(graph, zero) && wholly_masked_rows_of(graph, masked) == Some(logits);
    let is_plain = graph[probabilities].uses() == 1 + usize::from(zero_like)
        && graph[value].has_bounds_of(&graph[logits])
        && same_matrices(graph, weights, logits);
    (is_plain && guard.is_none_or(is_safe)).then_some((logits, guard.is_some()))
}

fn is_zero(graph: &Graph, value: ValueId) -> bool {
    let filled = call_of(graph, value, "full_like.out").and_then(|(call, _)| call.number(1));
    filled == Some(0.0) || graph[value].constant.as_ref().and_then(|constant| constant.uniform()) == Some(0.0)
}

/// `x`, if `value` is `!any(!(x == -inf))` over each row.
fn wholly_masked_rows_of(graph: &Graph, value: ValueId) -> Option<ValueId> {
    let not = |value| call_of(graph, value, "logical_not.out")?.1.first().copied();
    let (any, &[unmasked]) = call_of(graph, not(value)?, "any.out")? else { return None };
    let (equal, &[x]) = call_of(graph, not(unmasked)?, "eq.Scalar_out")? else { return None };
    let over_rows = [-1, graph[x].rank() as i64 - 1].contains(&any.int(1)?) && any.flag(2)?;
    (over_rows && equal.number(1)? == f64::NEG_INFINITY).then_some(x)
}

enum Mask {
    Added(ValueId),
    /// A bias for relative positions and a mask. Layers usually share their sum.
    TwoAdded([ValueId; 2]),
    /// A `where` and its operands, with the position of the scores among them.
    Filled(Call, [ValueId; 3], usize),
}

/// The scores and the mask that `value` combines.
fn unmask(graph: &Graph, value: ValueId) -> Option<(ValueId, Mask)> {
    let is_scores = |x: ValueId| {
        let product = graph.made_by(peel(graph, x, Some(&mut 1.0)));
        matches!(product, Some((Op::MatMul, _))) && graph[x].has_bounds_of(&graph[value])
    };
    let added = |sum: ValueId| match graph.made_by(sum)? {
        (Op::Binary(Binary::Add, None), &[a, b]) => [(a, b), (b, a)].into_iter().find(|&(x, _)| is_scores(x)),
        _ => None,
    };
    if let Some((scores, mask)) = added(value) {
        return Some((scores, Mask::Added(mask)));
    }
    match graph.made_by(value)? {
        (Op::Binary(Binary::Add, None), &[a, b]) => [(a, b), (b, a)]
            .into_iter()
            .find_map(|(sum, mask)| added(sum).map(|(scores, bias)| (scores, Mask::TwoAdded([bias, mask])))),
        // Adding a number this large leaves nothing of a score, so it is the same as putting it in its place.
        (Op::Call(call), &[condition, a, b]) if call.name() == "where.self_out" => {
            let hides =
                |fill| graph.number(fill).is_some_and(|fill| fill <= -1e30) && graph[fill].rank() == 0;
            let (scores, _, position) =
                [(a, b, 1), (b, a, 2)].into_iter().find(|&(x, fill, _)| is_scores(x) && hides(fill))?;
            Some((scores, Mask::Filled(call.clone(), [condition, a, b], position)))
        }
        _ => None,
    }
}

impl Mask {
    fn build(self, graph: &mut Graph) -> Option<ValueId> {
        let (call, mut operands, position) = match self {
            Self::Added(mask) => return Some(mask),
            Self::TwoAdded(terms) => return graph.add(Op::Binary(Binary::Add, None), &terms).ok(),
            Self::Filled(call, operands, position) => (call, operands, position),
        };
        operands[position] = graph.scalar(0.0).ok()?;
        let (shape, dynamic): (Vec<Dim>, _) = (graph[operands[0]].shape.clone(), graph[operands[0]].dynamic);
        let mask = graph.value(DType::F32, shape, dynamic).ok()?;
        matches!(call.args.last()?, Argument::Output(0))
            .then(|| graph.append(Op::Call(call), operands.into(), vec![mask]))?;
        Some(mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::after;

    #[test]
    fn factors_reshapes_and_the_mask_are_taken_in() {
        let names = after(&[&recognise], |b| {
            let [q, k, v, mask] =
                [[2, 3, 5, 8], [2, 3, 8, 7], [2, 3, 7, 4], [2, 1, 5, 7]].map(|shape| b.input(&shape));
            let q = b.with(Binary::Mul, q, 0.5);
            let (q, k, v) = (b.reshape(q, &[6, 5, 8]), b.reshape(k, &[6, 8, 7]), b.reshape(v, &[6, 7, 4]));
            let scores = b.op(Op::MatMul, &[q, k]);
            let scores = b.reshape(scores, &[2, 3, 5, 7]);
            let scores = b.with(Binary::Div, scores, 3.0);
            let logits = b.binary(Binary::Add, mask, scores);
            let weights = b.op(Op::Softmax, &[logits]);
            let weights = b.reshape(weights, &[6, 5, 7]);
            b.op(Op::MatMul, &[weights, v])
        });
        assert_eq!(names, ["attention", "reshape"]);
    }

    #[test]
    fn a_bias_and_a_mask_are_added_to_each_other() {
        let names = after(&[&recognise], |b| {
            let [q, k, v, bias, mask] =
                [[3, 5, 8], [3, 8, 7], [3, 7, 4], [3, 5, 7], [1, 1, 7]].map(|shape| b.input(&shape));
            let scores = b.op(Op::MatMul, &[q, k]);
            let logits = [bias, mask].into_iter().fold(scores, |sum, term| b.binary(Binary::Add, sum, term));
            let weights = b.op(Op::Softmax, &[logits]);
            b.op(Op::MatMul, &[weights, v])
        });
        assert_eq!(names, ["add", "attention"]);
    }

    #[test]
    fn products_that_broadcast_are_left() {
        let names = after(&[&recognise], |b| {
            let [q, k, v] = [[2, 1, 5, 8], [1, 2, 8, 7], [2, 2, 7, 4]].map(|shape| b.input(&shape));
            let scores = b.op(Op::MatMul, &[q, k]);
            let weights = b.op(Op::Softmax, &[scores]);
            b.op(Op::MatMul, &[weights, v])
        });
        assert_eq!(names, ["matmul", "softmax", "matmul"]);
    }
}
