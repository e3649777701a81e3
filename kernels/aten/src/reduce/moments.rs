//! Variances.

use super::rows::{Rows, pairwise};
use crate::support::prelude::*;

kernels! {
    #[blind_to_zero_signs] "aten::var.correction_out" => var,
    #[blind_to_zero_signs]
    "aten::var.out" => |cx: &mut Context, x: Tensor, dims: Option<&[i64]>, unbiased: bool, keep: bool, out: TensorMut| {
        var(cx, x, dims, Some(f64::from(u8::from(unbiased))), keep, out)
    },
    "aten::var_mean.correction_out" => var_mean,
}

/// The mean of a row, and the sum of the squared distances from it.
pub(crate) fn moments<T: Real + Float>(row: &[T]) -> [T; 2] {
    let mean = pairwise(row, |x| x).over(row.len());
    [mean, pairwise(row, |x| (x - mean) * (x - mean))]
}

fn var(
    cx: &mut Context,
    x: Tensor,
    dims: Option<&[i64]>,
    correction: Option<f64>,
    keep: bool,
    out: TensorMut,
) -> Result<()> {
    variance(cx, &x, dims, correction, keep, out, None)
}

fn var_mean(
    cx: &mut Context,
    x: Tensor,
    dims: Option<&[i64]>,
    correction: Option<f64>,
    keep: bool,
    out: TensorMut,
    mean: TensorMut,
) -> Result<()> {
    variance(cx, &x, dims, correction, keep, out, Some(mean))
}

fn variance(
    cx: &Context,
    x: &Tensor,
    dims: Option<&[i64]>,
    correction: Option<f64>,
    keep: bool,
    mut out: TensorMut,
    mut mean: Option<TensorMut>,
) -> Result<()> {
    let axes = AxisSet::or_all(dims, x.rank())?;
    let shape = axes.reduce(x.shape(), keep)?;
    out.resize(&shape)?;
    mean.as_mut().map_or(Ok(()), |mean| mean.resize(&shape))?;
    let freedom = (axes.volume(x.shape()) as f64 - correction.unwrap_or(1.0)).max(0.0);
    match Kind::of(x.dtype()) {
        Kind::Float => spread(cx, Rows::new(cx, view(x), axes)?, freedom, |x: f64| x * x, out, mean),
        Kind::Complex => {
            spread(cx, Rows::new(cx, view(x), axes)?, freedom, |x: Complex| x.norm_sqr(), out, mean)
        }
        _ => Err(unsupported(x.dtype())),
    }
}

fn spread<T: Number + core::ops::Sub<Output = T>>(
    cx: &Context,
    rows: Rows<T>,
    freedom: f64,
    square: impl Fn(T) -> f64 + Sync,
    mut out: TensorMut,
    mean: Option<TensorMut>,
) -> Result<()> {
    let mean_of = |row: &[T]| pairwise(row, |x| x).over(row.len());
    rows.reduce(cx, &mut out, &|row| {
        let mean = mean_of(row);
        pairwise(row, |x| square(x - mean)) / freedom
    })?;
    mean.map_or(Ok(()), |mut mean| rows.reduce(cx, &mut mean, &mean_of))
}
