//! Chooses scales and zero points from a tensor's range, by PyTorch's rules.

use super::affine::Range;
use crate::reduce::rows::{Rows, extreme};
use crate::support::prelude::*;

kernels! {
    "quantized_decomposed::choose_qparams.Tensor_out" => per_tensor,
    "quantized_decomposed::choose_qparams_per_token_asymmetric.out" => per_token,
}

/// The range of a row that is not empty, widened to include zero.
fn span(row: &[f32]) -> [f32; 2] {
    [extreme(row, false).smaller(0.0), extreme(row, true).larger(0.0)]
}

fn per_tensor(
    cx: &mut Context,
    x: Tensor,
    min: i64,
    max: i64,
    eps: f64,
    _: Ignored,
    mut scale: TensorMut,
    mut zero: TensorMut,
) -> Result<()> {
    ensure!(x.numel() > 0, "a tensor of shape {:?} has no range", x.shape());
    let (range, [low, high]) = (Range::new(min, max)?, span(&read(cx, &x)?));
    let step = round_to(x.dtype(), round_to(x.dtype(), high - low) / (range.max - range.min) as f32)
        .larger(eps as f32);
    fill(cx, Scalar::Double(step.into()), &mut scale);
    fill(cx, Scalar::Double(range.clamp(range.min - libm::rint((low / step).into()))), &mut zero);
    Ok(())
}

fn per_token(
    cx: &mut Context,
    x: Tensor,
    _: Ignored,
    mut scales: TensorMut,
    mut zeros: TensorMut,
) -> Result<()> {
    let axis = AxisSet::of(&[-1], x.rank())?;
    ensure!(axis.volume(x.shape()) > 0, "the tokens of shape {:?} are empty", x.shape());
    let shape = axis.reduce(x.shape(), true)?;
    scales.resize(&shape)?;
    zeros.resize(&shape)?;
    let (dtype, mut pairs) = (x.dtype(), cx.scratch::<[f32; 2]>(volume(&shape))?);
    Rows::<f32>::new(cx, view(&x), axis)?.reduce_into(cx, &mut pairs, &|row| {
        // Each step is rounded to the tensor's dtype, which shows in half precision.
        let (rounded, [low, high]) = (|value: f32| round_to(dtype, value), span(row));
        let scale = rounded(rounded(rounded(high - low) / 255.0).larger(f32::EPSILON));
        let (low, high) = (rounded(low / scale), rounded(high / scale));
        let zero =
            if rounded(low - 128.0) + rounded(high + 127.0) > 0.0 { -128.0 - low } else { 127.0 - high };
        [scale, libm::rintf(rounded(zero).clamp(-128.0, 127.0))]
    });
    crate::nn::norm::write_column(cx, &pairs, 0, &mut scales)?;
    crate::nn::norm::write_column(cx, &pairs, 1, &mut zeros)
}
