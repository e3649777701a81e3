//! Quantising and dequantising: per tensor, per channel and per token. The out tensor says to which dtype.

use super::affine::{Affine, Parameters, Range, only};
use crate::support::prelude::*;

kernels! {
    "quantized_decomposed::dequantize_per_channel.out" => dequantize_channels,
    "quantized_decomposed::dequantize_per_tensor.out" => dequantize,
    "quantized_decomposed::dequantize_per_tensor.Tensor_out" => dequantize_by_tensors,
    "quantized_decomposed::dequantize_per_token.out" => dequantize_tokens,
    "quantized_decomposed::quantize_per_channel.out" => quantize_channels,
    "quantized_decomposed::quantize_per_tensor.out" => quantize,
    "quantized_decomposed::quantize_per_tensor.Tensor_out" => quantize_by_tensors,
    "quantized_decomposed::quantize_per_token.out" => quantize_tokens,
}

/// Both tensors in the order of the result's memory, which is free to choose when all elements are alike.
fn in_memory_order<'a, 'b>(x: &Tensor<'a>, out: &'b mut TensorMut) -> Result<(View<'a>, ViewMut<'b>)> {
    out.resize(x.shape())?;
    let order = out.dim_order().axes(x.rank());
    Ok((view(x).permute(order.clone()), view_mut(out).permute(order)))
}

fn quantize(
    cx: &mut Context,
    x: Tensor,
    scale: f64,
    zero: f64,
    min: i64,
    max: i64,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (x, out) = in_memory_order(&x, &mut out)?;
    let affine = Affine { scales: &[scale], zeros: &[zero], run: usize::MAX };
    affine.quantize::<f32>(cx, &x, Range::of(out.dtype, min, max)?, false, out)
}

fn quantize_by_tensors(
    cx: &mut Context,
    x: Tensor,
    scale: Tensor,
    zero: Tensor,
    min: i64,
    max: i64,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    quantize(cx, x, only(cx, &scale)?, only(cx, &zero)?, min, max, Ignored, out)
}

fn quantize_channels(
    cx: &mut Context,
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    dim: i64,
    min: i64,
    max: i64,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    let parameters = Parameters::per_channel(cx, x.shape(), dim, &scales, Some(&zeros))?;
    quantize_by(cx, &x, &parameters, scales.dtype(), [min, max], false, out)
}

fn quantize_tokens(
    cx: &mut Context,
    x: Tensor,
    scales: Tensor,
    zeros: Tensor,
    min: i64,
    max: i64,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    let parameters = Parameters::new(cx, x.shape(), 0..x.rank().saturating_sub(1), &scales, Some(&zeros))?;
    quantize_by(cx, &x, &parameters, scales.dtype(), [min, max], true, out)
}

/// Scales in f64 promote the product, as in PyTorch.
fn quantize_by(
    cx: &Context,
    x: &Tensor,
    parameters: &Parameters,
    precision: DType,
    [min, max]: [i64; 2],
    early: bool,
    mut out: TensorMut,
) -> Result<()> {
    out.resize(x.shape())?;
    let quantize = if precision == DType::F64 { Affine::quantize::<f64> } else { Affine::quantize::<f32> };
    quantize(&parameters.affine(), cx, &view(x), Range::of(out.dtype(), min, max)?, early, view_mut(&mut out))
}

fn dequantize(
    cx: &mut Context,
    q: Tensor,
    scale: f64,
    zero: f64,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (q, out) = in_memory_order(&q, &mut out)?;
    Affine { scales: &[scale], zeros: &[zero], run: usize::MAX }.dequantize(cx, &q, out)
}

fn dequantize_by_tensors(
    cx: &mut Context,
    q: Tensor,
    scale: Tensor,
    zero: Tensor,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    dequantize(cx, q, only(cx, &scale)?, only(cx, &zero)?, Ignored, Ignored, Ignored, Ignored, out)
}

fn dequantize_channels(
    cx: &mut Context,
    q: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
    dim: i64,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    out.resize(q.shape())?;
    let parameters = Parameters::per_channel(cx, q.shape(), dim, &scales, zeros.as_ref())?;
    parameters.affine().dequantize(cx, &view(&q), view_mut(&mut out))
}

fn dequantize_tokens(
    cx: &mut Context,
    q: Tensor,
    scales: Tensor,
    zeros: Tensor,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    _: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    out.resize(q.shape())?;
    let parameters = Parameters::new(cx, q.shape(), 0..q.rank().saturating_sub(1), &scales, Some(&zeros))?;
    parameters.affine().dequantize(cx, &view(&q), view_mut(&mut out))
}
