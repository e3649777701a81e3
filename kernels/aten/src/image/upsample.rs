//! Resizing over one to three axes: nearest, linear or cubic, with or without antialiasing.

use pteron_runtime::Scratch;

use super::filter::Filter;
use crate::support::prelude::*;
use crate::support::remap::remap;

/// A kernel with the parameters of an `out` variant: an output size, and an optional factor for each axis.
macro_rules! resize {
    (nearest, $exact:literal, $($factor:ident)+) => {
        |cx: &mut Context, x: Tensor, size: &[i64], $($factor: Option<f64>,)+ out: TensorMut| {
            nearest(cx, &x, Some(size), &[$($factor),+], $exact, out)
        }
    };
    ($filter:ident, $($factor:ident)+) => {
        |cx: &mut Context, x: Tensor, size: &[i64], align_corners: bool, $($factor: Option<f64>,)+ out: TensorMut| {
            interpolate(cx, &x, Some(size), &[$($factor),+], Filter { align_corners, ..$filter }, out)
        }
    };
}

kernels! {
    // A small factor widens an antialiasing filter, until each output reads a whole row.
    #[costly] "aten::_upsample_bicubic2d_aa.out" => resize!(SMOOTH_CUBIC, h w),
    #[costly] "aten::_upsample_bilinear2d_aa.out" => resize!(SMOOTH_LINEAR, h w),
    "aten::_upsample_nearest_exact1d.out" => resize!(nearest, true, w),
    "aten::_upsample_nearest_exact2d.out" => resize!(nearest, true, h w),
    "aten::_upsample_nearest_exact3d.out" => resize!(nearest, true, d h w),
    "aten::upsample_bicubic2d.out" => resize!(CUBIC, h w),
    "aten::upsample_bilinear2d.out" => resize!(LINEAR, h w),
    "aten::upsample_bilinear2d.vec_out" => bilinear_vec,
    "aten::upsample_linear1d.out" => resize!(LINEAR, w),
    "aten::upsample_nearest1d.out" => resize!(nearest, false, w),
    // Layout matters only with a factor that is not the ratio of the sizes: see `nearest`.
    #[layout_dependent] "aten::upsample_nearest2d.out" => resize!(nearest, false, h w),
    #[layout_dependent] "aten::upsample_nearest2d.vec_out" => nearest_vec,
    #[layout_dependent] "aten::upsample_nearest3d.out" => resize!(nearest, false, d h w),
    "aten::upsample_trilinear3d.out" => resize!(LINEAR, d h w),
}

const LINEAR: Filter = Filter { cubic: false, antialias: false, align_corners: false };
const CUBIC: Filter = Filter { cubic: true, ..LINEAR };
const SMOOTH_LINEAR: Filter = Filter { antialias: true, ..LINEAR };
const SMOOTH_CUBIC: Filter = Filter { antialias: true, ..CUBIC };

fn two_factors(factors: Option<&[f64]>) -> Result<[Option<f64>; 2]> {
    match factors {
        None => Ok([None; 2]),
        Some(&[height, width]) => Ok([Some(height), Some(width)]),
        Some(factors) => bail!("the scale factors {factors:?} should have 2 entries"),
    }
}

fn nearest_vec(
    cx: &mut Context,
    x: Tensor,
    size: Option<&[i64]>,
    factors: Option<&[f64]>,
    out: TensorMut,
) -> Result<()> {
    nearest(cx, &x, size, &two_factors(factors)?, false, out)
}

fn bilinear_vec(
    cx: &mut Context,
    x: Tensor,
    size: Option<&[i64]>,
    align_corners: bool,
    factors: Option<&[f64]>,
    out: TensorMut,
) -> Result<()> {
    interpolate(cx, &x, size, &two_factors(factors)?, Filter { align_corners, ..LINEAR }, out)
}

/// Resizes `out`, and gives its shape.
fn plan(x: &Tensor, size: Option<&[i64]>, factors: &[Option<f64>], out: &mut TensorMut) -> Result<Shape> {
    let (mut shape, rank) = (Shape::new(x.shape())?, factors.len());
    let misfit =
        || error!("shape {:?} cannot be resized to size {size:?} or by factors {factors:?}", x.shape());
    if x.rank() != rank + 2 || size.is_some_and(|size| size.len() != rank) {
        return Err(misfit());
    }
    for (axis, len) in shape[2..].iter_mut().enumerate() {
        let scaled = factors[axis].map(|factor| (*len as f64 * factor) as i64);
        let wanted = size.map(|size| size[axis]).or(scaled).and_then(|wanted| usize::try_from(wanted).ok());
        *len = wanted.filter(|&wanted| wanted > 0 && *len > 0).ok_or_else(misfit)?;
    }
    out.resize(&shape)?;
    Ok(shape)
}

