//! Operators that pick by a table which is known at load. As takes, they follow an image's layout, and a target can
//! read through them.

use pteron_runtime::{Buffer, Bytes, DType, Scalar};

use crate::{Argument, Call, Constant, Graph, Node, Op, ValueId};

/// Longer axes get no table.
pub(super) const MAX_AXIS: usize = 1 << 16;

/// What a constant of integers holds, if each is a position on an axis of `len`. With `wraps`, from its end too.
pub fn positions(graph: &Graph, indices: ValueId, len: usize, wraps: bool) -> Option<Vec<usize>> {
    let table = graph[indices]
        .constant
        .as_deref()
        .filter(|table| matches!(table.dtype(), DType::I32 | DType::I64))?;
    let position = |number: Scalar| {
        let index = number.to_i64();
        usize::try_from(if wraps && index < 0 { index + len as i64 } else { index })
            .ok()
            .filter(|&index| index < len)
    };
    (graph[indices].count() <= MAX_AXIS).then(|| table.numbers().ok())??.into_iter().map(position).collect()
}

pub(super) fn take(
    graph: &mut Graph,
    x: ValueId,
    axis: usize,
    len: usize,
    position: &dyn Fn(usize) -> usize,
) -> Option<ValueId> {
    let table: Vec<i64> =
        (len <= MAX_AXIS).then(|| (0..len).map(|index| position(index) as i64).collect())?;
    let table =
        Constant::made(Bytes::new(Buffer::copy_of(bytemuck::cast_slice(&table)).ok()?), DType::I64, &[len]);
    let table = graph.constant(table.ok()?).ok()?;
    graph.add(Op::Take(axis), &[x, table]).ok()
}

/// Indices for neighbouring axes, each of which varies along axes of its own, after those of the one before.
pub(super) fn index(graph: &mut Graph, node: &Node, call: &Call) -> Option<ValueId> {
    let (mut x, Argument::Inputs(list)) = (node.inputs[0], call.args.get(1)?) else { return None };
    let (first, last) = (list.iter().position(Option::is_some)?, list.iter().rposition(Option::is_some)?);
    let indices =
        list[first..=last].iter().map(|index| Some(node.inputs[(*index)?])).collect::<Option<Vec<_>>>()?;
    let mut common = vec![1; indices.iter().map(|&index| graph[index].rank()).max()?];
    let mut free = 0;
    for &index in &indices {
        let axes = (common.len() - graph[index].rank()..).zip(graph[index].bounds());
        for (axis, size) in axes.filter(|&(_, size)| size != 1) {
            (common[axis], free) = (size, (axis >= free).then_some(axis + 1)?);
        }
    }
    let shape = Some(graph[x].bounds()).filter(|shape| list.len() <= shape.len())?;
    for (axis, &index) in (first..).zip(&indices) {
        let table = positions(graph, index, shape[axis], true)?;
        x = take(graph, x, axis, table.len(), &|at| table[at])?;
    }
    let shape = [&shape[..first], &common, &shape[last + 1..]].concat();
    if graph[x].bounds() == shape { Some(x) } else { graph.reshape(x, &shape).ok() }
}

pub(super) fn flip(graph: &mut Graph, mut x: ValueId, axes: &[i64]) -> Option<ValueId> {
    let rank = graph[x].rank() as i64;
    let axes = axes.iter().map(|&axis| (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize));
    let axes = axes.collect::<Option<Vec<_>>>()?;
    for (position, &axis) in axes.iter().enumerate() {
        let len = Some(graph[x].shape[axis].bound).filter(|_| !axes[..position].contains(&axis))?;
        x = take(graph, x, axis, len, &|index| len - 1 - index)?;
    }
    Some(x)
}

/// Reflects or replicates the edges of the last `count` axes.
pub(super) fn pad(graph: &mut Graph, mut x: ValueId, call: &Call, count: usize) -> Option<ValueId> {
    let (rank, reflects) = (graph[x].rank(), call.name().starts_with("reflection"));
    let amounts = call
        .ints(1)
        .filter(|amounts| amounts.len() == 2 * count && (count + 1..=count + 2).contains(&rank))?;
    for (axis, amounts) in (rank - count..).zip(amounts.as_chunks::<2>().0.iter().rev()) {
        let len = graph[x].shape[axis].bound;
        let most = if reflects { len - 1 } else { MAX_AXIS };
        let [before, after] =
            amounts.map(|amount| usize::try_from(amount).ok().filter(|&amount| amount <= most));
        let (before, last) = (before?, len - 1);
        let position = |index: usize| match reflects {
            true => last - last.abs_diff(index.abs_diff(before)),
            false => index.saturating_sub(before).min(last),
        };
        x = take(graph, x, axis, len.checked_add(before)?.checked_add(after?)?, &position)?;
    }
    Some(x)
}

pub(super) fn shuffle_pixels(graph: &mut Graph, x: ValueId, factor: usize) -> Option<ValueId> {
    let &[batch, all, height, width] = &graph[x].bounds()[..] else { return None };
    let channels = all.checked_div(factor)?.checked_div(factor)?;
    let apart = graph.reshape(x, &[batch, channels, factor, factor, height, width]).ok()?;
    let moved = graph.permute(apart, &[0, 1, 4, 2, 5, 3]).ok()?;
    graph.reshape(moved, &[batch, channels, height * factor, width * factor]).ok()
}
