//! Gradients of convolutions and embeddings.

use super::{accumulate, expect_shape, wanted};
use crate::index::row_of;
use crate::nn::columns::{tiles, unroll};
use crate::nn::convolution::Convolution;
use crate::support::gemm::gemm;
use crate::support::prelude::*;
use crate::support::window::WindowArgs;

kernels! {
    #[costly] "aten::convolution_backward.out" => convolution,
    "aten::embedding_dense_backward.out" => embedding,
}

fn convolution(
    cx: &mut Context,
    gradient: Tensor,
    x: Tensor,
    weight: Tensor,
    _: Ignored,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    transposed: bool,
    extra: &[i64],
    groups: i64,
    mask: &[bool],
    of_input: Option<TensorMut>,
    of_weight: Option<TensorMut>,
    of_bias: Option<TensorMut>,
) -> Result<()> {
    let (args, mask) = (WindowArgs { stride, padding, dilation }, wanted(mask)?);
    let (conv, shape) =
        Convolution::new(x.shape(), weight.shape(), args, transposed.then_some(extra), groups)?;
    expect_shape(&gradient, &shape)?;
    if let Some(mut out) = of_input.filter(|_| mask[0]) {
        out.resize(x.shape())?;
        dispatch!(x.dtype(), f32 | f64, input_gradient(cx, conv, &gradient, &weight, &mut out))?;
    }
    if let Some(mut out) = of_weight.filter(|_| mask[1]) {
        out.resize(weight.shape())?;
        let (image, features) = if transposed { (&gradient, &x) } else { (&x, &gradient) };
        dispatch!(x.dtype(), f32 | f64, weight_gradient(cx, conv, image, features, &mut out))?;
    }
    let Some(mut out) = of_bias.filter(|_| mask[2]) else { return Ok(()) };
    accumulate(cx, &shape[1..2], &mut out, &mut |out| {
        for (index, plane) in read::<f64>(cx, &gradient)?.chunks(volume(&shape[2..]).max(1)).enumerate() {
            out[index % shape[1]] += plane.iter().sum::<f64>();
        }
        Ok(())
    })
}

fn input_gradient<T: Number>(
    cx: &Context,
    conv: Convolution,
    gradient: &Tensor,
    weight: &Tensor,
    out: &mut TensorMut,
) -> Result<()> {
    let (gradient, weight) = (read::<T>(cx, gradient)?, read::<T>(cx, weight)?);
    let opposite = if conv.transposed { Convolution::to_features } else { Convolution::to_image };
    write(cx, out, |out: &mut [T]| opposite(conv, cx, &gradient, &weight, out))
}

fn weight_gradient<T: Number>(
    cx: &Context,
    conv: Convolution,
    image: &Tensor,
    features: &Tensor,
    out: &mut TensorMut,
) -> Result<()> {
    let (image, features) = (read::<T>(cx, image)?, read::<T>(cx, features)?);
    write(cx, out, |out: &mut [T]| {
        out.fill(T::ZERO);
        if image.is_empty() || features.is_empty() {
            return Ok(());
        }
        let ([n, m, len], windows) = (conv.group_sizes(), conv.window.windows());
        let mut part = cx.scratch::<T>(m * n)?;
        for (index, (image, features)) in
            image.chunks_exact(len).zip(features.chunks_exact(m * windows)).enumerate()
        {
            for tile in tiles(windows, n) {
                let (k, mut matrix) = (tile.len(), cx.scratch(n.saturating_mul(tile.len()))?);
                unroll(cx, &conv.window, image, tile.clone(), &mut matrix);
                gemm(
                    cx,
                    [1, m, k, n],
                    (&features[tile.start..], [0, windows, 1]),
                    (&matrix, [0, 1, k]),
                    &mut part,
                )?;
                out[index % conv.groups * m * n..]
                    .iter_mut()
                    .zip(part.iter())
                    .for_each(|(y, &x)| *y = y.plus(x));
            }
        }
        Ok(())
    })
}

fn embedding(
    cx: &mut Context,
    gradient: Tensor,
    indices: Tensor,
    rows: i64,
    padding: i64,
    by_frequency: bool,
    mut out: TensorMut,
) -> Result<()> {
    let (rows, columns) = (size_of_arg("the number of rows", rows)?, gradient.shape().size(indices.rank()));
    expect_shape(&gradient, &indices.shape().spliced(indices.rank(), 0, &[columns])?)?;
    let (gradient, indices) = (read::<f64>(cx, &gradient)?, read_indices(cx, &indices)?);
    accumulate(cx, &[rows, columns], &mut out, &mut |out| {
        let mut counts = cx.scratch::<usize>(rows)?;
        counts.fill(0);
        for (&index, gradient) in
            indices.iter().zip(gradient.chunks_exact(columns)).filter(|(i, _)| **i != padding)
        {
            let row = row_of(index, rows)?;
            counts[row] += 1;
            out[row * columns..].iter_mut().zip(gradient).for_each(|(y, x)| *y += x);
        }
        for (row, &count) in out.chunks_exact_mut(columns).zip(counts.iter()).filter(|_| by_frequency) {
            row.iter_mut().for_each(|y| *y = y.over(count.max(1)));
        }
        Ok(())
    })
}
