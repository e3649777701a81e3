//! Fake quantisation: rounds to the quantised grid, and stays in floats.

use super::affine::{Affine, Parameters, Range, only};
use crate::support::prelude::*;

kernels! {
    "aten::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams.out" => by_tensors,
    "aten::fake_quantize_per_channel_affine_cachemask.out" => per_channel,
    "aten::fake_quantize_per_tensor_affine_cachemask.out" => per_tensor,
}

fn per_tensor(
    cx: &mut Context,
    x: Tensor,
    scale: f64,
    zero: f64,
    min: i64,
    max: i64,
    out: TensorMut,
    mask: TensorMut,
) -> Result<()> {
    fake(
        cx,
        &x,
        Affine { scales: &[scale], zeros: &[zero], run: usize::MAX },
        Range::new(min, max)?,
        out,
        mask,
    )
}

fn by_tensors(
    cx: &mut Context,
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    enabled: Tensor,
    min: i64,
    max: i64,
    mut out: TensorMut,
    mut mask: TensorMut,
) -> Result<()> {
    if only(cx, &enabled)? != 0.0 {
        return per_tensor(cx, x, only(cx, &scale)?, only(cx, &zero)?, min, max, out, mask);
    }
    mask.resize(x.shape())?;
    fill(cx, Scalar::Bool(true), &mut mask);
    reshape(cx, &x, x.shape(), &mut out)
}

fn per_channel(
    cx: &mut Context,
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    dim: i64,
    min: i64,
    max: i64,
    out: TensorMut,
    mask: TensorMut,
) -> Result<()> {
    let parameters = Parameters::per_channel(cx, x.shape(), dim, &scales, Some(&zeros))?;
    fake(cx, &x, parameters.affine(), Range::new(min, max)?, out, mask)
}

/// The mask says which elements were not clamped.
fn fake(
    cx: &Context,
    x: &Tensor,
    affine: Affine,
    range: Range,
    mut out: TensorMut,
    mut mask: TensorMut,
) -> Result<()> {
    out.resize(x.shape())?;
    mask.resize(x.shape())?;
    let x = read::<f32>(cx, x)?;
    let level = |x: f32, scale: f64, zero: f64| zero + f64::from(libm::rintf(x * (1.0 / scale as f32)));
    write(cx, &mut out, |out: &mut [f32]| {
        affine.each_run(cx, &x, out, |x, out, scale, zero| {
            let grid = |x| (level(x, scale, zero).max(range.min).min(range.max) - zero) as f32 * scale as f32;
            out.iter_mut().zip(x).for_each(|(y, &x)| *y = grid(x));
        });
        Ok(())
    })?;
    write(cx, &mut mask, |mask: &mut [Flag]| {
        affine.each_run(cx, &x, mask, |x, mask, scale, zero| {
            let inside = |x| (range.min..=range.max).contains(&level(x, scale, zero));
            mask.iter_mut().zip(x).for_each(|(y, &x)| *y = inside(x).into());
        });
        Ok(())
    })
}
