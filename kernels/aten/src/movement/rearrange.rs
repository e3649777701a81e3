//! Operators that reorder or repeat elements.

use crate::support::prelude::*;
use crate::support::remap::remap;

kernels! {
    #[layout_dependent] "aten::as_strided_copy.out" => as_strided,
    "aten::expand_copy.out" => expand,
    "aten::flip.out" => flip,
    "aten::permute_copy.out" => permute,
    "aten::pixel_shuffle.out" => pixel_shuffle,
    "aten::pixel_unshuffle.out" => pixel_unshuffle,
    "aten::repeat.out" => repeat,
    "aten::roll.out" => roll,
    "aten::t_copy.out" => t,
    "aten::transpose_copy.int_out" => transpose,
}

fn permute(cx: &mut Context, x: Tensor, dims: &[i64], mut out: TensorMut) -> Result<()> {
    ensure!(dims.len() == x.rank(), "dims {dims:?} do not list the axes of shape {:?}", x.shape());
    AxisSet::of(dims, x.rank())?;
    let axes = dims.iter().map(|&dim| if dim < 0 { dim + x.rank() as i64 } else { dim } as usize);
    assign(cx, view(&x).permute(axes), &mut out)
}

fn transpose(cx: &mut Context, x: Tensor, first: i64, second: i64, mut out: TensorMut) -> Result<()> {
    let (a, b) = (axis_of(first, x.rank())?, axis_of(second, x.rank())?);
    let swap = |axis| if axis == a || axis == b { a + b - axis } else { axis };
    assign(cx, view(&x).permute((0..x.rank()).map(swap)), &mut out)
}

fn t(cx: &mut Context, x: Tensor, out: TensorMut) -> Result<()> {
    ensure!(x.rank() <= 2, "shape {:?} has more than 2 axes", x.shape());
    transpose(cx, x, 0, -1, out)
}

fn expand(cx: &mut Context, x: Tensor, size: &[i64], _: Ignored, mut out: TensorMut) -> Result<()> {
    let mut shape = Shape::default();
    for (axis, &wanted) in size.iter().enumerate() {
        let own =
            (axis + x.rank()).checked_sub(size.len()).filter(|_| wanted == -1).map(|axis| x.shape()[axis]);
        let size_or_own = own.or(usize::try_from(wanted).ok());
        shape.push(
            size_or_own.ok_or_else(|| error!("shape {:?} cannot be expanded to {size:?}", x.shape()))?,
        )?;
    }
    assign(cx, view(&x).broadcast(&shape)?, &mut out)
}

/// The strides count in the memory of `x`, whatever its dim order.
fn as_strided(
    cx: &mut Context,
    x: Tensor,
    size: &[i64],
    stride: &[i64],
    offset: Option<i64>,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(size.len() == stride.len(), "sizes {size:?} and strides {stride:?} differ in number");
    let (shape, mut strides, offset) =
        (shape_of(size)?, shape_of(stride)?, size_of_arg("the offset", offset.unwrap_or(0))?);
    strides.iter_mut().zip(shape.iter()).filter(|(_, size)| **size == 1).for_each(|(stride, _)| *stride = 0);
    let reach =
        shape.iter().zip(strides.iter()).map(|(size, &stride)| size.saturating_sub(1).saturating_mul(stride));
    ensure!(
        shape.contains(&0) || reach.fold(offset, usize::saturating_add) < x.numel(),
        "sizes {size:?}, strides {stride:?} and offset {offset} reach past the {} elements of the tensor",
        x.numel()
    );
    assign(cx, View { offset, shape, strides, ..view(&x) }, &mut out)
}

fn flip(cx: &mut Context, x: Tensor, dims: &[i64], mut out: TensorMut) -> Result<()> {
    let axes = AxisSet::of(dims, x.rank())?;
    out.resize(x.shape())?;
    remap(cx, &x, &mut out, &|axis, i| if axes.has(axis) { x.shape()[axis] - 1 - i } else { i })
}

fn repeat(cx: &mut Context, x: Tensor, repeats: &[i64], mut out: TensorMut) -> Result<()> {
    let mut shape = shape_of(repeats)?;
    let Some(added) = shape.len().checked_sub(x.rank()) else {
        bail!("repeats {repeats:?} has fewer entries than shape {:?}", x.shape());
    };
    shape[added..].iter_mut().zip(x.shape()).for_each(|(size, &own)| *size = size.saturating_mul(own));
    out.resize(&shape)?;
    if shape.contains(&0) {
        return Ok(());
    }
    // Each axis becomes one of copies and one of elements; those of size 1 are left out to stay within the rank.
    let (mut source, mut target) = (view(&x).splice(0, x.rank(), &[], &[])?, view_mut(&mut out));
    let (from, to) = (x.strides(), core::mem::take(&mut target.strides));
    for (axis, &size) in shape.iter().enumerate() {
        let (own, stride) = axis.checked_sub(added).map_or((1, 0), |axis| (x.shape()[axis], from[axis]));
        for (size, from, to) in [(size / own, 0, own * to[axis]), (own, stride, to[axis])] {
            if size > 1 {
                source.shape.push(size)?;
                source.strides.push(from)?;
                target.strides.push(to)?;
            }
        }
    }
    target.shape = source.shape;
    copy(cx, source, target)
}

