//! The table from MIL's operations to translations, with those that work on elements or reduce them.
//!
//! A result is converted to the type that its operation declares, so no rule needs to.

use pteron_graph::{Binary, Compare, Dim, Math, Op, Reduction, Unary};
use pteron_runtime::{DType, Result, Scalar};

use super::node::Node;
use super::{constants, indexing, layers, movement, recurrent, resampling};
use crate::array::{Array, items, natural};

#[allow(clippy::large_enum_variant, reason = "no rule is stored")]
pub(super) enum Rule {
    /// A function of `x`.
    Unary(Unary),
    Math(Math),
    /// A function of `x` and `y`.
    Binary(Op),
    One(for<'b> fn(&Node<'b, '_>) -> Result<Array<'b>>),
    Several(for<'b> fn(&Node<'b, '_>) -> Result<Vec<Array<'b>>>),
    /// Its results need not have the declared types and shapes.
    Unchecked(for<'b> fn(&Node<'b, '_>) -> Result<Vec<Array<'b>>>),
}

impl Rule {
    pub fn apply<'b>(self, n: &Node<'b, '_>) -> Result<Vec<Array<'b>>> {
        Ok(vec![match self {
            Self::Unary(function) => n.x()?.unary(function),
            Self::Math(function) => n.x()?.math(function),
            Self::Binary(op) => binary(op, n.x()?, n.tensor("y")?),
            Self::One(translate) => translate(n),
            Self::Several(translate) | Self::Unchecked(translate) => return translate(n),
        }?])
    }
}

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{One, Several};
    let (binary, pairs) = (|f| Rule::Binary(Op::Binary(f, None)), |f| Rule::Binary(Op::Math(f)));
    let compare = |test| Rule::Binary(Op::Compare(test));
    Some(match name {
        "identity" => One(|n| n.x()),
        "cast" => One(|n| if n.frame.rounds { n.x()?.convert(n.declared()?.element()?.0) } else { n.x() }),
        "read_state" => One(|n| n.b.state(natural(n.item("input")?.int()?.known()?)?)),
        "write_state" => Several(|n| {
            n.b.set_state(natural(n.item("input")?.int()?.known()?)?, n.tensor("data")?).map(|()| Vec::new())
        }),

        "abs" => Rule::Unary(Unary::Abs),
        "ceil" => Rule::Unary(Unary::Ceil),
        "cos" => Rule::Unary(Unary::Cos),
        "erf" => Rule::Unary(Unary::Erf),
        "exp" => Rule::Unary(Unary::Exp),
        "floor" => Rule::Unary(Unary::Floor),
        "relu" => Rule::Unary(Unary::RELU),
        "relu6" => Rule::Unary(Unary::Clamp { min: 0.0, max: 6.0 }),
        "sigmoid" => Rule::Unary(Unary::Sigmoid),
        "silu" => Rule::Unary(Unary::Silu),
        "sin" => Rule::Unary(Unary::Sin),
        "sqrt" => Rule::Unary(Unary::Sqrt),
        "square" => Rule::Unary(Unary::Square),
        "tanh" => Rule::Unary(Unary::Tanh),
        "acos" => Rule::Math(Math::Acos),
        "asin" => Rule::Math(Math::Asin),
        "atan" => Rule::Math(Math::Atan),
        "atanh" => Rule::Math(Math::Atanh),
        "cosh" => Rule::Math(Math::Cosh),
        "round" => Rule::Math(Math::Round),
        "sign" => Rule::Math(Math::Sign),
        "sinh" => Rule::Math(Math::Sinh),
        "tan" => Rule::Math(Math::Tan),
        "exp2" => One(|n| n.x()?.float()?.like(2.0)?.with(Op::Math(Math::Pow), n.x()?)),
        "inverse" => One(|n| n.x()?.float()?.plus(n.float("epsilon", 1e-4)?)?.unary(Unary::Reciprocal)),
        "log" => One(|n| stabilised(n, 1e-45)?.unary(Unary::Log)),
        "rsqrt" => One(|n| stabilised(n, 1e-12)?.unary(Unary::Rsqrt)),
        "logical_not" => One(|n| n.x()?.not()),
        "clip" => One(|n| n.x()?.clip(n.optional("alpha")?, n.optional("beta")?)),
        "threshold" => One(|n| n.x()?.clip(n.optional("alpha")?, None)),

        "elu" => One(|n| n.x()?.unary(Unary::Elu { alpha: n.float("alpha", 1.0)? as f32 })),
        "leaky_relu" => One(leaky),
        "clamped_relu" => One(|n| leaky(n)?.clip(None, n.optional("beta")?)),
        "gelu" => One(|n| match n.text("mode", "EXACT")? {
            "EXACT" => n.x()?.unary(Unary::Gelu),
            "TANH_APPROXIMATION" => n.x()?.unary(Unary::GeluTanh),
            "SIGMOID_APPROXIMATION" => n.x()?.times(1.702)?.unary(Unary::Sigmoid)?.mul(n.x()?),
            _ => n.refuse("mode"),
        }),
        "linear_activation" => One(|n| n.x()?.times(n.float("alpha", 1.0)?)?.plus(n.float("beta", 0.0)?)),
        "prelu" => One(|n| {
            let x = n.x()?;
            x.is(Compare::Gt, 0.0)?.select(x, x.mul(layers::per_channel(n.tensor("alpha")?, x)?)?)
        }),
        "scaled_tanh" => {
            One(|n| n.x()?.times(n.float("beta", 1.0)?)?.unary(Unary::Tanh)?.times(n.float("alpha", 1.0)?))
        }
        "sigmoid_hard" => One(|n| match (n.float("alpha", 0.2)?, n.float("beta", 0.5)?) {
            // A sixth, in f16 or in f32.
            (alpha, 0.5) if (alpha - 1.0 / 6.0).abs() < 5e-5 => n.x()?.unary(Unary::HardSigmoid),
            (alpha, beta) => n.x()?.times(alpha)?.plus(beta)?.clamp(0.0, 1.0),
        }),
        "softplus" => One(|n| n.x()?.softplus()),
        "softplus_parametric" => One(|n| {
            let [alpha, beta] = ["alpha", "beta"].map(|name| layers::per_channel(n.tensor(name)?, n.x()?));
            n.x()?.mul(beta?)?.softplus()?.mul(alpha?)
        }),
        "softsign" => One(|n| n.x()?.div(n.x()?.unary(Unary::Abs)?.plus(1.0)?)),
        "thresholded_relu" => {
            One(|n| n.x()?.is(Compare::Ge, n.float("alpha", 1.0)?)?.select(n.x()?, n.x()?.like(0.0)?))
        }

        "add" => binary(Binary::Add),
        "sub" => binary(Binary::Sub),
        "mul" => binary(Binary::Mul),
        "real_div" => One(|n| {
            let is_whole = n.x()?.dtype() == DType::I64 && !n.declared()?.element()?.0.is_float();
            n.x()?.with(
                if is_whole { Op::Math(Math::TruncDiv) } else { Op::Binary(Binary::Div, None) },
                n.tensor("y")?,
            )
        }),
        "maximum" => binary(Binary::Max),
        "minimum" => binary(Binary::Min),
        "floor_div" => pairs(Math::FloorDiv),
        "mod" => pairs(Math::Remainder),
        "pow" => pairs(Math::Pow),
        "logical_and" => pairs(Math::And),
        "logical_or" => pairs(Math::Or),
        "logical_xor" => pairs(Math::Xor),
        "equal" => compare(Compare::Eq),
        "not_equal" => compare(Compare::Ne),
        "less" => compare(Compare::Lt),
        "less_equal" => compare(Compare::Le),
        "greater" => compare(Compare::Gt),
        "greater_equal" => compare(Compare::Ge),
        "select" => One(|n| n.tensor("cond")?.select(n.tensor("a")?, n.tensor("b")?)),

        "reduce_sum" => One(|n| reduce(n, n.x()?, Reduction::Sum)),
        "reduce_mean" => One(|n| reduce(n, n.x()?, Reduction::Mean)),
        "reduce_prod" => One(|n| reduce(n, n.x()?, Reduction::Product)),
        "reduce_max" => One(|n| reduce(n, n.x()?, Reduction::Max)),
        "reduce_min" => One(|n| reduce(n, n.x()?, Reduction::Min)),
        "reduce_l1_norm" => One(|n| reduce(n, n.x()?.unary(Unary::Abs)?, Reduction::Sum)),
        "reduce_sum_square" => One(|n| reduce(n, n.x()?.unary(Unary::Square)?, Reduction::Sum)),
        "reduce_l2_norm" => {
            One(|n| reduce(n, n.x()?.unary(Unary::Square)?, Reduction::Sum)?.unary(Unary::Sqrt))
        }
        "reduce_log_sum" => One(|n| reduce(n, n.x()?, Reduction::Sum)?.unary(Unary::Log)),
        "reduce_log_sum_exp" => {
            One(|n| n.x()?.log_sum_exp(&n.x()?.reduced_axes(&n.wholes("axes")?)?, n.flag("keep_dims")?))
        }
        "reduce_argmax" => One(|n| extreme(n, Reduction::ArgMax)),
        "reduce_argmin" => One(|n| extreme(n, Reduction::ArgMin)),
        "softmax" => One(|n| n.x()?.softmax(n.whole("axis", -1)?)),
        "cumsum" => One(|n| {
            n.along("x", 0)
                .and_then(|(x, axis)| x.cumulative_sum(axis, n.flag("reverse")?, n.flag("exclusive")?))
        }),
        "argsort" => One(|n| Ok(n.x()?.sort(n.whole("axis", -1)?, !n.flag("ascending")?)?[1])),
        "topk" => Several(|n| {
            let ((x, axis), count) = (n.along("x", -1)?, n.get("k").map_or(Ok(1i64.into()), |k| k.int())?);
            let mut dims = x.dims();
            dims[axis] =
                if count.fixed().is_some() { n.b.dim(&count)? } else { Dim::unknown(dims[axis].bound) };
            Ok(x.map_with_indices("topk.values", &items![&count, axis, !n.flag("ascending")?], dims)?.into())
        }),

        "random_uniform" => One(|n| {
            let (low, high) = (n.float("low", 0.0)?, n.float("high", 1.0)?);
            random(n, "rand.out")?.times(high - low)?.plus(low)
        }),
        "random_normal" => {
            One(|n| random(n, "randn.out")?.times(n.float("stddev", 1.0)?)?.plus(n.float("mean", 0.0)?))
        }
        "random_bernoulli" => One(|n| random(n, "rand.out")?.is(Compare::Lt, n.float("prob", 0.5)?)),
        "random_categorical" => One(|n| {
            let odds = if n.text("mode", "logits")? == "logits" { n.x()?.softmax(-1)? } else { n.x()? };
            let (count, mut dims) = (n.size("size", 1)?, odds.dims());
            dims[odds.axis(-1)?] = Dim::fixed(count);
            n.b.call_one("multinomial.out", &items![odds, count, true], DType::I64, dims)
        }),
        _ => {
            let tables = [
                movement::find,
                indexing::find,
                layers::find,
                resampling::find,
                recurrent::find,
                constants::find,
            ];
            return tables.into_iter().find_map(|find| find(name));
        }
    })
}

