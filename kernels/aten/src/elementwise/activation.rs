//! Activation functions.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use super::prelude::*;

kernels! {
    "aten::elu.out" => elu,
    "aten::gelu.out" => gelu,
    "aten::glu.out" => glu,
    #[blind_to_zero_signs]
    "aten::hardsigmoid.out" => unary!(Unary::HardSigmoid, |x| f64 => (x + 3.0).clamp(0.0, 6.0) / 6.0),
    "aten::hardswish.out" => unary!(Unary::HardSwish, |x| f64 => x * (x + 3.0).clamp(0.0, 6.0) / 6.0),
    "aten::leaky_relu.out" => leaky_relu,
    "aten::relu.out" => relu,
    "aten::silu.out" => unary!(Unary::Silu, |x| f64 => x / (1.0 + (-x).exp())),
}

fn elu(
    cx: &mut Context,
    x: Tensor,
    alpha: f64,
    scale: f64,
    input_scale: f64,
    mut out: TensorMut,
) -> Result<()> {
    if lane_of(out.dtype()) == DType::F32 && scale == 1.0 && input_scale == 1.0 {
        return simd_unary(cx, Unary::Elu { alpha: alpha as f32 }, &x, &mut out);
    }
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out;
        f64 => scale * if x < 0.0 { alpha * (x * input_scale).exp_m1() } else { x })
}

fn gelu(cx: &mut Context, x: Tensor, approximate: &str, mut out: TensorMut) -> Result<()> {
    let exact = approximate == "none";
    ensure!(
        exact || approximate == "tanh",
        "the approximation is \"{approximate}\", not \"none\" or \"tanh\""
    );
    if lane_of(out.dtype()) == DType::F32 {
        return simd_unary(cx, if exact { Unary::Gelu } else { Unary::GeluTanh }, &x, &mut out);
    }
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f64 => {
        let cubic = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
        0.5 * x * (1.0 + if exact { libm::erf(x * FRAC_1_SQRT_2) } else { cubic.tanh() })
    })
}

fn relu(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    if tiny(&x, &x, &mut out, |x, _| x.larger(0.0)) {
        return Ok(());
    }
    if lane_of(out.dtype()) == DType::F32 {
        return simd_unary(cx, Unary::RELU, &x, &mut out);
    }
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f64 | i64 | u64 => x.larger(Number::ZERO))
}

fn leaky_relu(cx: &mut Context, x: Tensor, slope: f64, mut out: TensorMut) -> Result<()> {
    if lane_of(out.dtype()) == DType::F32 {
        return simd_unary(cx, Unary::LeakyRelu { slope: slope as f32 }, &x, &mut out);
    }
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f64 => if x < 0.0 { x * slope } else { x })
}

fn glu(cx: &mut Context, x: Tensor, dim: i64, mut out: TensorMut) -> Result<()> {
    fn gate<T: Number + Float>(cx: &Context, halves: [View; 2], out: &mut TensorMut) -> Result<()> {
        let (values, gates) = (halves[0].read::<T>(cx)?, halves[1].read::<T>(cx)?);
        write(cx, out, |out: &mut [T]| {
            if T::DTYPE == DType::F32 {
                let (gates, out) = (bytemuck::cast_slice(&gates), bytemuck::cast_slice_mut(out));
                compute::unary(Isa::current(), Unary::Sigmoid, gates, out, cx.threads());
            } else {
                out.iter_mut().zip(gates.iter()).for_each(|(y, &x)| *y = (T::ONE + (-x).exp()).recip());
            }
            out.iter_mut().zip(values.iter()).for_each(|(y, &x)| *y = *y * x);
            Ok(())
        })
    }
    let axis = axis_of(dim, x.rank())?;
    let half = x.shape().size(axis) / 2;
    ensure!(x.shape().size(axis) == 2 * half, "axis {axis} of shape {:?} cannot be halved", x.shape());
    out.resize(&x.shape().with(axis, half)?)?;
    let halves = [0, half].map(|start| view(&x).slice(axis, start, half, 1));
    dispatch!(out.dtype(), f32 | f64, gate(cx, halves, &mut out))
}
