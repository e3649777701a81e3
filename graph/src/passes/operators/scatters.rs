//! Circular padding, which is exported as a blank tensor and assignments to its slices. It becomes one take for each axis.

use super::takes::{positions, take};
use crate::{Argument, Call, Constant, Graph, Op, Pad, Slice, ValueId};

/// `x` with `source` in place of a slice, if `x` is one number throughout, or `source` is another slice of it.
pub(super) fn slice(graph: &mut Graph, x: ValueId, source: ValueId, call: &Call) -> Option<ValueId> {
    let bound = |position: usize, absent: i64| match call.args.get(position)? {
        Argument::Literal(pteron_runtime::plan::Operand::None) => Some(absent),
        _ => Some(call.number(position)?.to_i64()),
    };
    let (mut shape, dim) = (graph[x].bounds(), call.number(2)?.to_i64());
    let axis = usize::try_from(if dim < 0 { dim + shape.len() as i64 } else { dim }).ok()?;
    let size = *shape.get(axis).filter(|_| bound(5, 1) == Some(1))?;
    let (start, len) = Slice { axis, start: bound(3, 0)?, end: bound(4, i64::MAX)?, step: 1 }.resolve(size);
    shape[axis] = len;
    let fits =
        !graph[source].dynamic && graph[source].bounds() == shape && graph[source].dtype == graph[x].dtype;
    (fits && len > 0).then_some(())?;

    if let Some(fill) = graph[x].constant.as_deref().and_then(|blank| blank.uniform_element()) {
        Constant::encode(fill, graph[x].dtype)?;
        let mut sizes = vec![[0; 2]; shape.len()];
        sizes[axis] = [start, size - start - len];
        return graph.add(Op::Pad(Pad { sizes, fill }), &[source]).ok();
    }
    let from = match graph.made_by(source)? {
        (Op::Slice(slice), &[whole]) if whole == x && (slice.axis, slice.step) == (axis, 1) => {
            slice.resolve(size).0
        }
        _ => return None,
    };
    let moved =
        |index: usize| if (start..start + len).contains(&index) { index - start + from } else { index };
    // An earlier assignment along this axis joins this one.
    let (mut x, mut table) = match graph.made_by(x) {
        Some((&Op::Take(own), &[inner, indices]))
            if own == axis && graph[indices].rank() == 1 && !graph[inner].dynamic =>
        {
            let earlier = positions(graph, indices, graph[inner].shape[axis].bound, false)?;
            (inner, Vec::from_iter((0..size).map(|index| earlier[moved(index)])))
        }
        _ => (x, (size <= super::takes::MAX_AXIS).then(|| (0..size).map(moved).collect())?),
    };
    // Once all the blank has been assigned to, it need not be made.
    let reach = [*table.iter().min()?, *table.iter().max()?];
    if let Some((inner, before)) = unpadded(graph, x, axis, reach, shape.len()) {
        table.iter_mut().for_each(|index| *index -= before);
        x = inner;
    }
    take(graph, x, axis, size, &|index| table[index])
}

/// `x` without its padding along `axis`, and how much of that came first, if the positions `low..=high` miss it. It looks
/// through up to `depth` takes along other axes.
fn unpadded(
    graph: &mut Graph,
    x: ValueId,
    axis: usize,
    [low, high]: [usize; 2],
    depth: usize,
) -> Option<(ValueId, usize)> {
    match graph.made_by(x)? {
        (Op::Pad(Pad { sizes, .. }), &[inner]) => {
            let is_alone = sizes.iter().enumerate().all(|(own, &sizes)| own == axis || sizes == [0; 2]);
            let (before, len) = (sizes[axis][0], graph[inner].shape[axis].bound);
            (is_alone && !graph[inner].dynamic && low >= before && high < before + len)
                .then_some((inner, before))
        }
        (&Op::Take(own), &[inner, indices]) if own != axis && graph[indices].rank() == 1 => {
            let (inner, before) = unpadded(graph, inner, axis, [low, high], depth.checked_sub(1)?)?;
            Some((graph.add(Op::Take(own), &[inner, indices]).ok()?, before))
        }
        _ => None,
    }
}