fn binary<'b>(op: Op, x: Array<'b>, y: Array<'b>) -> Result<Array<'b>> {
    // A loop's counter must be known, for the loop to be unrolled.
    if let (Some(Scalar::Int(a)), Some(Scalar::Int(b)), DType::I64, DType::I64) =
        (x.number(), y.number(), x.dtype(), y.dtype())
    {
        let shape = vec![1; x.rank().max(y.rank())];
        match op {
            Op::Binary(Binary::Add, _) => {
                return x.b.numbers(&[Scalar::Int(a.wrapping_add(b))], DType::I64, &shape);
            }
            Op::Binary(Binary::Sub, _) => {
                return x.b.numbers(&[Scalar::Int(a.wrapping_sub(b))], DType::I64, &shape);
            }
            Op::Compare(Compare::Lt) => return x.b.numbers(&[Scalar::Bool(a < b)], DType::Bool, &shape),
            _ => {}
        }
    }
    match (&op, hard_swished(x, y)) {
        (Op::Binary(Binary::Mul, _), Some(operand)) => operand.unary(Unary::HardSwish),
        _ => x.with(op, y),
    }
}

/// The converter writes hardswish as a thresholded ReLU times a hard sigmoid. This gives their operand.
fn hard_swished<'b>(x: Array<'b>, y: Array<'b>) -> Option<Array<'b>> {
    let ((Op::Select, choices), (Op::Unary(Unary::HardSigmoid), gated)) = (x.maker()?, y.maker()?) else {
        return None;
    };
    let (Op::Compare(Compare::Ge), compared) = choices[0].maker()? else { return None };
    let is_of_one = choices[1] == gated[0] && compared[0] == gated[0];
    let numbers = [compared[1], choices[2]]
        .map(|number| number.number().filter(|_| number.rank() == 0).map(Scalar::to_f64));
    (is_of_one && numbers == [Some(-3.0), Some(0.0)]).then_some(gated[0])
}

