//! Sums, products, powers and extremes of two operands.

use super::prelude::*;

kernels! {
    "aten::add.out" => binary!(add(Tensor, Tensor, alpha: Scalar), tiny if matches!(alpha, ONE) => f32::plus),
    "aten::add.Scalar_out" => binary!(add(Tensor, Scalar, alpha: Scalar)),
    "aten::atan2.out" => binary!(atan2(Tensor, Tensor)),
    "aten::complex.out" => binary!(complex(Tensor, Tensor)),
    "aten::copysign.out" => binary!(copy_sign(Tensor, Tensor)),
    "aten::copysign.Scalar_out" => binary!(copy_sign(Tensor, Scalar)),
    "aten::fmax.out" => binary!(larger_number(Tensor, Tensor)),
    "aten::fmin.out" => binary!(smaller_number(Tensor, Tensor)),
    "aten::hypot.out" => binary!(hypot(Tensor, Tensor)),
    "aten::maximum.out" => binary!(maximum(Tensor, Tensor)),
    "aten::minimum.out" => binary!(minimum(Tensor, Tensor)),
    "aten::mul.out" => binary!(mul(Tensor, Tensor), tiny => f32::times),
    "aten::mul.Scalar_out" => binary!(mul(Tensor, Scalar)),
    "aten::polar.out" => binary!(polar(Tensor, Tensor)),
    "aten::pow.Scalar_out" => binary!(pow(Scalar, Tensor)),
    "aten::pow.Tensor_Scalar_out" => pow_scalar,
    "aten::pow.Tensor_Tensor_out" => binary!(pow(Tensor, Tensor)),
    "aten::rsub.Scalar_out" => binary!(rsub(Tensor, Scalar, alpha: Scalar)),
    "aten::sub.out" => binary!(sub(Tensor, Tensor, alpha: Scalar), tiny if matches!(alpha, ONE) => |a, b| a - b),
    "aten::sub.Scalar_out" => binary!(sub(Tensor, Scalar, alpha: Scalar)),
}

const ONE: Scalar = Scalar::Int(1);

fn add(cx: &Context, a: Operand, b: Operand, alpha: Scalar, out: &mut TensorMut) -> Result<()> {
    if alpha.to_f64() != 1.0 {
        fn scaled<T: Number>(
            cx: &Context,
            operands: &[Operand; 2],
            alpha: Scalar,
            out: &mut TensorMut,
        ) -> Result<()> {
            let alpha = T::of(alpha);
            apply(cx, operands, out.dtype(), out, move |[a, b]: [T; 2]| a.plus(b.times(alpha)))
        }
        return dispatch!(out.dtype(), f32 | f64 | i64 | Complex, scaled(cx, &[a, b], alpha, out));
    }
    if simd_binary(cx, Binary::Add, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 | i64 | Complex => a.plus(b))
}

fn sub(cx: &Context, a: Operand, b: Operand, alpha: Scalar, out: &mut TensorMut) -> Result<()> {
    match alpha {
        _ if alpha.to_f64() == 1.0 => {}
        Scalar::Double(alpha) => return add(cx, a, b, Scalar::Double(-alpha), out),
        whole => return add(cx, a, b, Scalar::Int(whole.to_i64().wrapping_neg()), out),
    }
    if simd_binary(cx, Binary::Sub, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 | Complex => a - b, i64 => a.wrapping_sub(b))
}

fn rsub(cx: &Context, a: Operand, b: Operand, alpha: Scalar, out: &mut TensorMut) -> Result<()> {
    sub(cx, b, a, alpha, out)
}

/// The dtype of a product or quotient. PyTorch does not round a lone factor or divisor to half precision.
pub(super) fn scaling_dtype(b: Operand, out: &TensorMut) -> DType {
    if lane_of(out.dtype()) == DType::F32 && b.is_single() { DType::F32 } else { out.dtype() }
}

fn mul(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if simd_binary(cx, Binary::Mul, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as scaling_dtype(b, out) => out; f32 | f64 | i64 | Complex | Flag => a.times(b))
}

pub(super) fn maximum(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if simd_binary(cx, Binary::Max, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 | i64 | u64 => a.larger(b))
}

pub(super) fn minimum(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if simd_binary(cx, Binary::Min, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 | i64 | u64 => a.smaller(b))
}

/// Unlike in `maximum`, a number beats NaN.
fn larger_number(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if !out.dtype().is_float() {
        return maximum(cx, a, b, out);
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => a.max(b))
}

fn smaller_number(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if !out.dtype().is_float() {
        return minimum(cx, a, b, out);
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => a.min(b))
}

fn copy_sign(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => a.copysign(b))
}

fn hypot(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out;
        // No square overflows in f64. An infinite side wins even over a NaN.
        f32 => if a.is_infinite() | b.is_infinite() { f64::INFINITY } else { (a.as_f64().powi(2) + b.as_f64().powi(2)).sqrt() },
        f64 => a.hypot(b))
}

fn atan2(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => a.atan2(b))
}

fn complex(cx: &Context, re: Operand, im: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [re, im] as DType::F64 => out; f64 => Complex::new(re, im))
}

fn polar(cx: &Context, length: Operand, angle: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [length, angle] as DType::F64 => out; f64 => Complex::from_polar(length, angle))
}

fn pow(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    map!(cx, [a, b] as out.dtype() => out;
        f32 | f64 => a.powf(b),
        i64 => integer_power(a, b),
        u64 => wrapping_power(a as i64, b),
        Complex => if b == Complex::ZERO { Complex::ONE } else { a.powc(b) })
}

fn pow_scalar(cx: &mut Context, x: Tensor, exponent: Scalar, mut out: TensorMut) -> Result<()> {
    let (base, power, dtype) = (Operand::from(&x), exponent.to_f64(), out.dtype());
    if Kind::of(dtype) <= Kind::Integer {
        ensure!(power >= 0.0, "integers cannot be raised to the negative power {exponent}");
        return map!(cx, [base] as dtype => &mut out; i64 => integer_power(base, exponent.to_i64()));
    }
    let single = lane_of(dtype) == DType::F32;
    match power {
        2.0 => mul(cx, base, base, &mut out),
        3.0 => map!(cx, [base] as dtype => &mut out; f32 | f64 | Complex => base * base * base),
        0.5 if single => simd_unary(cx, Unary::Sqrt, &x, &mut out),
        -0.5 if single => simd_unary(cx, Unary::Rsqrt, &x, &mut out),
        -1.0 if single => simd_unary(cx, Unary::Reciprocal, &x, &mut out),
        0.5 => map!(cx, [base] as dtype => &mut out; f64 | Complex => base.sqrt()),
        -0.5 => map!(cx, [base] as dtype => &mut out; f64 | Complex => 1.0 / base.sqrt()),
        _ => pow(cx, base, Operand::Scalar(exponent), &mut out),
    }
}

/// A negative power is truncated, which leaves only those of 1 and -1.
fn integer_power(base: i64, exponent: i64) -> i64 {
    if exponent < 0 {
        return match base {
            -1 if exponent & 1 == 1 => -1,
            1 | -1 => 1,
            _ => 0,
        };
    }
    wrapping_power(base, exponent as u64)
}

fn wrapping_power(mut base: i64, mut exponent: u64) -> i64 {
    let mut power = 1i64;
    while exponent > 0 {
        power = power.wrapping_mul(if exponent & 1 == 1 { base } else { 1 });
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    power
}
