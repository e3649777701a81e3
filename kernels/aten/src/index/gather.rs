//! Operators that read along one axis at given indices.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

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

/// Finds, for each index, the element at the same position but for one axis, where it is at the index.
pub(super) struct Along<'a> {
    indices: Values<'a, i64>,
    walk: Walk,
    axis: usize,
    size: usize,
    stride: usize,
    /// The indices in a row if the axis is the last, and else 0.
    row_len: usize,
}

impl<'a> Along<'a> {
    pub fn new(
        cx: &Context<'a>,
        (shape, strides): (&[usize], &[usize]),
        dim: i64,
        indices: &Tensor<'a>,
    ) -> Result<Self> {
        let (axis, rank) = (axis_of(dim, shape.len())?, shape.len().max(1));
        ensure!(
            indices.numel() == 0
                || indices.rank().max(1) == rank
                    && (0..rank).all(|i| i == axis || indices.shape().size(i) <= shape.size(i)),
            "indices of shape {:?} do not fit shape {shape:?} apart from axis {axis}",
            indices.shape()
        );
        let walk = Walk::new(indices.shape(), &strides.with(axis, 0)?);
        Ok(Self {
            indices: read_indices(cx, indices)?,
            walk,
            axis,
            size: shape.size(axis),
            stride: strides.size(axis),
            row_len: if axis + 1 == rank { indices.shape().size(axis) } else { 0 },
        })
    }

    /// Calls `update(element, value)` with the element of `out` at each index.
    #[inline(always)]
    pub fn update<T: Copy>(&self, out: &mut [T], values: &[T], update: impl Fn(&mut T, T)) -> Result<()> {
        if self.stride != 1 || self.row_len < 16 {
            return self.pieces(&mut |first, offsets| {
                let out = &mut *out;
                offsets.iter().zip(&values[first..]).for_each(|(&at, &value)| update(&mut out[at], value));
            });
        }
        // Within a dense row, checking an index and following it are one step.
        for (first, indices) in (0..).step_by(self.row_len).zip(self.indices.chunks(self.row_len)) {
            let row = &mut out[self.walk.offset(first)..][..self.size];
            for (&index, &value) in indices.iter().zip(&values[first..]) {
                match usize::try_from(index).ok().and_then(|index| row.get_mut(index)) {
                    Some(element) => update(element, value),
                    None => return self.check(index),
                }
            }
        }
        Ok(())
    }

    /// Fails if the index is not on the axis.
    fn check(&self, index: i64) -> Result<()> {
        plain_position(index, self.axis, self.size).map(drop)
    }

    /// Calls `visit(first, offsets)` for pieces that stay in the first-level cache.
    pub fn pieces(&self, visit: &mut dyn FnMut(usize, &[usize])) -> Result<()> {
        const PIECE: usize = 256;
        let mut offsets = [0; PIECE];
        for (first, indices) in (0..).step_by(PIECE).zip(self.indices.chunks(PIECE)) {
            let offsets = &mut offsets[..indices.len()];
            self.walk.offsets(first, offsets);
            // The sign of this is set only while all are on the axis.
            let (mut inside, size) = (-1, self.size as i64);
            for &index in indices {
                inside &= !index & index.wrapping_sub(size);
            }
            if inside >= 0 {
                indices.iter().try_for_each(|&index| self.check(index))?;
            }
            let pairs = offsets.iter_mut().zip(indices);
            match self.stride {
                // No vector multiplies 64 bits.
                1 => pairs.for_each(|(offset, &index)| *offset += index as usize),
                stride => pairs.for_each(|(offset, &index)| *offset += index as usize * stride),
            }
            visit(first, offsets);
        }
        Ok(())
    }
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
    let (along, mut offsets) =
        (Along::new(cx, (x.shape(), &x.strides()), dim, &indices)?, cx.scratch(indices.numel())?);
    along.pieces(&mut |first, piece| offsets[first..][..piece.len()].copy_from_slice(piece))?;
    Blocks::elements(&offsets).gather(cx, &x, &mut out)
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