fn nearest(
    cx: &Context,
    x: &Tensor,
    size: Option<&[i64]>,
    factors: &[Option<f64>],
    exact: bool,
    mut out: TensorMut,
) -> Result<()> {
    let shape = plan(x, size, factors, &mut out)?;
    // PyTorch has one routine for small or channels-last images that ignores the factor at these two ratios.
    let is_last = x.strides()[1] == 1 && shape[1] > 3;
    let by_ratio =
        !exact && factors.len() > 1 && (is_last || factors.len() == 2 && shape[2] + shape[3] <= 128);
    remap(cx, x, &mut out, &|axis, index| {
        let (input, output) = (x.shape()[axis], shape[axis]);
        if axis < 2 || by_ratio && (output == input || output == 2 * input) {
            return index / (output / input);
        }
        let factor = factors[axis - 2].filter(|&factor| factor > 0.0);
        let scale = factor.map_or(input as f32 / output as f32, |factor| (1.0 / factor) as f32);
        (((index as f32 + if exact { 0.5 } else { 0.0 }) * scale) as usize).min(input - 1)
    })
}

fn interpolate(
    cx: &Context,
    x: &Tensor,
    size: Option<&[i64]>,
    factors: &[Option<f64>],
    filter: Filter,
    mut out: TensorMut,
) -> Result<()> {
    if plan(x, size, factors, &mut out)?.contains(&0) {
        return Ok(());
    }
    let dtype = if x.dtype() == DType::U8 { DType::F64 } else { x.dtype() };
    dispatch!(dtype, f32 | f64, separable(cx, x, factors, filter, &mut out))
}

/// Resizes one axis at a time, in the order of the result's memory.
fn separable<T: Real + Float>(
    cx: &Context,
    x: &Tensor,
    factors: &[Option<f64>],
    filter: Filter,
    out: &mut TensorMut,
) -> Result<()> {
    let (order, wanted) = (out.dim_order().axes(x.rank()), Shape::new(out.shape())?);
    let (is_bytes, mut shape) = (x.dtype() == DType::U8, Shape::new(x.shape())?);
    // Growing one axis before another shrinks must not make an image far larger than the input and the result.
    let largest = shape.iter().zip(wanted.iter()).fold(1, |all, (&a, &b)| a.max(b).saturating_mul(all));
    let lopsided = largest / 16 > x.numel().max(volume(&wanted));
    let changes =
        |axis: &usize| x.shape()[*axis] != wanted[*axis] || filter.cubic && !filter.antialias && !is_bytes;
    // Along the last axis, mixing costs most, so it waits until the others have shrunk. Bytes are rounded in between.
    let is_early = |&axis: &usize| match wanted[axis] < x.shape()[axis] {
        shrinks if lopsided => shrinks,
        shrinks => is_bytes || shrinks != (axis + 1 == x.rank()),
    };
    let axes = (2..x.rank()).rev().filter(changes);
    let mut axes = axes.clone().filter(is_early).chain(axes.filter(|axis| !is_early(axis))).peekable();
    if axes.peek().is_none() {
        return reshape(cx, x, x.shape(), out);
    }
    let (source, mut previous) = (view(x).permute(order.clone()).read::<T>(cx)?, None::<Scratch<T>>);
    view_mut(out).permute(order.clone()).write(cx, |out: &mut [T]| {
        while let Some(axis) = axes.next() {
            let mut taps = filter.taps::<T>(cx, shape[axis], wanted[axis], factors[axis - 2])?;
            let sizes =
                [shape[axis], order.clone().rev().take_while(|&a| a != axis).map(|a| shape[a]).product()];
            shape[axis] = wanted[axis];
            let mut next = axes.peek().map(|_| cx.scratch::<T>(volume(&shape))).transpose()?;
            let target = next.as_deref_mut().unwrap_or(out);
            if is_bytes {
                taps.make_fixed_point();
            }
            taps.apply(cx, previous.as_deref().unwrap_or(&*source), sizes, target)?;
            if is_bytes {
                target
                    .iter_mut()
                    .for_each(|y| *y = T::from_f64((y.as_f64() + 0.5).floor().clamp(0.0, 255.0)));
            }
            previous = next;
        }
        Ok(())
    })
}
