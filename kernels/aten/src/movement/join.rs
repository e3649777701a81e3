//! Operators that join tensors, or split one.

use pteron_runtime::{TensorList, TensorListMut};

use super::slice::{part, real_axis};
use crate::support::prelude::*;

kernels! {
    "aten::cat.out" => cat,
    "aten::split_copy.Tensor_out" => split,
    "aten::split_with_sizes_copy.out" => split_with_sizes,
    "aten::stack.out" => stack,
    "aten::unbind_copy.int_out" => unbind,
}

fn cat(cx: &mut Context, tensors: TensorList, dim: i64, mut out: TensorMut) -> Result<()> {
    ensure!(!tensors.is_empty(), "there are no tensors to join");
    // PyTorch lets a tensor of shape [0] stand for an empty one of any shape.
    let parts = tensors.iter().filter(|part| !matches!(part.shape(), [0]));
    let Some(first) = parts.clone().next() else { return out.resize(&[0]) };
    let axis = real_axis(dim, first.shape())?;
    let mut shape = first.shape().with(axis, 0)?;
    for part in parts.clone() {
        let (a, b) = (first.shape(), part.shape());
        ensure!(
            a.len() == b.len() && (0..a.len()).all(|i| i == axis || a[i] == b[i]),
            "shapes {a:?} and {b:?} cannot be joined along axis {axis}"
        );
        shape[axis] = shape[axis].saturating_add(b[axis]);
    }
    out.resize(&shape)?;
    if shape.contains(&0) {
        return Ok(());
    }
    let (unit, mut start) = (volume(&shape[axis + 1..]) * out.dtype().size(), 0);
    for part in parts {
        let len = part.shape()[axis];
        if len > 0 && is_plain_copy(&part, &out) {
            let rows = out.bytes_mut()[start * unit..]
                .chunks_mut(shape[axis] * unit)
                .zip(part.bytes().chunks(len * unit));
            rows.for_each(|(row, source)| row[..source.len()].copy_from_slice(source));
        } else {
            copy(cx, view(&part), view_mut(&mut out).slice(axis, start, len, 1))?;
        }
        start += len;
    }
    Ok(())
}

fn stack(cx: &mut Context, tensors: TensorList, dim: i64, mut out: TensorMut) -> Result<()> {
    let Some(first) = tensors.get(0) else { bail!("there are no tensors to stack") };
    let axis = axis_of(dim, first.rank() + 1)?;
    out.resize(&first.shape().spliced(axis, 0, &[tensors.len()])?)?;
    let mut parts = tensors.iter().enumerate();
    parts.try_for_each(|(index, part)| copy(cx, view(&part), view_mut(&mut out).select(axis, index)?))
}

fn expect_parts(count: usize, outs: &TensorListMut) -> Result<()> {
    ensure!(count == outs.len(), "there are {count} parts, but the program planned {}", outs.len());
    Ok(())
}

fn split(cx: &mut Context, x: Tensor, size: i64, dim: i64, mut outs: TensorListMut) -> Result<()> {
    let (axis, size) = (real_axis(dim, x.shape())?, size_of_arg("the split size", size)?);
    let len = x.shape()[axis];
    ensure!(size > 0 || len == 0, "axis {axis}, of size {len}, cannot be split into parts of 0");
    expect_parts(len.div_ceil(size.max(1)).max(1), &outs)?;
    (0..outs.len()).try_for_each(|index| {
        let start = index * size;
        part(cx, &x, axis, start, Some(size.min(len - start)), &mut outs.get(index)?)
    })
}

fn split_with_sizes(
    cx: &mut Context,
    x: Tensor,
    sizes: &[i64],
    dim: i64,
    mut outs: TensorListMut,
) -> Result<()> {
    let axis = real_axis(dim, x.shape())?;
    let total = sizes.iter().try_fold(0usize, |total, &size| total.checked_add(size.try_into().ok()?));
    ensure!(
        total == Some(x.shape()[axis]),
        "sizes {sizes:?} do not add up to axis {axis} of shape {:?}",
        x.shape()
    );
    expect_parts(sizes.len(), &outs)?;
    let mut start = 0;
    for (index, &size) in sizes.iter().enumerate() {
        part(cx, &x, axis, start, Some(size as usize), &mut outs.get(index)?)?;
        start += size as usize;
    }
    Ok(())
}

fn unbind(cx: &mut Context, x: Tensor, dim: i64, mut outs: TensorListMut) -> Result<()> {
    let axis = real_axis(dim, x.shape())?;
    expect_parts(x.shape()[axis], &outs)?;
    (0..outs.len()).try_for_each(|index| part(cx, &x, axis, index, None, &mut outs.get(index)?))
}
