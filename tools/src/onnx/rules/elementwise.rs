//! Element-wise operators whose operands are promoted or computed, and their counterparts on scalars.

use pteron::{DType, Result, ensure};
use pteron_builder::Spec;
use pteron_graph::{Binary, Compare, Math, Unary};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::math::wide;

pub const RULES: Table = &[
    // Of integers, which become floats.
    ("cos.out", |c| unary(c, Unary::Cos)),
    ("erf.out", |c| unary(c, Unary::Erf)),
    ("exp.out", |c| unary(c, Unary::Exp)),
    ("log.out", |c| unary(c, Unary::Log)),
    ("reciprocal.out", |c| unary(c, Unary::Reciprocal)),
    ("rsqrt.out", |c| unary(c, Unary::Rsqrt)),
    ("sigmoid.out", |c| unary(c, Unary::Sigmoid)),
    ("sin.out", |c| unary(c, Unary::Sin)),
    ("sqrt.out", |c| unary(c, Unary::Sqrt)),
    ("tanh.out", |c| unary(c, Unary::Tanh)),
    ("acos.out", |c| math(c, Math::Acos)),
    ("acosh.out", |c| math(c, Math::Acosh)),
    ("asin.out", |c| math(c, Math::Asin)),
    ("asinh.out", |c| math(c, Math::Asinh)),
    ("atan.out", |c| math(c, Math::Atan)),
    ("atanh.out", |c| math(c, Math::Atanh)),
    ("cosh.out", |c| math(c, Math::Cosh)),
    ("expm1.out", |c| math(c, Math::Expm1)),
    ("log10.out", |c| math(c, Math::Log10)),
    ("log1p.out", |c| math(c, Math::Log1p)),
    ("log2.out", |c| math(c, Math::Log2)),
    ("sinh.out", |c| math(c, Math::Sinh)),
    ("tan.out", |c| math(c, Math::Tan)),
    // With settings that the graph cannot hold.
    ("hardtanh.out clamp.out clamp.Tensor_out", clamp_between),
    ("leaky_relu.out", |c| unary(c, Unary::LeakyRelu { slope: c.float(1)? as f32 })),
    ("elu.out", elu),
    // Of two operands.
    ("add.out add.Scalar_out", |c| one(c.input(0)? + scaled(c)?)),
    ("sub.out sub.Scalar_out", |c| one(c.input(0)? - scaled(c)?)),
    ("executorch_prim::add.Scalar", |c| binary(c, Binary::Add)),
    ("executorch_prim::sub.Scalar", |c| binary(c, Binary::Sub)),
    ("mul.out mul.Scalar_out executorch_prim::mul.Scalar", |c| binary(c, Binary::Mul)),
    ("div.out div.Scalar_out executorch_prim::truediv.Scalar", |c| binary(c, Binary::Div)),
    ("maximum.out executorch_prim::sym_max.Scalar", |c| binary(c, Binary::Max)),
    ("minimum.out executorch_prim::sym_min.Scalar", |c| binary(c, Binary::Min)),
    ("div.out_mode div.Scalar_mode_out", divide),
    ("floor_divide.out executorch_prim::floordiv.Scalar", |c| math(c, Math::FloorDiv)),
    ("fmod.Tensor_out fmod.Scalar_out", |c| math(c, Math::Fmod)),
    ("remainder.Tensor_out remainder.Scalar_out executorch_prim::mod.Scalar", |c| math(c, Math::Remainder)),
    ("atan2.out", |c| math(c, Math::Atan2)),
    ("pow.Tensor_Scalar_out pow.Tensor_Tensor_out pow.Scalar_out", |c| {
        one(c.input(0)?.power(c.input(1)?, c.float(1).ok())?)
    }),
    // Selection, comparisons and logic.
    (
        "where.self_out executorch_prim::sym_ite.Scalar",
        |c| one(truth(c, 0)?.choose(c.input(1)?, c.input(2)?)),
    ),
    ("masked_fill.Scalar_out", |c| one(truth(c, 1)?.choose(c.input(2)?, c.input(0)?))),
    ("eq.Tensor_out eq.Scalar_out executorch_prim::eq.Scalar", |c| compare(c, Compare::Eq)),
    ("ne.Tensor_out ne.Scalar_out", |c| compare(c, Compare::Ne)),
    ("lt.Tensor_out lt.Scalar_out executorch_prim::lt.Scalar", |c| compare(c, Compare::Lt)),
    ("gt.Tensor_out gt.Scalar_out executorch_prim::gt.Scalar", |c| compare(c, Compare::Gt)),
    ("le.Tensor_out le.Scalar_out executorch_prim::le.Scalar", |c| compare(c, Compare::Le)),
    ("ge.Tensor_out ge.Scalar_out executorch_prim::ge.Scalar", |c| compare(c, Compare::Ge)),
    ("isnan.out", |c| classify(c, "IsNaN")),
    ("isinf.out", |c| classify(c, "IsInf")),
    ("logical_not.out executorch_prim::sym_not.Scalar", |c| one(!truth(c, 0)?)),
    ("logical_and.out bitwise_and.Tensor_out bitwise_and.Scalar_out", |c| logic(c, Math::And)),
    ("logical_or.out bitwise_or.Tensor_out bitwise_or.Scalar_out", |c| logic(c, Math::Or)),
    ("logical_xor.out bitwise_xor.Tensor_out bitwise_xor.Scalar_out", |c| logic(c, Math::Xor)),
    // Of one scalar.
    ("executorch_prim::neg.Scalar", |c| unary(c, Unary::Neg)),
    ("executorch_prim::ceil.Scalar", |c| one(unrounded(c)?.apply(Unary::Ceil)?)),
    ("executorch_prim::round.Scalar", |c| one(unrounded(c)?.math(Math::Round, None)?)),
    (
        "executorch_prim::trunc.Scalar executorch_prim::sym_int.Scalar executorch_prim::sym_float.Scalar",
        |c| one(c.input(0)?),
    ),
];

