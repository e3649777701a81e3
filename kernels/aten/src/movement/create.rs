//! Operators that make a tensor from nothing but sizes and numbers.

use crate::support::prelude::*;

kernels! {
    "aten::arange.out" => |cx: &mut Context, end: Scalar, out: TensorMut| arange(cx, ZERO, end, ONE, out),
    "aten::arange.start_out" => arange,
    "aten::empty.out" => empty,
    "aten::empty_strided.out" => empty,
    #[blind_to_zero_signs] "aten::fill.Scalar_out" => |cx: &mut Context, x: Tensor, value: Scalar, out: TensorMut| {
        full_like(cx, x, value, Ignored, out)
    },
    "aten::fill.Tensor_out" => fill_tensor,
    "aten::full.out" => full,
    #[blind_to_zero_signs] "aten::full_like.out" => full_like,
    "aten::ones.out" => |cx: &mut Context, size: &[i64], out: TensorMut| full(cx, size, ONE, out),
    "aten::scalar_tensor.out" => |cx: &mut Context, value: Scalar, out: TensorMut| full(cx, &[], value, out),
    "aten::zeros.out" => |cx: &mut Context, size: &[i64], out: TensorMut| full(cx, size, ZERO, out),
    "dim_order_ops::_empty_dim_order.out" => empty,
}

const ZERO: Scalar = Scalar::Int(0);
const ONE: Scalar = Scalar::Int(1);

/// Zeros, so that no result depends on what the memory held before.
fn empty(cx: &mut Context, size: &[i64], _: Ignored, out: TensorMut) -> Result<()> {
    full(cx, size, ZERO, out)
}

fn full(cx: &mut Context, size: &[i64], value: Scalar, mut out: TensorMut) -> Result<()> {
    out.resize(&shape_of(size)?)?;
    fill(cx, value, &mut out);
    Ok(())
}

fn full_like(cx: &mut Context, x: Tensor, value: Scalar, _: Ignored, mut out: TensorMut) -> Result<()> {
    out.resize(x.shape())?;
    fill(cx, value, &mut out);
    Ok(())
}

fn fill_tensor(cx: &mut Context, x: Tensor, value: Tensor, mut out: TensorMut) -> Result<()> {
    ensure!(value.rank() == 0, "the value has shape {:?}, but must be 0-d", value.shape());
    assign(cx, view(&value).broadcast(x.shape())?, &mut out)
}

fn arange(cx: &mut Context, start: Scalar, end: Scalar, step: Scalar, mut out: TensorMut) -> Result<()> {
    fn count_up<T: Number>(cx: &Context, start: Scalar, step: Scalar, out: &mut TensorMut) -> Result<()> {
        let (start, step) = (T::of(start), T::of(step));
        write(cx, out, |out: &mut [T]| {
            (0..).zip(out).for_each(|(index, y)| *y = start.plus(step.times(T::from_i64(index))));
            Ok(())
        })
    }
    let steps = (end.to_f64() - start.to_f64()) / step.to_f64();
    ensure!(steps >= 0.0 && steps.is_finite(), "steps of {step} do not lead from {start} to {end}");
    let len = match [start, end, step] {
        [Scalar::Int(start), Scalar::Int(end), Scalar::Int(step)] => {
            usize::try_from(end.abs_diff(start).div_ceil(step.unsigned_abs())).unwrap_or(usize::MAX)
        }
        _ => steps.ceil() as usize,
    };
    out.resize(&[len])?;
    dispatch!(out.dtype(), f64 | i64, count_up(cx, start, step, &mut out))
}
