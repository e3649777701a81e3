//! Gradients of pooling.

use super::{accumulate, expect_shape};
use crate::nn::pool::Divisor;
use crate::nn::regions::Pooling;
use crate::support::prelude::*;
use crate::support::window::WindowArgs;

kernels! {
    #[costly] "aten::_adaptive_avg_pool2d_backward.out" => adaptive_average,
    #[costly] "aten::avg_pool2d_backward.grad_input" => sliding_average,
    "aten::max_pool2d_with_indices_backward.grad_input" => max,
}

fn adaptive_average(cx: &mut Context, gradient: Tensor, x: Tensor, out: TensorMut) -> Result<()> {
    let size = gradient.shape().last_chunk().unwrap_or(&[0; 2]).map(|size| size as i64);
    average(cx, &gradient, &x, &Pooling::adaptive(x.shape(), 2, &size)?, Divisor::INPUTS, out)
}

fn sliding_average(
    cx: &mut Context,
    gradient: Tensor,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil: bool,
    with_padding: bool,
    divisor: Option<i64>,
    out: TensorMut,
) -> Result<()> {
    let pooling =
        Pooling::sliding(x.shape(), 2, kernel, WindowArgs { stride, padding, dilation: &[1] }, ceil)?;
    average(cx, &gradient, &x, &pooling, Divisor::new(with_padding, divisor)?, out)
}

fn average(
    cx: &Context,
    gradient: &Tensor,
    x: &Tensor,
    pooling: &Pooling,
    divisor: Divisor,
    mut out: TensorMut,
) -> Result<()> {
    expect_shape(gradient, &pooling.shape)?;
    accumulate(cx, x.shape(), &mut out, &mut |out| {
        if gradient.numel() == 0 {
            return Ok(());
        }
        let (gradient, spans) = (read::<f64>(cx, gradient)?, pooling.spans(cx)?);
        let table = pooling.table(&spans);
        for (out, plane) in out.chunks_exact_mut(table.inputs).zip(gradient.chunks_exact(table.outputs())) {
            table.for_each(plane, |region, gradient| {
                let share = gradient / divisor.of(&region) as f64;
                region.for_each(|offset| out[offset] += share);
            });
        }
        Ok(())
    })
}

fn max(
    cx: &mut Context,
    gradient: Tensor,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil: bool,
    indices: Tensor,
    mut out: TensorMut,
) -> Result<()> {
    let shape = Pooling::sliding(x.shape(), 2, kernel, WindowArgs { stride, padding, dilation }, ceil)?.shape;
    expect_shape(&gradient, &shape)?;
    expect_shape(&gradient, indices.shape())?;
    let [inputs, outputs] = [x.shape(), &shape].map(|shape| volume(&shape[shape.len() - 2..]));
    let (gradient, indices) = (read::<f64>(cx, &gradient)?, read_indices(cx, &indices)?);
    accumulate(cx, x.shape(), &mut out, &mut |out| {
        for (position, (gradient, &index)) in gradient.iter().zip(indices.iter()).enumerate() {
            ensure!(
                (-1..inputs as i64).contains(&index),
                "index {index} is out of range for a plane of {inputs}"
            );
            if index >= 0 {
                out[position / outputs * inputs + index as usize] += gradient;
            }
        }
        Ok(())
    })
}
