//! Recognises `softmax(scale × Q K + mask) V`, as PyTorch decomposes it and as models write it out.

use crate::{
    Attention, Binary, Compare, Dim, Graph, Heads, Layout, Math, Node, Op, Reduction, ValueId, View,
};

pub fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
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
    if operands.iter().chain(&node.outputs).any(|v| matrices(v) != count) {
        return None;
    }
    let (heads, is_stack) = match graph[if mask.is_some() { masked } else { operands[0] }].shape[..] {
        [heads, _, _] | [_, heads, _, _] if heads.is_fixed() => (heads.bound, false),
        [_, _, _] => (1, true),
        [_, _] => (1, false),
        _ if mask.is_none() => (1, false),
        _ => return None,
    };
    for (index, factor) in [(1, Some(&mut scale)), (2, None)] {
        if let Some(x) = unexpanded(graph, operands[index], heads, index + 1) {
            operands[index] = peel(graph, x, factor);
        }
    }
    if !(scale.is_normal() && scale > 0.0) {
        return None;
    }
    let mask_replaces = matches!(mask, Some(Mask::Filled { .. }));
    if let Some(mask) = mask {
        let mask = mask.build(graph)?;
        let is_stacked = is_stack && graph[mask].rank() == 3;
        operands.push(if is_stacked {
            graph.regroup(mask, [Some(0), None, Some(1), Some(2)]).ok()?
        } else {
            mask
        });
    }
    let mut layouts = [0, 1, 2].map(|index| match graph.made_by(operands[index]) {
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
    let output_axes = (layouts[0] != Layout::Dense || graph[operands[0]].rank() == 2).then_some([0, 1, 2]);
    let shared_heads = share_heads(graph, &mut operands, &mut layouts, heads).unwrap_or(heads);
    let op = Attention { heads, shared_heads, scale, zero_masked_rows, mask_replaces, layouts, output_axes };
    let result = graph.add(Op::Attention(Box::new(op)), &operands).ok()?;
    let wanted = &graph[node.outputs[0]];
    if graph[result].has_bounds_of(wanted) {
        return Some(result);
    }
    let (mut shape, rank) = (wanted.shape.clone(), graph[result].rank());
    if let ([stack, _, _], 1) = (&mut shape[..], heads)
        && graph[result].shape[0].bound == stack.bound
    {
        *stack = graph.size_of(result, 0);
    }
    *shape.last_chunk_mut()? = [rank - 2, rank - 1].map(|axis| graph.size_of(result, axis));
    graph.add(Op::Reshape(shape), &[result]).ok()
}

/// If the keys and the values each repeat fewer heads, puts those in their place and returns how many they are.
fn share_heads(
    graph: &mut Graph,
    operands: &mut [ValueId],
    layouts: &mut [Layout; 3],
    heads: usize,
) -> Option<usize> {
    let [keys, values] = [1, 2].map(|index| {
        let operand =
            Some(&graph[operands[index]]).filter(|operand| !operand.dynamic && operand.count() > 0)?;
        layouts[index].shape(&operand.shape, heads)?;
        let Heads { offset, shape, strides } = layouts[index].locate(&operand.bounds(), heads);
        // The keys are a transposed matrix.
        let view = View { offset, shape: shape.into(), strides: strides.into() };
        unrepeated(graph, operands[index], if index == 1 { view.permute(&[0, 1, 3, 2]) } else { view })
    });
    let ((keys, key_shape), (values, value_shape)) = (keys?, values?);
    let fewer = [graph.reshape(keys, &key_shape).ok()?, graph.reshape(values, &value_shape).ok()?];
    (key_shape[1] == value_shape[1]).then_some(())?;
    operands[1..3].copy_from_slice(&fewer);
    (layouts[1], layouts[2]) = (Layout::Permuted { axes: [0, 1, 3, 2], first_head: 0 }, Layout::Dense);
    Some(key_shape[1])
}

/// The dense `[batch, heads, rows, columns]` that a view of `x` shows, if it shows each head several times in a row.
fn unrepeated(graph: &Graph, mut x: ValueId, mut view: View) -> Option<(ValueId, [usize; 4])> {
    let [batch, heads, rows, columns] = view.shape[..].try_into().ok()?;
    loop {
        let (op, &[source]) = graph.made_by(x)? else { return None };
        let dense = Some(View::dense(&graph[source].bounds())).filter(|_| !graph[source].dynamic)?;
        match op {
            Op::Reshape(_) => {}
            Op::Permute(axes) => view = view.through(&dense.permute(axes))?,
            Op::Broadcast(_) => {
                let (times, shown) =
                    (graph[x].count() / dense.count(), view.through(&dense.expand(&graph[x].bounds())?)?);
                let own = Some(heads / times).filter(|own| own * times == heads)?;
                let wanted = View::dense(&[batch, own, 1, rows, columns])
                    .expand(&[batch, own, times, rows, columns])?;
                return (shown.runs() == wanted.runs()).then_some((source, [batch, own, rows, columns]));
            }
            _ => return None,
        }
        x = source;
    }
}

/// The operand of the expansion that makes `value`, if it has the same bounds, and so is repeated only along an axis
/// that has dropped to 1.
fn same_but_expanded(graph: &Graph, value: ValueId) -> Option<ValueId> {
    let (Op::Broadcast(_), &[x]) = graph.made_by(value)? else { return None };
    graph[x].has_bounds_of(&graph[value]).then_some(x)
}

/// Keys or values before their expansion, if attention would broadcast them alike. `depth` is the axis of an element.
fn unexpanded(graph: &Graph, value: ValueId, heads: usize, depth: usize) -> Option<ValueId> {
    let x = same_but_expanded(graph, value).filter(|&x| graph[x].rank() == 4)?;
    let (from, to) = (&graph[x].shape, &graph[value].shape);
    (from[1] == Dim::fixed(heads) && from[depth].stays_under(to[depth])).then_some(x)
}

/// Whether a reshape between the two keeps the last two axes in every run.
fn same_matrices(graph: &Graph, a: ValueId, b: ValueId) -> bool {
    let [Some((a_stack, a)), Some((b_stack, b))] =
        [a, b].map(|value| graph[value].shape.split_last_chunk::<2>())
    else {
        return false;
    };
    // An axis of at most 1 counts as fixed: without it there are no elements to regroup.
    let size = |dim: &Dim| (dim.is_fixed() || dim.bound == 1).then_some(dim.bound);
    let count = |stack: &[Dim]| stack.iter().map(size).product::<Option<usize>>();
    let same = |axis: usize| a[axis].is(b[axis]) || [a[axis].bound, b[axis].bound] == [1; 2];
    // The elements are as many, so any two of these imply the third.
    let same_count = count(a_stack).is_some() && count(a_stack) == count(b_stack);
    [same_count, same(0), same(1)].into_iter().filter(|&same| same).count() >= 2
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

/// What `weights` is the softmax of, and whether rows that are wholly masked are then zeroed. Weights that
/// something else needs too are left alone, since they would be computed twice.
fn logits_of(graph: &Graph, weights: ValueId) -> Option<(ValueId, bool)> {
    let mut value = weights;
    // The weights have their sizes from the queries and keys, which the same sizes have expanded already.
    while let Some(x) = match graph.made_only_for(value)? {
        (Op::Reshape(_), &[x]) => Some(x),
        _ => same_but_expanded(graph, value),
    } {
        value = x;
    }
    let (probabilities, guard) = match graph.made_by(value) {
        Some((Op::Select, &[masked, zero, x])) => (x, Some((masked, zero))),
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
    filling(graph, value) == Some(0.0)
}

/// The number that all of `value` is.
fn filling(graph: &Graph, value: ValueId) -> Option<f32> {
    match graph.made_by(value) {
        Some((Op::Fill(number, _), _)) => Some(number.to_f64() as f32),
        _ => graph[value].constant.as_deref()?.uniform(),
    }
}

/// `x`, if `value` is `!any(!(x == -inf))` over each row.
fn wholly_masked_rows_of(graph: &Graph, value: ValueId) -> Option<ValueId> {
    let not = |value| match graph.made_by(value)? {
        (Op::Math(Math::Not), &[x]) => Some(x),
        _ => None,
    };
    let (Op::Reduce(Reduction::Any, axes), &[unmasked]) = graph.made_by(not(value)?)? else { return None };
    let (Op::Compare(Compare::Eq), &[x, other]) = graph.made_by(not(unmasked)?)? else { return None };
    let over_rows = axes.len() == 1 && axes.end == graph[x].rank() && graph[other].rank() == 0;
    (over_rows && graph.number(other)? == f32::NEG_INFINITY).then_some(x)
}

enum Mask {
    Added(ValueId),
    /// A bias for relative positions and a mask. Layers usually share their sum.
    TwoAdded([ValueId; 2]),
    /// A selection. With `numbers` for its choices, it gives zero for each score that it keeps, and else the fill.
    Filled {
        condition: ValueId,
        numbers: [f32; 2],
    },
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
        (Op::Select, &[condition, a, b]) => {
            // A fill with a shape of its own could broadcast dynamic scores.
            let fill_for = |scores: ValueId, fill: ValueId| {
                let is_like = matches!(graph.made_by(fill), Some((Op::Fill(..), like)) if like == [scores]);
                let fits =
                    is_like || !graph[fill].dynamic && (graph[fill].count() == 1 || !graph[scores].dynamic);
                let is_usable = fits && is_scores(scores);
                filling(graph, fill).filter(|&fill| fill != 0.0 && is_usable)
            };
            let (scores, numbers) = match fill_for(a, b) {
                Some(fill) => (a, [0.0, fill]),
                None => (b, [fill_for(b, a)?, 0.0]),
            };
            Some((scores, Mask::Filled { condition, numbers }))
        }
        _ => None,
    }
}

impl Mask {
    fn build(self, graph: &mut Graph) -> Option<ValueId> {
        match self {
            Self::Added(mask) => Some(mask),
            Self::TwoAdded(terms) => graph.add(Op::Binary(Binary::Add, None), &terms).ok(),
            Self::Filled { condition, numbers } => {
                let [a, b] = numbers.map(|number| graph.scalar(number).ok());
                graph.add(Op::Select, &[condition, a?, b?]).ok()
            }
        }
    }
}