/// `x` plus its epsilon. That is left out where it changes nothing, so that a norm is recognised.
fn stabilised<'b>(n: &Node<'b, '_>, absent: f64) -> Result<Array<'b>> {
    let (x, epsilon) = (n.x()?.float()?, n.float("epsilon", absent)? as f32);
    let is_absorbed = match x.maker() {
        Some((Op::Binary(Binary::Add, None), terms)) => {
            terms[1].number().is_some_and(|own| f64::from(epsilon) <= own.to_f64() * 1e-6)
        }
        _ => false,
    };
    if is_absorbed || epsilon.is_subnormal() { Ok(x) } else { x.plus(epsilon.into()) }
}

fn leaky<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    n.x()?.unary(Unary::LeakyRelu { slope: n.float("alpha", 0.01)? as f32 })
}

fn reduce<'b>(n: &Node<'b, '_>, x: Array<'b>, kind: Reduction) -> Result<Array<'b>> {
    x.reduce(kind, &x.reduced_axes(&n.wholes("axes")?)?, n.flag("keep_dims")?)
}

fn extreme<'b>(n: &Node<'b, '_>, kind: Reduction) -> Result<Array<'b>> {
    n.x()?.reduce(kind, &n.x()?.reduced_axes(&[n.whole("axis", -1)?])?, n.flag("keep_dims")?)
}

fn random<'b>(n: &Node<'b, '_>, name: &str) -> Result<Array<'b>> {
    let sizes = n.ints("shape")?;
    n.b.call_one(name, &items![&sizes[..]], DType::F32, n.b.dims(&sizes)?)
}
