//! Mathematical functions of one tensor. The program's out tensor says which dtype integers are promoted to.

use super::prelude::*;

kernels! {
    #[blind_to_zero_signs] "aten::abs.out" => abs,
    "aten::acos.out" => unary!(|x| f64 | Complex => x.acos()),
    "aten::acosh.out" => unary!(|x| f64 => libm::acosh(x), Complex => x.acosh()),
    "aten::angle.out" => angle,
    "aten::asin.out" => unary!(|x| f64 | Complex => x.asin()),
    "aten::asinh.out" => unary!(|x| f64 => libm::asinh(x), Complex => x.asinh()),
    "aten::atan.out" => unary!(|x| f64 | Complex => x.atan()),
    "aten::atanh.out" => unary!(|x| f64 => libm::atanh(x), Complex => x.atanh()),
    "aten::ceil.out" => unary!(Unary::Ceil, |x| f64 => x.ceil(), i64 => x),
    "aten::_conj_copy.out" => conjugate,
    "aten::_conj_physical.out" => conjugate,
    "aten::conj_physical.out" => conjugate,
    "aten::cos.out" => unary!(Unary::Cos, |x| f64 | Complex => x.cos()),
    "aten::cosh.out" => unary!(|x| f64 | Complex => x.cosh()),
    "aten::erf.out" => unary!(Unary::Erf, |x| f64 => libm::erf(x)),
    "aten::erfc.out" => unary!(|x| f32 => libm::erfcf(x), f64 => libm::erfc(x)),
    "aten::exp.out" => unary!(Unary::Exp, |x| f64 | Complex => x.exp()),
    "aten::exp2.out" => unary!(|x| f32 | f64 => x.exp2(), Complex => (x * core::f64::consts::LN_2).exp()),
    "aten::expm1.out" => unary!(|x| f64 => x.exp_m1(), Complex => x.exp() - 1.0),
    "aten::floor.out" => unary!(Unary::Floor, |x| f64 => x.floor(), i64 => x),
    "aten::log.out" => unary!(Unary::Log, |x| f64 | Complex => x.ln()),
    "aten::log10.out" => unary!(|x| f32 | f64 | Complex => x.log10()),
    "aten::log1p.out" => unary!(|x| f32 | f64 => x.ln_1p(), Complex => (x + 1.0).ln()),
    "aten::log2.out" => unary!(|x| f32 | f64 | Complex => x.log2()),
    "aten::logit.out" => logit,
    "aten::nan_to_num.out" => nan_to_num,
    "aten::neg.out" => negate,
    "aten::_neg_view_copy.out" => negate,
    "aten::reciprocal.out" => unary!(Unary::Reciprocal, |x| f64 => 1.0 / x, Complex => x.finv()),
    "aten::round.out" => unary!(|x| f32 => libm::rintf(x), f64 => libm::rint(x), i64 => x),
    "aten::rsqrt.out" => unary!(Unary::Rsqrt, |x| f64 => 1.0 / x.sqrt(), Complex => x.sqrt().finv()),
    "aten::sigmoid.out" => unary!(Unary::Sigmoid, |x| f64 | Complex => 1.0 / (1.0 + (-x).exp())),
    #[blind_to_zero_signs]
    "aten::sign.out" => unary!(|x| f32 | f64 => f32::from(i8::from(x > 0.0) - i8::from(x < 0.0)), i64 => x.signum(), u64 => x.min(1)),
    "aten::signbit.out" => sign_bit,
    "aten::sin.out" => unary!(Unary::Sin, |x| f64 | Complex => x.sin()),
    "aten::sinh.out" => unary!(|x| f64 | Complex => x.sinh()),
    "aten::sqrt.out" => unary!(Unary::Sqrt, |x| f64 | Complex => x.sqrt()),
    "aten::tan.out" => unary!(|x| f64 | Complex => x.tan()),
    "aten::tanh.out" => unary!(Unary::Tanh, |x| f64 | Complex => x.tanh()),
    "aten::trunc.out" => unary!(|x| f32 | f64 => x.trunc(), i64 => x),
}

fn abs(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    if (x.dtype(), out.dtype()) == (DType::Complex64, DType::F32) && x.dim_order() == out.dim_order() {
        out.resize(x.shape())?;
        compute::magnitudes(Isa::current(), cast(x.bytes()), cast_mut(out.bytes_mut()), cx.threads());
        return Ok(());
    }
    let x = Operand::from(&x);
    map!(cx, [x] as x.dtype() => &mut out; f32 | f64 => x.abs(), i64 => x.wrapping_abs(), u64 => x, Complex => x.norm())
}

fn angle(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    // A real negative zero has the angle 0, and a complex one π.
    map!(cx, [x] as if x.dtype().is_complex() { x.dtype() } else { DType::F64 } => &mut out;
        f64 => if x.is_nan() { x } else if x < 0.0 { core::f64::consts::PI } else { 0.0 },
        Complex => x.arg())
}

fn sign_bit(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    map!(cx, [x] as DType::F64 => &mut out; f64 => Flag::from(x.is_sign_negative()))
}

fn conjugate(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f32 | f64 | i64 => x, Complex => x.conj())
}

fn negate(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f32 | f64 | Complex => -x, i64 => x.wrapping_neg())
}

fn logit(cx: &mut Context, x: Tensor, eps: Option<f64>, mut out: TensorMut) -> Result<()> {
    let (x, dtype) = (Operand::from(&x), out.dtype());
    let eps = eps.filter(|eps| *eps >= 0.0).map_or(f64::NEG_INFINITY, |eps| round_to(dtype, eps));
    let high = round_to(dtype, 1.0 - eps);
    map!(cx, [x] as dtype => &mut out; f64 => {
        let x = if x < eps { eps } else { x.smaller(high) };
        (x / (1.0 - x)).ln()
    })
}

fn nan_to_num(
    cx: &mut Context,
    x: Tensor,
    nan: Option<f64>,
    high: Option<f64>,
    low: Option<f64>,
    mut out: TensorMut,
) -> Result<()> {
    let largest = match out.dtype() {
        DType::F16 | DType::Complex32 => pteron_runtime::f16::MAX.into(),
        DType::BF16 => pteron_runtime::bf16::MAX.into(),
        DType::F32 | DType::Complex64 => f32::MAX.into(),
        _ => f64::MAX,
    };
    let finite = |x: f64| match x {
        f64::INFINITY => high.unwrap_or(largest),
        f64::NEG_INFINITY => low.unwrap_or(-largest),
        _ if x.is_nan() => nan.unwrap_or(0.0),
        _ => x,
    };
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f64 => finite(x), i64 => x, Complex => Complex::new(finite(x.re), finite(x.im)))
}
