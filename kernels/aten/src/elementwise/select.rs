//! Operators that choose between operands: by a mask, or by bounds.

use super::arithmetic::{maximum, minimum};
use super::prelude::*;

kernels! {
    "aten::clamp.out" => clamp,
    "aten::clamp.Tensor_out" => clamp_tensor,
    "aten::hardtanh.out" => hardtanh,
    "aten::masked_fill.Scalar_out" => masked_fill,
    "aten::where.self_out" => where_self,
}

fn where_self(cx: &mut Context, mask: Tensor, a: Tensor, b: Tensor, mut out: TensorMut) -> Result<()> {
    choose(cx, &mask, Operand::from(&a), Operand::from(&b), &mut out)
}

fn masked_fill(cx: &mut Context, x: Tensor, mask: Tensor, value: Scalar, mut out: TensorMut) -> Result<()> {
    choose(cx, &mask, Operand::Scalar(truncated(value, out.dtype())), Operand::from(&x), &mut out)
}

fn choose(cx: &Context, mask: &Tensor, a: Operand, b: Operand, out: &mut TensorMut) -> Result<()> {
    ensure!(matches!(mask.dtype(), DType::Bool | DType::U8), "the mask is {}, not bool", mask.dtype());
    let mask = Operand::from(mask);
    map!(cx, [mask, a, b] as out.dtype() => out;
        f32 | f64 | i64 | Complex | Flag => if mask == Number::ZERO { b } else { a })
}

/// For operators whose scalars take the tensor's dtype instead of promoting it.
fn truncated(value: Scalar, dtype: DType) -> Scalar {
    if Kind::of(dtype) == Kind::Integer { Scalar::Int(value.to_i64()) } else { value }
}

fn hardtanh(cx: &mut Context, x: Tensor, min: Scalar, max: Scalar, out: TensorMut) -> Result<()> {
    clamp(cx, x, Some(truncated(min, x.dtype())), Some(truncated(max, x.dtype())), out)
}

fn clamp(
    cx: &mut Context,
    x: Tensor,
    min: Option<Scalar>,
    max: Option<Scalar>,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(min.is_some() || max.is_some(), "at least one of min and max must be given");
    let (min, max) =
        (min.unwrap_or(Scalar::Double(f64::NEG_INFINITY)), max.unwrap_or(Scalar::Double(f64::INFINITY)));
    if lane_of(out.dtype()) == DType::F32 && !min.to_f64().is_nan() && !max.to_f64().is_nan() {
        return simd_unary(cx, Unary::Clamp { min: f32::of(min), max: f32::of(max) }, &x, &mut out);
    }
    let x = Operand::from(&x);
    map!(cx, [x] as out.dtype() => &mut out; f64 | i64 | u64 => x.larger(Number::of(min)).smaller(Number::of(max)))
}

fn clamp_tensor(
    cx: &mut Context,
    x: Tensor,
    min: Option<Tensor>,
    max: Option<Tensor>,
    mut out: TensorMut,
) -> Result<()> {
    let x = Operand::from(&x);
    match (min.as_ref().map(Operand::from), max.as_ref().map(Operand::from)) {
        (Some(min), Some(max)) => {
            map!(cx, [x, min, max] as out.dtype() => &mut out; f32 | f64 | i64 | u64 => x.larger(min).smaller(max))
        }
        (Some(min), None) => maximum(cx, x, min, &mut out),
        (None, Some(max)) => minimum(cx, x, max, &mut out),
        (None, None) => bail!("at least one of min and max must be given"),
    }
}
