//! Element-wise operators on f32.

use super::Claim;
use crate::graph::{Binary, Op, Unary, ValueId};

pub(super) fn claim(c: &mut Claim) -> Option<ValueId> {
    let (call, x) = (c.call, c.tensor(0)?);
    if let Some(function) = unary(c) {
        return c.add(Op::Unary(function), &[x]);
    }
    // Where there is an `alpha`, it follows the operands.
    let (function, has_alpha) = match call.name() {
        "add.out" | "add.Scalar_out" => (Binary::Add, true),
        "sub.out" | "sub.Scalar_out" | "rsub.Scalar_out" => (Binary::Sub, true),
        "mul.out" | "mul.Scalar_out" => (Binary::Mul, false),
        "div.out" | "div.Scalar_out" => (Binary::Div, false),
        "minimum.out" => (Binary::Min, false),
        "maximum.out" => (Binary::Max, false),
        _ => return None,
    };
    if has_alpha && call.number(2)? != 1.0 {
        return None;
    }
    let y = c.tensor(1).or_else(|| c.graph.scalar(call.number(1)? as f32).ok())?;
    c.add(Op::Binary(function, None), &if call.name() == "rsub.Scalar_out" { [y, x] } else { [x, y] })
}

fn unary(c: &Claim) -> Option<Unary> {
    let call = c.call;
    let number =
        |position| call.number(position).map(|number| number as f32).filter(|number| !number.is_nan());
    Some(match call.name() {
        "relu.out" => Unary::RELU,
        "hardtanh.out" => Unary::Clamp { min: number(1)?, max: number(2)? },
        "clamp.out" => {
            let bound = |position| c.optional(position, |_, position| number(position));
            let (min, max) = Some((bound(1)?, bound(2)?)).filter(|bounds| *bounds != (None, None))?;
            Unary::Clamp { min: min.unwrap_or(f32::NEG_INFINITY), max: max.unwrap_or(f32::INFINITY) }
        }
        "leaky_relu.out" => Unary::LeakyRelu { slope: number(1)? },
        "elu.out" if number(2)? == 1.0 && number(3)? == 1.0 => Unary::Elu { alpha: number(1)? },
        "gelu.out" if call.text(1)? == "none" => Unary::Gelu,
        "gelu.out" if call.text(1)? == "tanh" => Unary::GeluTanh,
        "pow.Tensor_Scalar_out" if call.number(1)? == 2.0 => Unary::Square,
        "abs.out" => Unary::Abs,
        "neg.out" => Unary::Neg,
        "sqrt.out" => Unary::Sqrt,
        "rsqrt.out" => Unary::Rsqrt,
        "reciprocal.out" => Unary::Reciprocal,
        "floor.out" => Unary::Floor,
        "ceil.out" => Unary::Ceil,
        "exp.out" => Unary::Exp,
        "log.out" => Unary::Log,
        "sigmoid.out" => Unary::Sigmoid,
        "tanh.out" => Unary::Tanh,
        "erf.out" => Unary::Erf,
        "silu.out" => Unary::Silu,
        "hardswish.out" => Unary::HardSwish,
        "hardsigmoid.out" => Unary::HardSigmoid,
        _ => return None,
    })
}
