//! Operators that read along one axis at given indices.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use pteron_runtime::Scratch;

use super::{plain_position, row_of};
use crate::support::blocks::Blocks;
use crate::support::prelude::*;

kernels! {
    "aten::embedding.out" => embedding,
    "aten::gather.out" => gather,
    "aten::index_select.out" => index_select,
}

fn embedding(
    cx: &mut Context,
    weight: Tensor,
    indices: Tensor,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let &[rows, columns] = weight.shape() else {
        bail!("the weight has shape {:?}, not 2 axes", weight.shape())
    };
    out.resize(&indices.shape().spliced(indices.rank(), 0, &[columns])?)?;
    take(cx, &weight, 0, &indices, &|index| row_of(index, rows), &mut out)
}

fn index_select(cx: &mut Context, x: Tensor, dim: i64, indices: Tensor, mut out: TensorMut) -> Result<()> {
    let axis = axis_of(dim, x.rank())?;
    ensure!(
        indices.rank() <= 1 && (x.rank() > 0 || indices.numel() == 1),
        "indices of shape {:?} cannot select from shape {:?}",
        indices.shape(),
        x.shape()
    );
    out.resize(&x.shape().with(axis, indices.numel())?)?;
    take(cx, &x, axis, &indices, &|index| plain_position(index, axis, x.shape().size(axis)), &mut out)
}

fn take(
    cx: &Context,
    x: &Tensor,
    axis: usize,
    indices: &Tensor,
    position: &dyn Fn(i64) -> Result<usize>,
    out: &mut TensorMut,
) -> Result<()> {
    let (indices, shape, strides) = (read_indices(cx, indices)?, x.shape(), x.strides());
    let mut offsets = cx.scratch(indices.len())?;
    for (offset, &index) in offsets.iter_mut().zip(indices.iter()) {
        *offset = position(index)? * strides.size(axis);
    }
    let next = shape.len().min(axis + 1);
    let (outer, inner) =
        (Walk::new(&shape[..axis], &strides[..axis]), Walk::new(&shape[next..], &strides[next..]));
    Blocks { outer, offsets: &offsets, inner }.gather(cx, x, out)
}

/// For each index, the offset of the element at the same position but for `axis`, where it is at the index.
pub(super) fn offsets_along<'a>(
    cx: &Context<'a>,
    (shape, strides): (&[usize], &[usize]),
    dim: i64,
    indices: &Tensor,
) -> Result<Scratch<'a, usize>> {
    let (axis, rank) = (axis_of(dim, shape.len())?, shape.len().max(1));
    let mut offsets = cx.scratch::<usize>(indices.numel())?;
    if offsets.is_empty() {
        return Ok(offsets);
    }
    ensure!(
        indices.rank().max(1) == rank
            && (0..rank).all(|i| i == axis || indices.shape().size(i) <= shape.size(i)),
        "indices of shape {:?} do not fit shape {shape:?} apart from axis {axis}",
        indices.shape()
    );
    let (size, stride) = (shape.size(axis), strides.size(axis));
    let walk = Walk::new(indices.shape(), &strides.with(axis, 0)?);
    walk.offsets(&mut offsets);
    for (offset, &index) in offsets.iter_mut().zip(read_indices(cx, indices)?.iter()) {
        *offset += plain_position(index, axis, size)? * stride;
    }
    Ok(offsets)
}

fn gather(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    indices: Tensor,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    out.resize(indices.shape())?;
    if let (Some((&size, rows)), Some((_, wanted))) = (x.shape().split_last(), indices.shape().split_last())
        && axis_of(dim, x.rank())? == rows.len()
        && same(rows, wanted)
        && size > 0
    {
        let (items, positions) = (view(&x).read_as(cx, x.dtype())?, read_indices(cx, &indices)?);
        let (items, positions) = (&*items, &*positions);
        let (width, sizes) = (x.dtype().size(), [size, indices.shape()[rows.len()]]);
        return view_mut(&mut out).write_as(cx, x.dtype(), &mut |out| {
            let is_valid = AtomicBool::new(true);
            for_rows(cx.threads(), out, sizes[1] * width, sizes[1], &|first, out| {
                let (items, positions) = (&items[first * size * width..], &positions[first * sizes[1]..]);
                if by_width!(width, pick_in_rows(items, positions, sizes, out)).is_none() {
                    is_valid.store(false, Relaxed);
                }
            });
            let suspects = if is_valid.into_inner() { &[] } else { positions };
            suspects.iter().try_for_each(|&index| plain_position(index, rows.len(), size).map(drop))
        });
    }
    Blocks::elements(&offsets_along(cx, (x.shape(), &x.strides()), dim, &indices)?).gather(cx, &x, &mut out)
}

/// Fills rows of `count` elements from rows of `size`. `None` if a position is out of range.
fn pick_in_rows<const N: usize>(
    items: &[u8],
    positions: &[i64],
    [size, count]: [usize; 2],
    out: &mut [u8],
) -> Option<()> {
    let rows = items.as_chunks::<N>().0.chunks_exact(size).zip(positions.chunks_exact(count));
    for (out, (row, positions)) in out.as_chunks_mut::<N>().0.chunks_exact_mut(count).zip(rows) {
        for (to, &position) in out.iter_mut().zip(positions) {
            *to = *row.get(usize::try_from(position).ok()?)?;
        }
    }
    Some(())
}
