//! Operators that work element by element, and their counterparts on scalars.

use std::f64::consts::{LN_2, LN_10};

use pteron::{DType, Result, bail, ensure};
use pteron_builder::Spec;

use super::{Call, Results, Table, Wire, one};
use crate::model::Value;
use crate::onnx::graph::attributes;
use crate::onnx::math::wide;

/// A rule for an operator that ONNX has under this name.
macro_rules! direct {
    ($op:literal) => {
        |c| one(c.input(0)?.unary($op))
    };
}

pub const RULES: Table = &[
    ("abs.out", direct!("Abs")),
    ("acos.out", direct!("Acos")),
    ("acosh.out", direct!("Acosh")),
    ("asin.out", direct!("Asin")),
    ("asinh.out", direct!("Asinh")),
    ("atan.out", direct!("Atan")),
    ("atanh.out", direct!("Atanh")),
    ("cos.out", direct!("Cos")),
    ("cosh.out", direct!("Cosh")),
    ("erf.out", direct!("Erf")),
    ("exp.out", direct!("Exp")),
    ("log.out", direct!("Log")),
    ("neg.out executorch_prim::neg.Scalar", direct!("Neg")),
    ("reciprocal.out", direct!("Reciprocal")),
    ("sigmoid.out", direct!("Sigmoid")),
    ("sign.out", direct!("Sign")),
    ("sin.out", direct!("Sin")),
    ("sinh.out", direct!("Sinh")),
    ("sqrt.out", direct!("Sqrt")),
    ("tan.out", direct!("Tan")),
    ("tanh.out", direct!("Tanh")),
    ("rsqrt.out", |c| one(c.input(0)?.unary("Sqrt").unary("Reciprocal"))),
    ("log2.out", |c| one(c.input(0)?.unary("Log") / LN_2)),
    ("log10.out", |c| one(c.input(0)?.unary("Log") / LN_10)),
    // In f64, so that adding or taking away 1 keeps a small number's digits.
    ("log1p.out", |c| one((c.input_as(0, DType::F64)? + 1.0).unary("Log"))),
    ("expm1.out", |c| one(c.input_as(0, DType::F64)?.unary("Exp") - 1.0)),
    ("floor.out", |c| rounded(c, |x| x.unary("Floor"))),
    ("ceil.out executorch_prim::ceil.Scalar", |c| rounded(c, |x| x.unary("Ceil"))),
    ("trunc.out", |c| rounded(c, |x| x.trunc())),
    ("round.out executorch_prim::round.Scalar", |c| rounded(c, |x| x.round())),
    (
        "executorch_prim::trunc.Scalar executorch_prim::sym_int.Scalar executorch_prim::sym_float.Scalar",
        |c| one(c.input(0)?),
    ),
    ("relu.out", relu),
    ("hardtanh.out clamp.out clamp.Tensor_out", clamp_between),
    ("leaky_relu.out", |c| one(c.input(0)?.op("LeakyRelu", &[], attributes![alpha = c.float(1)?]))),
    ("elu.out", elu),
    ("gelu.out", |c| one(if c.text(1) == "tanh" { c.input(0)?.gelu_tanh() } else { c.input(0)?.gelu() })),
    ("add.out add.Scalar_out", |c| one(c.input(0)? + scaled(c)?)),
    ("sub.out sub.Scalar_out", |c| one(c.input(0)? - scaled(c)?)),
    ("executorch_prim::add.Scalar", |c| one(c.input(0)? + c.input(1)?)),
    ("executorch_prim::sub.Scalar", |c| one(c.input(0)? - c.input(1)?)),
    ("mul.out mul.Scalar_out executorch_prim::mul.Scalar", |c| one(c.input(0)? * c.input(1)?)),
    ("div.out div.Scalar_out executorch_prim::truediv.Scalar", |c| one(c.input(0)? / c.input(1)?)),
    ("div.out_mode div.Scalar_mode_out", divide),
    ("floor_divide.out executorch_prim::floordiv.Scalar", |c| one(c.input(0)?.floor_divide(c.input(1)?))),
    ("fmod.Tensor_out fmod.Scalar_out", |c| one(c.input(0)?.fmod(c.input(1)?))),
    ("remainder.Tensor_out remainder.Scalar_out executorch_prim::mod.Scalar", |c| {
        one(c.input(0)?.remainder(c.input(1)?))
    }),
    ("pow.Tensor_Scalar_out pow.Tensor_Tensor_out pow.Scalar_out", power),
    ("maximum.out executorch_prim::sym_max.Scalar", |c| one(c.input(0)?.maximum(c.input(1)?))),
    ("minimum.out executorch_prim::sym_min.Scalar", |c| one(c.input(0)?.minimum(c.input(1)?))),
    (
        "where.self_out executorch_prim::sym_ite.Scalar",
        |c| one(truth(c, 0)?.choose(c.input(1)?, c.input(2)?)),
    ),
    ("masked_fill.Scalar_out", |c| one(truth(c, 1)?.choose(c.input(2)?, c.input(0)?))),
    ("eq.Tensor_out eq.Scalar_out executorch_prim::eq.Scalar", |c| compare(c, |a, b| a.equals(b))),
    ("ne.Tensor_out ne.Scalar_out", |c| compare(c, |a, b| !a.equals(b))),
    ("lt.Tensor_out lt.Scalar_out executorch_prim::lt.Scalar", |c| compare(c, |a, b| a.less(b))),
    ("gt.Tensor_out gt.Scalar_out executorch_prim::gt.Scalar", |c| compare(c, |a, b| b.less(a))),
    ("le.Tensor_out le.Scalar_out executorch_prim::le.Scalar", |c| compare(c, |a, b| a.at_most(b))),
    ("ge.Tensor_out ge.Scalar_out executorch_prim::ge.Scalar", |c| compare(c, |a, b| b.at_most(a))),
    ("isnan.out", |c| classify(c, "IsNaN")),
    ("isinf.out", |c| classify(c, "IsInf")),
    ("logical_not.out executorch_prim::sym_not.Scalar", |c| one(!truth(c, 0)?)),
    ("logical_and.out", |c| one(truth(c, 0)? & truth(c, 1)?)),
    ("logical_or.out", |c| one(truth(c, 0)? | truth(c, 1)?)),
    ("logical_xor.out", |c| one(truth(c, 0)?.binary("Xor", truth(c, 1)?))),
    ("bitwise_not.out", |c| one(!bit(c, 0)?)),
    ("bitwise_and.Tensor_out bitwise_and.Scalar_out", |c| one(bit(c, 0)? & bit(c, 1)?)),
    ("bitwise_or.Tensor_out bitwise_or.Scalar_out", |c| one(bit(c, 0)? | bit(c, 1)?)),
    ("bitwise_xor.Tensor_out bitwise_xor.Scalar_out", |c| one(bit(c, 0)?.binary("Xor", bit(c, 1)?))),
];