fn roll(cx: &mut Context, x: Tensor, shifts: &[i64], dims: &[i64], mut out: TensorMut) -> Result<()> {
    ensure!(shifts.len() == dims.len().max(1), "shifts {shifts:?} and dims {dims:?} differ in number");
    out.resize(x.shape())?;
    let wrapped = |shift: i64, size: usize| shift.rem_euclid(size.max(1) as i64) as usize;
    if dims.is_empty() {
        let (items, shift) =
            (view(&x).read_as(cx, x.dtype())?, wrapped(shifts[0], x.numel()) * x.dtype().size());
        return view_mut(&mut out).write_as(cx, x.dtype(), &mut |out| {
            let (front, back) = items.split_at(items.len() - shift);
            out[..shift].copy_from_slice(back);
            out[shift..].copy_from_slice(front);
            Ok(())
        });
    }
    let mut totals = [0; MAX_RANK];
    for (&shift, &dim) in shifts.iter().zip(dims) {
        let axis = axis_of(dim, x.rank())?;
        let size = x.shape().size(axis).max(1);
        totals[axis] = (totals[axis] + wrapped(shift, size)) % size;
    }
    remap(cx, &x, &mut out, &|axis, i| (i + x.shape()[axis] - totals[axis]) % x.shape()[axis])
}

fn pixel_shuffle(cx: &mut Context, x: Tensor, factor: i64, mut out: TensorMut) -> Result<()> {
    let (first, [channels, height, width], r) = image_axes(&x, factor)?;
    let area = r.saturating_mul(r);
    ensure!(channels % area == 0, "{channels} channels cannot be divided by the square of {factor}");
    out.resize(&x.shape().spliced(
        first,
        3,
        &[channels / area, height.saturating_mul(r), width.saturating_mul(r)],
    )?)?;
    if x.numel() == 0 {
        return Ok(());
    }
    copy(cx, split_channels(view(&x), first, r)?, split_pixels(view_mut(&mut out), first, r)?)
}

fn pixel_unshuffle(cx: &mut Context, x: Tensor, factor: i64, mut out: TensorMut) -> Result<()> {
    let (first, [channels, height, width], r) = image_axes(&x, factor)?;
    ensure!(
        height % r == 0 && width % r == 0,
        "an image of {height} × {width} cannot be divided by {factor}"
    );
    out.resize(&x.shape().spliced(first, 3, &[volume(&[channels, r, r]), height / r, width / r])?)?;
    if x.numel() == 0 {
        return Ok(());
    }
    copy(cx, split_pixels(view(&x), first, r)?, split_channels(view_mut(&mut out), first, r)?)
}

fn image_axes(x: &Tensor, factor: i64) -> Result<(usize, [usize; 3], usize)> {
    ensure!(factor > 0, "the factor is {factor}, but must be positive");
    let Some(sizes) = x.shape().last_chunk() else { bail!("shape {:?} has fewer than 3 axes", x.shape()) };
    Ok((x.rank() - 3, *sizes, size_of_arg("the factor", factor)?))
}

/// `[c r r, h, w]` as `[c, h, r, w, r]`.
fn split_channels<B>(x: Strided<B>, first: usize, r: usize) -> Result<Strided<B>> {
    let ([c, h, w], [cs, hs, ws]) =
        ([0, 1, 2].map(|i| x.shape[first + i]), [0, 1, 2].map(|i| x.strides[first + i]));
    x.splice(first, 3, &[c / r / r, h, r, w, r], &[cs * r * r, hs, cs * r, ws, cs])
}

/// `[c, h r, w r]` as `[c, h, r, w, r]`.
fn split_pixels<B>(x: Strided<B>, first: usize, r: usize) -> Result<Strided<B>> {
    let ([h, w], [hs, ws]) = ([1, 2].map(|i| x.shape[first + i]), [1, 2].map(|i| x.strides[first + i]));
    x.splice(first + 1, 2, &[h / r, r, w / r, r], &[hs * r, hs, ws * r, ws])
}
