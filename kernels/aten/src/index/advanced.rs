//! NumPy's advanced indexing: `x[indices]` and `x[indices] = values`.

use pteron_runtime::{OptionalTensorList, Scratch};

use crate::movement::copy::spread;
use crate::support::blocks::Blocks;
use crate::support::prelude::*;

kernels! {
    "aten::index.Tensor_out" => index,
    // Indices broadcast against one another, so a few of them can name very many writes.
    #[costly] "aten::index_put.out" => index_put,
    #[costly] "aten::index_put_" => index_put_in_place,
}

/// The elements that a list of indices picks.
struct Picked<'a> {
    shape: Shape,
    outer: Walk,
    offsets: Scratch<'a, usize>,
    inner: Walk,
}

fn is_mask(index: &Tensor) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

impl<'a> Picked<'a> {
    /// `check` sees the shape before any memory is spent on it.
    fn new(
        cx: &Context<'a>,
        (sizes, strides): (&[usize], &[usize]),
        indices: OptionalTensorList,
        check: &mut dyn FnMut(&[usize]) -> Result<()>,
    ) -> Result<Self> {
        let (mut common, mut indexed, mut axis) = (Shape::default(), [false; MAX_RANK], 0);
        for index in indices.iter() {
            let covered = axis..axis + index.filter(is_mask).map_or(1, |mask| mask.rank());
            ensure!(covered.end <= sizes.len(), "there are too many indices for shape {sizes:?}");
            axis = covered.end;
            let Some(index) = index else { continue };
            indexed[covered.clone()].fill(true);
            common = if is_mask(&index) {
                let (mask, start) = (index.shape(), covered.start);
                ensure!(
                    *mask == sizes[covered],
                    "a mask of shape {mask:?} does not fit {sizes:?} at axis {start}"
                );
                broadcast(&common, &[index.bytes().iter().filter(|&&flag| flag != 0).count()])?
            } else {
                broadcast(&common, index.shape())?
            };
        }
        // The indices' axes take the place of the indexed ones if those are adjacent, and otherwise come first.
        let first = indexed.iter().position(|&is| is).unwrap_or(0);
        let before = if indexed[first..].is_sorted_by(|a, b| a >= b) { first } else { 0 };
        let (mut rest, mut rest_strides) = (Shape::default(), Shape::default());
        for axis in (0..sizes.len()).filter(|&axis| !indexed[axis]) {
            rest.push(sizes[axis])?;
            rest_strides.push(strides[axis])?;
        }
        let shape = rest.spliced(before, 0, &common)?;
        check(&shape)?;

        let mut offsets = cx.scratch::<usize>(if shape.contains(&0) { 0 } else { volume(&common) })?;
        offsets.fill(0);
        let mut axis = 0;
        for index in indices.iter().filter(|_| !shape.contains(&0)) {
            if let Some(index) = index {
                add_offsets(cx, &index, axis, (sizes, strides), &common, &mut offsets)?;
            }
            axis += index.filter(is_mask).map_or(1, |mask| mask.rank());
        }
        let outer = Walk::new(&rest[..before], &rest_strides[..before]);
        Ok(Self { shape, outer, offsets, inner: Walk::new(&rest[before..], &rest_strides[before..]) })
    }

    fn blocks(&self) -> Blocks<'_> {
        Blocks { outer: self.outer, offsets: &self.offsets, inner: self.inner }
    }
}

/// Adds one index tensor's share to the offsets, which have the shape `common`.
fn add_offsets(
    cx: &Context,
    index: &Tensor,
    axis: usize,
    (sizes, strides): (&[usize], &[usize]),
    common: &[usize],
    offsets: &mut [usize],
) -> Result<()> {
    if is_mask(index) {
        let (flags, walk) =
            (read::<Flag>(cx, index)?, Walk::new(index.shape(), &strides[axis..][..index.rank()]));
        let mut found = cx.scratch::<usize>(flags.iter().filter(|&&flag| flag != 0).count())?;
        let set = flags.iter().enumerate().filter(|(_, flag)| **flag != 0);
        found.iter_mut().zip(set).for_each(|(offset, (index, _))| *offset = walk.offset(index));
        offsets.iter_mut().zip(found.iter().cycle()).for_each(|(offset, found)| *offset += found);
        return Ok(());
    }
    ensure!(lane_of(index.dtype()) == DType::I64, "indices must be integers or bools, not {}", index.dtype());
    for (offset, &index) in offsets.iter_mut().zip(view(index).broadcast(common)?.read::<i64>(cx)?.iter()) {
        *offset += position(index, axis, sizes[axis])? * strides[axis];
    }
    Ok(())
}

fn index(cx: &mut Context, x: Tensor, indices: OptionalTensorList, mut out: TensorMut) -> Result<()> {
    let picked = Picked::new(cx, (x.shape(), &x.strides()), indices, &mut |shape| out.resize(shape))?;
    picked.blocks().gather(cx, &x, &mut out)
}

fn index_put(
    cx: &mut Context,
    x: Tensor,
    indices: OptionalTensorList,
    values: Tensor,
    accumulate: bool,
    mut out: TensorMut,
) -> Result<()> {
    reshape(cx, &x, x.shape(), &mut out)?;
    put(cx, &mut out, indices, &values, accumulate)
}

fn index_put_in_place(
    cx: &mut Context,
    mut x: InPlace,
    indices: OptionalTensorList,
    values: Tensor,
    accumulate: bool,
) -> Result<()> {
    put(cx, &mut x, indices, &values, accumulate)
}

fn put(
    cx: &Context,
    x: &mut TensorMut,
    indices: OptionalTensorList,
    values: &Tensor,
    accumulate: bool,
) -> Result<()> {
    let View { shape, strides, dtype, .. } = view(&x.as_tensor());
    // Sums are made in a row-major copy, if the tensor is not one.
    let strides = if accumulate { Strided::dense((), dtype, shape).strides } else { strides };
    let picked = Picked::new(cx, (&shape, &strides), indices, &mut |shape| spread(values, shape).map(drop))?;
    let (values, blocks) = (spread(values, &picked.shape)?, picked.blocks());
    if accumulate {
        return dispatch!(dtype, f32 | f64 | i64 | Complex, add_to(cx, &blocks, &values, x));
    }
    blocks.scatter(cx, &values, x)
}

fn add_to<T: Number>(cx: &Context, blocks: &Blocks, values: &View, x: &mut TensorMut) -> Result<()> {
    let values = values.read::<T>(cx)?;
    view_mut(x).update(cx, |x: &mut [T]| {
        let len = blocks.inner.count().max(1);
        for (outer, values) in values.chunks(len * blocks.offsets.len().max(1)).enumerate() {
            let x = &mut x[blocks.outer.offset(outer)..];
            if len == 1 {
                blocks.offsets.iter().zip(values).for_each(|(&at, &value)| x[at] = x[at].plus(value));
                continue;
            }
            for (&base, values) in blocks.offsets.iter().zip(values.chunks(len)) {
                if blocks.inner.is_dense() {
                    x[base..].iter_mut().zip(values).for_each(|(sum, &value)| *sum = sum.plus(value));
                    continue;
                }
                for (index, &value) in values.iter().enumerate() {
                    let sum = &mut x[base + blocks.inner.offset(index)];
                    *sum = sum.plus(value);
                }
            }
        }
        Ok(())
    })
}
