//! Quotients and remainders.

use core::sync::atomic::{AtomicBool, Ordering};

use super::arithmetic::scaling_dtype;
use super::prelude::*;

kernels! {
    "aten::div.out" => binary!(div(Tensor, Tensor), tiny => |a, b| a / b),
    "aten::div.out_mode" => binary!(div_mode(Tensor, Tensor, mode: Option<&str>)),
    "aten::div.Scalar_mode_out" => binary!(div_mode(Tensor, Scalar, mode: Option<&str>)),
    "aten::div.Scalar_out" => binary!(div(Tensor, Scalar)),
    "aten::floor_divide.out" => binary!(floor_divide(Tensor, Tensor)),
    "aten::fmod.Scalar_out" => binary!(fmod(Tensor, Scalar)),
    "aten::fmod.Tensor_out" => binary!(fmod(Tensor, Tensor)),
    "aten::remainder.Scalar_out" => binary!(remainder(Tensor, Scalar)),
    "aten::remainder.Tensor_out" => binary!(remainder(Tensor, Tensor)),
}

fn div(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if simd_binary(cx, Binary::Div, a, b, out)? {
        return Ok(());
    }
    map!(cx, [a, b] as scaling_dtype(b, out) => out; f32 | f64 => a / b, Complex => complex_quotient(a, b))
}

/// Smith's method, which does not overflow on the way.
fn complex_quotient(a: Complex, b: Complex) -> Complex {
    if b.im == 0.0 {
        a / b.re
    } else if b.re.abs() >= b.im.abs() {
        let ratio = b.im / b.re;
        Complex::new(a.re + a.im * ratio, a.im - a.re * ratio) / (b.re + b.im * ratio)
    } else {
        let ratio = b.re / b.im;
        Complex::new(a.re * ratio + a.im, a.im * ratio - a.re) / (b.im + b.re * ratio)
    }
}

fn div_mode(cx: &Context, a: Operand, b: Operand, mode: Option<&str>, out: &mut TensorMut) -> Result<()> {
    match mode {
        None => div(cx, a, b, out),
        Some("floor") => floor_divide(cx, a, b, out),
        Some("trunc") if is_whole(out) => {
            divide_integers(cx, a, b, out, (i64::wrapping_div, u64::wrapping_div))
        }
        Some("trunc") => {
            let dtype = scaling_dtype(b, out);
            map!(cx, [a, b] as dtype => out; f32 | f64 => round_to(dtype, a / b).trunc())
        }
        Some(mode) => bail!("the rounding mode is \"{mode}\", not \"trunc\", \"floor\" or None"),
    }
}

fn floor_divide(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if is_whole(out) {
        let floored = |a: i64, b| a.wrapping_div(b) - i64::from(is_behind(a.wrapping_rem(b), b));
        return divide_integers(cx, a, b, out, (floored, u64::wrapping_div));
    }
    map!(cx, [a, b] as scaling_dtype(b, out) => out; f32 | f64 => floored_quotient(a, b))
}

/// As Python: consistent with the remainder, even where `a / b` rounds up to a whole number.
fn floored_quotient<T: Real + Float>(a: T, b: T) -> T {
    if b == T::ZERO {
        return a / b;
    }
    let rest = a % b;
    let quotient = (a - rest) / b - if is_behind(rest, b) { T::ONE } else { T::ZERO };
    if quotient == T::ZERO { T::ZERO.copysign(a / b) } else { quotient.round() }
}

/// Whether a truncated remainder differs in sign from the divisor.
#[inline]
fn is_behind<T: Real>(rest: T, divisor: T) -> bool {
    rest != T::ZERO && (rest < T::ZERO) != (divisor < T::ZERO)
}

#[inline]
fn floored_rest<T: Real>(rest: T, divisor: T) -> T {
    if is_behind(rest, divisor) { rest.plus(divisor) } else { rest }
}

fn fmod(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if is_whole(out) {
        return divide_integers(cx, a, b, out, (i64::wrapping_rem, u64::wrapping_rem));
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => a % b)
}

fn remainder(cx: &Context, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    if is_whole(out) {
        return divide_integers(
            cx,
            a,
            b,
            out,
            (|a, b| floored_rest(a.wrapping_rem(b), b), u64::wrapping_rem),
        );
    }
    map!(cx, [a, b] as out.dtype() => out; f32 | f64 => floored_rest(a % b, b))
}

fn is_whole(out: &TensorMut) -> bool {
    Kind::of(out.dtype()) <= Kind::Integer
}

type Division<T> = fn(T, T) -> T;

fn divide_integers(
    cx: &Context,
    a: Operand,
    b: Operand,
    out: &mut TensorMut,
    (signed, unsigned): (Division<i64>, Division<u64>),
) -> Result<()> {
    let (failed, is_unsigned) = (AtomicBool::new(false), out.dtype() == DType::U64);
    apply(cx, &[a, b], out.dtype(), out, |[a, b]: [i64; 2]| {
        if b == 0 {
            failed.store(true, Ordering::Relaxed);
            return 0;
        }
        if is_unsigned { unsigned(a as u64, b as u64) as i64 } else { signed(a, b) }
    })?;
    if !failed.into_inner() {
        return Ok(());
    }
    let Operand::Tensor(divisor) = b else { bail!("integer division by zero: the divisor is 0") };
    let index = read::<i64>(cx, divisor)?.iter().position(|&b| round_to(out.dtype(), b) == 0).unwrap_or(0);
    bail!("integer division by zero: element {index} of the divisor, of shape {:?}, is 0", divisor.shape())
}
