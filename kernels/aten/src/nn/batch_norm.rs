//! Batch normalisation, by stored statistics or by those of the batch.

use super::norm::write_column;
use crate::reduce::moments::moments;
use crate::support::prelude::*;

kernels! {
    "aten::_native_batch_norm_legit.no_stats_out" => no_stats,
    "aten::_native_batch_norm_legit.out" => with_stats,
    "aten::_native_batch_norm_legit_no_training.out" => no_training,
}

struct BatchNorm<'a> {
    x: Tensor<'a>,
    weight: Option<Tensor<'a>>,
    bias: Option<Tensor<'a>>,
    /// The mean and the variance to use, unless they are the batch's.
    stored: Option<[Tensor<'a>; 2]>,
    eps: f64,
}

fn no_training(
    cx: &mut Context,
    x: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    mean: Tensor,
    variance: Tensor,
    _: Ignored,
    eps: f64,
    mut out: TensorMut,
    mut saved_mean: TensorMut,
    mut saved_rstd: TensorMut,
) -> Result<()> {
    let norm = BatchNorm { x, weight, bias, stored: Some([mean, variance]), eps };
    dispatch!(x.dtype(), f32 | f64, normalize(cx, &norm, &mut out, &mut saved_mean, &mut saved_rstd))
}

fn no_stats(
    cx: &mut Context,
    x: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    _: Ignored,
    _: Ignored,
    eps: f64,
    mut out: TensorMut,
    mut saved_mean: TensorMut,
    mut saved_rstd: TensorMut,
) -> Result<()> {
    let norm = BatchNorm { x, weight, bias, stored: None, eps };
    dispatch!(x.dtype(), f32 | f64, normalize(cx, &norm, &mut out, &mut saved_mean, &mut saved_rstd))
}

fn with_stats(
    cx: &mut Context,
    x: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    mut mean: InPlace,
    mut variance: InPlace,
    training: bool,
    momentum: f64,
    eps: f64,
    out: TensorMut,
    saved_mean: TensorMut,
    saved_rstd: TensorMut,
) -> Result<()> {
    if !training {
        let (mean, variance) = (mean.as_tensor(), variance.as_tensor());
        return no_training(cx, x, weight, bias, mean, variance, Ignored, eps, out, saved_mean, saved_rstd);
    }
    no_stats(cx, x, weight, bias, Ignored, Ignored, eps, out, saved_mean, saved_rstd)?;
    let mut statistics = cx.scratch::<[f64; 2]>(x.shape()[1])?;
    let count = measure(cx, &x, &mut statistics)?;
    for (column, running, divisor) in
        [(0, view_mut(&mut mean), 1.0), (1, view_mut(&mut variance), count as f64 - 1.0)]
    {
        let (shape, channels) = (running.shape, statistics.len());
        ensure!(*shape == [channels], "running statistics of shape {shape:?} do not fit {channels} channels");
        running.update(cx, |running: &mut [f64]| {
            let pairs = running.iter_mut().zip(statistics.iter());
            pairs.for_each(|(old, new)| *old += momentum * (new[column] / divisor - *old));
            Ok(())
        })?;
    }
    Ok(())
}

/// Finds the [`moments`] of each channel, and returns the number of elements in one.
fn measure<T: Real + Float>(cx: &Context, x: &Tensor, statistics: &mut [[T; 2]]) -> Result<usize> {
    let len = x.numel() / statistics.len().max(1);
    let values = &*view(x).permute([1, 0]).read::<T>(cx)?;
    for_rows(cx.threads(), statistics, 1, len + 1, &|first, statistics| {
        (first..)
            .zip(statistics)
            .for_each(|(channel, pair)| *pair = moments(&values[channel * len..][..len]));
    });
    Ok(len)
}

fn normalize<T: Real + Float>(
    cx: &Context,
    norm: &BatchNorm,
    out: &mut TensorMut,
    saved_mean: &mut TensorMut,
    saved_rstd: &mut TensorMut,
) -> Result<()> {
    let BatchNorm { x, weight, bias, stored, eps } = norm;
    let &[_, channels, ..] = x.shape() else { bail!("shape {:?} has no axis of channels", x.shape()) };
    out.resize(x.shape())?;
    let rstd = |variance: T| (variance + T::from_f64(*eps)).sqrt().recip();
    let mut statistics;
    if let Some([mean, variance]) = stored {
        ensure!(
            mean.numel() == channels && variance.numel() == channels,
            "statistics of shapes {:?} and {:?} do not fit {channels} channels",
            mean.shape(),
            variance.shape()
        );
        statistics = cx.scratch::<[T; 2]>(channels)?;
        let (mean, variance) = (read::<T>(cx, mean)?, read::<T>(cx, variance)?);
        statistics
            .iter_mut()
            .enumerate()
            .for_each(|(channel, pair)| *pair = [mean[channel], rstd(variance[channel])]);
    } else {
        saved_mean.resize(&[channels])?;
        saved_rstd.resize(&[channels])?;
        statistics = cx.scratch(channels)?;
        let count = measure(cx, x, &mut statistics)?;
        statistics.iter_mut().for_each(|[_, squares]| *squares = rstd(squares.over(count)));
    }
    // With stored statistics, these are usually planned empty.
    write_column(cx, &statistics, 0, saved_mean)?;
    write_column(cx, &statistics, 1, saved_rstd)?;

    let weight = read_optional::<T>(cx, "weight", weight.as_ref(), channels)?;
    let bias = read_optional::<T>(cx, "bias", bias.as_ref(), channels)?;
    let mut affine = cx.scratch::<T>(channels.saturating_mul(3))?;
    for (channel, &[mean, rstd]) in statistics.iter().enumerate() {
        affine[channel] = mean;
        affine[channels + channel] = weight.as_ref().map_or(rstd, |weight| weight[channel] * rstd);
        affine[2 * channels + channel] = bias.as_ref().map_or(T::ZERO, |bias| bias[channel]);
    }
    let [means, scales, shifts] = [0, 1, 2].map(|part| &affine[part * channels..][..channels]);

    // Work in the order of the result's memory, in which each channel has runs of some length.
    let (order, run) = (out.dim_order().axes(x.rank()), out.as_tensor().strides()[1]);
    let x = &*view(x).permute(order.clone()).read::<T>(cx)?;
    view_mut(out).permute(order).write(cx, |out: &mut [T]| {
        let len = if run == 1 { channels } else { run };
        for_rows(cx.threads(), out, len, len / 4 + 2, &|first, out| {
            for (index, out) in (first..).zip(out.chunks_exact_mut(len)) {
                let pairs = out.iter_mut().zip(&x[index * len..]);
                if run == 1 {
                    let affine = means.iter().zip(scales).zip(shifts);
                    pairs
                        .zip(affine)
                        .for_each(|((y, &x), ((&mean, &scale), &shift))| *y = (x - mean) * scale + shift);
                } else {
                    let [mean, scale, shift] = [means, scales, shifts].map(|values| values[index % channels]);
                    pairs.for_each(|(y, &x)| *y = (x - mean) * scale + shift);
                }
            }
        });
        Ok(())
    })
}