fn rounded<'g>(c: &Call<'g>, round: fn(Wire) -> Wire) -> Results<'g> {
    let x = c.computed(0).map_or_else(|| c.input_as(0, DType::F64), |x| Ok(x.widen()))?;
    one(if x.dtype.is_float() { round(x) } else { x })
}

fn relu<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.input(0)?;
    one(if x.dtype == DType::F32 { x.unary("Relu") } else { x.maximum(x.like(0.0)) })
}

fn clamp_between<'g>(c: &Call<'g>) -> Results<'g> {
    let bound = |index, absent: f64| if c.is_none(index) { Ok(absent) } else { c.float(index) };
    let mut x = c.input(0)?;
    if let (DType::F32, Ok(min), Ok(max)) = (x.dtype, bound(1, f64::NEG_INFINITY), bound(2, f64::INFINITY))
        && min <= max
    {
        return one(x.clip(min, max));
    }
    if !c.is_none(1) {
        x = x.maximum(c.input(1)?);
    }
    one(if c.is_none(2) { x } else { x.minimum(c.input(2)?) })
}

fn elu<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, alpha, scale, input_scale) = (c.input(0)?, c.float(1)?, c.float(2)?, c.float(3)?);
    if (scale, input_scale) == (1.0, 1.0) {
        return one(x.op("Elu", &[], attributes![alpha = alpha]));
    }
    one(x.is_negative().choose(((x * input_scale).unary("Exp") - 1.0) * alpha, x) * scale)
}

/// The second operand, times `alpha`.
fn scaled<'g>(c: &Call<'g>) -> Result<Wire<'g>> {
    Ok(if c.float(2).is_ok_and(|alpha| alpha == 1.0) { c.input(1)? } else { c.input(1)? * c.input(2)? })
}

fn divide<'g>(c: &Call<'g>) -> Results<'g> {
    let (a, b) = (c.input(0)?, c.input(1)?);
    one(match c.text(2) {
        "floor" => a.floor_divide(b),
        "trunc" if a.dtype.is_float() => (a / b).trunc(),
        _ => a / b,
    })
}

fn power<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.input(0)?;
    one(match c.float(1) {
        Ok(2.0) => x * x,
        Ok(3.0) => x * x * x,
        Ok(0.5) => x.unary("Sqrt"),
        _ if x.dtype.is_float() => x.binary("Pow", c.input(1)?),
        _ => bail!("`Pow` takes no integers"),
    })
}

fn compare<'g>(c: &Call<'g>, test: fn(Wire<'g>, Wire<'g>) -> Wire<'g>) -> Results<'g> {
    let spec = |index| match (c.optional(index), c.computed(index), c.value(index)) {
        (Some(tensor), ..) => Spec::new(tensor.dtype, &tensor.info.shape),
        (None, Some(scalar), _) => Spec::new(scalar.dtype, []),
        (None, None, Value::Double(_)) => Spec::new(DType::F64, []),
        _ => Spec::new(DType::I64, []),
    };
    let (left, right) = (spec(0), spec(1));
    // A number does not widen a tensor of its own kind, and a float makes an integer tensor f32.
    let dtype = match c.optional(0).is_some() && c.optional(1).is_none() {
        true if left.dtype.is_float() => left.dtype,
        true if right.dtype.is_float() => DType::F32,
        _ => left.promote(&right),
    };
    let [a, b] = [0, 1].map(|index| c.input_as(index, dtype).map(|operand| operand.cast(wide(dtype))));
    one(test(a?, b?))
}

fn classify<'g>(c: &Call<'g>, op: &str) -> Results<'g> {
    let x = c.tensor(0)?;
    one(x.cast(if x.dtype == DType::F64 { DType::F64 } else { DType::F32 }).test(op, &[]))
}

fn truth<'g>(c: &Call<'g>, index: usize) -> Result<Wire<'g>> {
    c.input_as(index, DType::Bool)
}

fn bit<'g>(c: &Call<'g>, index: usize) -> Result<Wire<'g>> {
    ensure!(c.out.dtype == DType::Bool, "opset 10 has no bitwise operators on integers");
    truth(c, index)
}