/// The dtype of a tensor that can hold an operator's scalar result. A file does not say.
pub fn scalar_type(operator: &str, c: &Call) -> DType {
    let name = operator.trim_start_matches("executorch_prim::").trim_end_matches(".Scalar");
    let operands = Vec::from_iter((usize::from(name == "sym_ite")..3).filter_map(|index| c.type_of(index)));
    match name {
        "eq" | "lt" | "gt" | "le" | "ge" | "sym_not" => DType::Bool,
        "truediv" | "sym_float" => DType::F64,
        "sym_int" | "trunc" | "ceil" | "round" | "sym_size.int" | "sym_numel" => DType::I64,
        _ if operands.iter().any(|dtype| dtype.is_float()) => DType::F64,
        "sym_ite" | "_local_scalar_dense" if operands.iter().all(|dtype| *dtype == DType::Bool) => {
            DType::Bool
        }
        _ => DType::I64,
    }
}

fn unary<'g>(c: &Call<'g>, function: Unary) -> Results<'g> {
    one(c.input(0)?.apply(function)?)
}

fn binary<'g>(c: &Call<'g>, function: Binary) -> Results<'g> {
    one(c.input(0)?.combine(function, c.input(1)?))
}

fn math<'g>(c: &Call<'g>, function: Math) -> Results<'g> {
    one(c.input(0)?.math(function, (function.operand_count() == 2).then(|| c.input(1)).transpose()?)?)
}

fn logic<'g>(c: &Call<'g>, function: Math) -> Results<'g> {
    ensure!(c.out.dtype == DType::Bool, "opset 10 has no bitwise operators on integers");
    one(truth(c, 0)?.math(function, Some(truth(c, 1)?))?)
}

fn unrounded<'g>(c: &Call<'g>) -> Result<Wire<'g>> {
    c.input_as(0, wide(c.type_of(0).unwrap_or(DType::F64)))
}

fn clamp_between<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.input(0)?;
    let x = c.optional_input(1)?.map_or(x, |min| x.maximum(min));
    one(c.optional_input(2)?.map_or(x, |max| x.minimum(max)))
}

fn elu<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, alpha, scale, input_scale) = (c.input(0)?, c.float(1)?, c.float(2)?, c.float(3)?);
    one(x.is_negative().choose(((x * input_scale).unary("Exp") - 1.0) * alpha, x) * scale)
}

/// The second operand, times `alpha`.
fn scaled<'g>(c: &Call<'g>) -> Result<Wire<'g>> {
    Ok(if c.float(2).is_ok_and(|alpha| alpha == 1.0) { c.input(1)? } else { c.input(1)? * c.input(2)? })
}

fn divide<'g>(c: &Call<'g>) -> Results<'g> {
    match c.text(2) {
        "floor" => math(c, Math::FloorDiv),
        "trunc" => math(c, Math::TruncDiv),
        _ => binary(c, Binary::Div),
    }
}

fn compare<'g>(c: &Call<'g>, test: Compare) -> Results<'g> {
    let spec = |index| {
        let shape = c.optional(index).map_or(Vec::new(), |tensor| tensor.bounds());
        Spec::new(c.type_of(index).unwrap_or(DType::I64), shape)
    };
    let (left, right) = (spec(0), spec(1));
    // A number does not widen a tensor of its own kind, and a float makes an integer tensor f32.
    let dtype = match c.optional(0).is_some() && c.optional(1).is_none() {
        true if left.dtype.is_float() => left.dtype,
        true if right.dtype.is_float() => DType::F32,
        _ => left.promote(&right),
    };
    one(c.input_as(0, dtype)?.widen().compare(test, c.input_as(1, dtype)?.widen()))
}

fn classify<'g>(c: &Call<'g>, op: &str) -> Results<'g> {
    let x = c.tensor(0)?;
    one(x.cast(if x.dtype == DType::F64 { DType::F64 } else { DType::F32 }).test(op, &[]))
}

fn truth<'g>(c: &Call<'g>, index: usize) -> Result<Wire<'g>> {
    c.input_as(index, DType::Bool)
}
