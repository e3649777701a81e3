//! Operators that copy part of a tensor, or replace it.

use crate::support::prelude::*;

kernels! {
    "aten::diagonal_copy.out" => diagonal,
    "aten::narrow_copy.out" => narrow,
    "aten::select_copy.int_out" => select,
    "aten::select_scatter.out" => select_scatter,
    "aten::slice_copy.Tensor_out" => slice,
    "aten::slice_scatter.out" => slice_scatter,
    "aten::tril.out" => |cx: &mut Context, x: Tensor, diagonal: i64, out: TensorMut| triangle(cx, x, diagonal, false, out),
    "aten::triu.out" => |cx: &mut Context, x: Tensor, diagonal: i64, out: TensorMut| triangle(cx, x, diagonal, true, out),
    "aten::unfold_copy.out" => unfold,
}

/// As [`axis_of`], for operators that need a real axis.
pub(super) fn real_axis(dim: i64, shape: &[usize]) -> Result<usize> {
    ensure!(!shape.is_empty(), "a 0-d tensor has no dim {dim}");
    axis_of(dim, shape.len())
}

/// The axis, first position, length and step of Python's `x[start:end:step]`.
fn bounds(shape: &[usize], dim: i64, start: Option<i64>, end: Option<i64>, step: i64) -> Result<[usize; 4]> {
    let axis = real_axis(dim, shape)?;
    ensure!(step > 0, "the step is {step}, but must be positive");
    let (size, step) = (shape[axis] as i64, usize::try_from(step).unwrap_or(usize::MAX));
    let clip = |index: i64| if index < 0 { index + size } else { index }.clamp(0, size) as usize;
    let (start, end) = (clip(start.unwrap_or(0)), clip(end.unwrap_or(size)));
    Ok([axis, start, end.saturating_sub(start).div_ceil(step), step])
}

/// Copies the positions of an axis from `start` on: `len` of them, or with `None` one, without the axis.
pub(super) fn part(
    cx: &Context,
    x: &Tensor,
    axis: usize,
    start: usize,
    len: Option<usize>,
    out: &mut TensorMut,
) -> Result<()> {
    out.resize(&x.shape().spliced(axis, 1, len.as_slice())?)?;
    if !is_plain_copy(x, out) {
        let source = view(x).slice(axis, start, len.unwrap_or(1), 1);
        return assign(cx, if len.is_some() { source } else { source.select(axis, 0)? }, out);
    }
    let target = out.bytes_mut();
    if !target.is_empty() {
        let unit = volume(&x.shape()[axis + 1..]) * x.dtype().size();
        let rows = target
            .chunks_mut(len.unwrap_or(1) * unit)
            .zip(x.bytes()[start * unit..].chunks(x.shape()[axis] * unit));
        rows.for_each(|(row, source)| row.copy_from_slice(&source[..row.len()]));
    }
    Ok(())
}

fn slice(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    mut out: TensorMut,
) -> Result<()> {
    match bounds(x.shape(), dim, start, end, step)? {
        [axis, start, len, 1] => part(cx, &x, axis, start, Some(len), &mut out),
        [axis, start, len, step] => assign(cx, view(&x).slice(axis, start, len, step), &mut out),
    }
}

fn slice_scatter(
    cx: &mut Context,
    x: Tensor,
    source: Tensor,
    dim: i64,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
    mut out: TensorMut,
) -> Result<()> {
    reshape(cx, &x, x.shape(), &mut out)?;
    let [axis, start, len, step] = bounds(x.shape(), dim, start, end, step)?;
    copy(cx, view(&source), view_mut(&mut out).slice(axis, start, len, step))
}

fn select(cx: &mut Context, x: Tensor, dim: i64, index: i64, mut out: TensorMut) -> Result<()> {
    let axis = real_axis(dim, x.shape())?;
    part(cx, &x, axis, position(index, axis, x.shape()[axis])?, None, &mut out)
}

fn select_scatter(
    cx: &mut Context,
    x: Tensor,
    source: Tensor,
    dim: i64,
    index: i64,
    mut out: TensorMut,
) -> Result<()> {
    reshape(cx, &x, x.shape(), &mut out)?;
    let axis = real_axis(dim, x.shape())?;
    copy(cx, view(&source), view_mut(&mut out).select(axis, position(index, axis, x.shape()[axis])?)?)
}

fn narrow(cx: &mut Context, x: Tensor, dim: i64, start: i64, length: i64, mut out: TensorMut) -> Result<()> {
    let axis = real_axis(dim, x.shape())?;
    let size = x.shape()[axis] as i64;
    let first = if start < 0 { start + size } else { start };
    ensure!(
        (0..=size).contains(&first) && (0..=size - first).contains(&length),
        "{length} elements from {start} on do not lie on axis {axis}, of size {size}"
    );
    part(cx, &x, axis, first as usize, Some(length as usize), &mut out)
}

fn diagonal(
    cx: &mut Context,
    x: Tensor,
    offset: i64,
    rows: i64,
    columns: i64,
    mut out: TensorMut,
) -> Result<()> {
    let both = AxisSet::of(&[rows, columns], x.rank())?;
    let (rows, columns) = (axis_of(rows, x.rank())?, axis_of(columns, x.rank())?);
    let (shifted, other) = if offset < 0 { (rows, columns) } else { (columns, rows) };
    let skipped = offset.unsigned_abs().min(x.shape()[shifted] as u64) as usize;
    let len = (x.shape()[shifted] - skipped).min(x.shape()[other]);
    let stride = x.strides()[rows] + x.strides()[columns];
    let corner = view(&x).slice(shifted, skipped, len, 1).move_last(both);
    assign(cx, corner.splice(x.rank() - 2, 2, &[len], &[stride])?, &mut out)
}

fn unfold(cx: &mut Context, x: Tensor, dim: i64, size: i64, step: i64, mut out: TensorMut) -> Result<()> {
    let (axis, size) = (axis_of(dim, x.rank())?, size_of_arg("the size", size)?);
    let len = x.shape().size(axis);
    ensure!(size <= len, "windows of {size} do not fit on axis {axis}, of size {len}");
    ensure!(step > 0, "the step is {step}, but must be positive");
    let (step, stride) = (usize::try_from(step).unwrap_or(usize::MAX), x.strides().size(axis));
    let starts =
        if x.rank() == 0 { view(&x) } else { view(&x).slice(axis, 0, (len - size) / step + 1, step) };
    assign(cx, starts.splice(x.rank(), 0, &[size], &[stride])?, &mut out)
}

fn triangle(cx: &Context, x: Tensor, diagonal: i64, upper: bool, mut out: TensorMut) -> Result<()> {
    let Some(&[rows, columns]) = x.shape().last_chunk() else {
        bail!("shape {:?} has fewer than 2 axes", x.shape())
    };
    out.resize(x.shape())?;
    let (items, width) = (view(&x).read_as(cx, x.dtype())?, x.dtype().size());
    view_mut(&mut out).write_as(cx, x.dtype(), &mut |out| {
        out.copy_from_slice(&items);
        for (index, row) in out.chunks_exact_mut(columns * width).enumerate() {
            let edge = diagonal.saturating_add((index % rows) as i64 + i64::from(!upper));
            let (left, right) = row.split_at_mut(edge.clamp(0, columns as i64) as usize * width);
            if upper { left } else { right }.fill(0);
        }
        Ok(())
    })
}
