//! The table from instructions to translations. Most mean what they do in NumPy.
//!
//! A rule names fields by their ids, and the first number of a row is the id of the result.

use pteron_graph::{Binary, Compare, Constant, Math, Op, Reduction, Unary};
use pteron_runtime::{DType, Result, Scalar, ensure};
use pteron_schema::Table;

use super::node::Node;
use super::{control, layers, movement, quantized};
use crate::array::{Array, Int, items, tidy};

/// The kinds of instructions, from tag 1 on.
const NAMES: &str = "Noop IdCopy Addmm ItemInt ExpandDims Tile TakeAlongAxis Take RMSNorm LayerNorm Rope Sdpa Add AddInt \
    SubtractInt MultiplyInt FloorDivideInt SymSize Multiply Divide Subtract Conv1D Conv2D Conv3D Gelu ARange Silu \
    Sigmoid Tanh Squeeze Split Rsqrt Maximum Minimum Log Softmax BroadcastTo Pad Where Reshape Transpose AsStrided \
    Contiguous Gather Slice AsType Concatenate Full FullLike Argmax SliceUpdate IndexCopy Dequantize Less LessEqual \
    Greater GreaterEqual Equal NotEqual LogicalNot LogicalAnd LogicalOr Tri Tril Triu Floor Ceil Square Exp Sin Cos Tan \
    Arcsin Arccos Arctan Sinh Cosh Arcsinh Arccosh Arctanh Log2 Log10 Log1p Erf Expm1 Round Reciprocal Sqrt Abs Neg \
    Atan2 LogAddExp FloorDivide Power LogSumExp Sum Mean Var Std Prod Max Min Argmin Median ModInt Remainder \
    ConvTranspose1D ConvTranspose2D ConvTranspose3D Clip Cumsum Stack Sign Any All Repeat Sort Argsort Partition \
    ArgPartition QuantizedMatmul ScatterAdd GatherMm GatherQmm Scan MetalKernel BitwiseInvert Roll BitwiseAnd BitwiseOr \
    BitwiseXor If RandomBits UpdateAndAttend Trunc Flip Cummax";

pub(super) fn name(tag: u8) -> String {
    let known = NAMES.split_ascii_whitespace().nth(usize::from(tag).wrapping_sub(1));
    known.map_or_else(|| format!("instruction #{tag}"), String::from)
}

/// What an error calls an instruction that has no rule.
pub(super) fn describe(name: &str, fields: Table) -> String {
    match name {
        "MetalKernel" => format!("the Metal kernel \"{}\"", tidy(&fields.text(0, 1024).unwrap_or_default())),
        "UpdateAndAttend" => "UpdateAndAttend (whose cache is not in the file)".into(),
        _ => name.into(),
    }
}

pub(super) enum Function {
    Unary(Unary),
    Math(Math),
}

impl Function {
    pub fn apply(self, x: Array) -> Result<Array> {
        match self {
            Self::Unary(function) => x.unary(function),
            Self::Math(function) => x.math(function),
        }
    }
}

#[allow(clippy::large_enum_variant, reason = "no rule is stored")]
pub(super) enum Rule {
    Tensor(usize, for<'b> fn(&Node<'b, '_>) -> Result<Array<'b>>),
    /// Its fields are the operand and the result.
    Unary(Function),
    /// Its fields are the two operands and the result.
    Binary(Op),
    Int(usize, fn(&Node) -> Result<Int>),
    /// It sets its results itself.
    Other(fn(&Node) -> Result<()>),
}

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{Other, Tensor};
    let (unary, math) = (|f| Rule::Unary(Function::Unary(f)), |f| Rule::Unary(Function::Math(f)));
    let (binary, pairs) = (|f| Rule::Binary(Op::Binary(f, None)), |f| Rule::Binary(Op::Math(f)));
    let compare = |test| Rule::Binary(Op::Compare(test));
    Some(match name {
        "Noop" => Other(|_| Ok(())),
        "IdCopy" | "Contiguous" => Tensor(1, |n| n.tensor(0)),
        "AsType" => Tensor(1, |n| n.tensor(0)?.convert(n.needed_dtype(2)?)),

        "Abs" => unary(Unary::Abs),
        "Ceil" => unary(Unary::Ceil),
        "Cos" => unary(Unary::Cos),
        "Erf" => unary(Unary::Erf),
        "Exp" => unary(Unary::Exp),
        "Floor" => unary(Unary::Floor),
        "Log" => unary(Unary::Log),
        "Neg" => unary(Unary::Neg),
        "Reciprocal" => unary(Unary::Reciprocal),
        "Rsqrt" => unary(Unary::Rsqrt),
        "Sigmoid" => unary(Unary::Sigmoid),
        "Silu" => unary(Unary::Silu),
        "Sin" => unary(Unary::Sin),
        "Sqrt" => unary(Unary::Sqrt),
        "Square" => unary(Unary::Square),
        "Tanh" => unary(Unary::Tanh),
        "Arccos" => math(Math::Acos),
        "Arccosh" => math(Math::Acosh),
        "Arcsin" => math(Math::Asin),
        "Arcsinh" => math(Math::Asinh),
        "Arctan" => math(Math::Atan),
        "Arctanh" => math(Math::Atanh),
        "BitwiseInvert" => math(Math::Not),
        "Cosh" => math(Math::Cosh),
        "Expm1" => math(Math::Expm1),
        "Log10" => math(Math::Log10),
        "Log1p" => math(Math::Log1p),
        "Log2" => math(Math::Log2),
        "Sign" => math(Math::Sign),
        "Sinh" => math(Math::Sinh),
        "Tan" => math(Math::Tan),
        "Trunc" => math(Math::Trunc),
        "Gelu" => Tensor(1, |n| {
            n.tensor(0)?.unary(if n.text(2)? == "tanh" { Unary::GeluTanh } else { Unary::Gelu })
        }),
        "Round" => Tensor(1, |n| match (n.tensor(0)?, 10f64.powi(n.number(2, 0)?)) {
            (x, 1.0) => x.math(Math::Round),
            (x, scale) => {
                x.float()?.times(scale)?.math(Math::Round)?.div(x.float()?.like(scale)?)?.cast(x.dtype())
            }
        }),
        "LogicalNot" => Tensor(1, |n| n.tensor(0)?.not()),
        "Clip" => Tensor(1, |n| n.tensor(0)?.clip(n.optional(2)?, n.optional(3)?)),

        "Add" => binary(Binary::Add),
        "Subtract" => binary(Binary::Sub),
        "Multiply" => binary(Binary::Mul),
        "Divide" => binary(Binary::Div),
        "Maximum" => binary(Binary::Max),
        "Minimum" => binary(Binary::Min),
        "Atan2" => pairs(Math::Atan2),
        "BitwiseAnd" => pairs(Math::And),
        "BitwiseOr" => pairs(Math::Or),
        "BitwiseXor" => pairs(Math::Xor),
        "FloorDivide" => pairs(Math::FloorDiv),
        "Power" => pairs(Math::Pow),
        "Remainder" => pairs(Math::Remainder),
        "Equal" => compare(Compare::Eq),
        "NotEqual" => compare(Compare::Ne),
        "Less" => compare(Compare::Lt),
        "LessEqual" => compare(Compare::Le),
        "Greater" => compare(Compare::Gt),
        "GreaterEqual" => compare(Compare::Ge),
        "LogAddExp" => Tensor(2, |n| n.tensor(0)?.log_add_exp(n.tensor(1)?)),
        "LogicalAnd" => Tensor(2, |n| n.tensor(0)?.logical(Math::And, n.tensor(1)?)),
        "LogicalOr" => Tensor(2, |n| n.tensor(0)?.logical(Math::Or, n.tensor(1)?)),
        "Where" => Tensor(3, |n| n.tensor(0)?.select(n.tensor(1)?, n.tensor(2)?)),

        "ItemInt" => Rule::Int(1, |n| n.tensor(0)?.item()),
        "SymSize" => Rule::Int(2, |n| n.along(1).and_then(|(x, axis)| x.size(axis))),
        "AddInt" => Rule::Int(2, |n| n.int(0)?.add(&n.int(1)?)),
        "SubtractInt" => Rule::Int(2, |n| n.int(0)?.sub(&n.int(1)?)),
        "MultiplyInt" => Rule::Int(2, |n| n.b.multiply(&n.int(0)?, &n.int(1)?)),
        "FloorDivideInt" => Rule::Int(2, |n| n.b.floor_divide(&n.int(0)?, &n.int(1)?)),
        "ModInt" => Rule::Int(2, |n| n.b.remainder(&n.int(0)?, &n.int(1)?)),

        "Sum" => Tensor(1, |n| reduce(n, Reduction::Sum)),
        "Mean" => Tensor(1, |n| reduce(n, Reduction::Mean)),
        "Prod" => Tensor(1, |n| reduce(n, Reduction::Product)),
        "Max" => Tensor(1, |n| reduce(n, Reduction::Max)),
        "Min" => Tensor(1, |n| reduce(n, Reduction::Min)),
        "Any" => Tensor(1, |n| reduce(n, Reduction::Any)),
        "All" => Tensor(1, |n| n.tensor(0)?.not()?.reduce(Reduction::Any, &axes(n)?, n.flag(3)?)?.not()),
        "Argmax" => Tensor(1, |n| extreme(n, Reduction::ArgMax)),
        "Argmin" => Tensor(1, |n| extreme(n, Reduction::ArgMin)),
        "LogSumExp" => Tensor(1, |n| n.tensor(0)?.log_sum_exp(&axes(n)?, n.flag(3)?)),
        "Var" => Tensor(1, variance),
        "Std" => Tensor(1, |n| variance(n)?.unary(Unary::Sqrt)),
        "Median" => Tensor(1, median),
        "Softmax" => Tensor(1, |n| n.tensor(0)?.softmax(n.whole(2)?)),
        "Cumsum" => Tensor(1, |n| {
            let (x, axis) = n.along(2)?;
            x.cumulative_sum(axis, n.flag(3)?, !n.number(4, true)?)
        }),
        "Cummax" => Tensor(1, |n| {
            Ok(n.tensor(0)?.map_with_indices("cummax.out", &items![n.whole(2)?], n.tensor(0)?.dims())?[0])
        }),
        // An order is one of the partitions.
        "Sort" => Tensor(1, |n| Ok(n.tensor(0)?.sort(n.whole(2)?, false)?[0])),
        "Argsort" => Tensor(1, |n| Ok(n.tensor(0)?.sort(n.whole(2)?, false)?[1])),
        "Partition" => Tensor(1, |n| Ok(n.tensor(0)?.sort(n.whole(3)?, false)?[0])),
        "ArgPartition" => Tensor(1, |n| Ok(n.tensor(0)?.sort(n.whole(3)?, false)?[1])),

        "ARange" => Tensor(0, |n| {
            n.b.arange(&n.int(1)?, &n.int(2)?, &n.int(3)?)?.cast(n.dtype(4)?.unwrap_or(DType::I64))
        }),
        "Full" => Tensor(0, |n| fill(n, n.needed_dtype(3)?)?.broadcast(&n.ints(1)?)),
        "FullLike" => Tensor(1, |n| {
            let x = n.tensor(0)?;
            let fill = fill(n, n.dtype(3)?.unwrap_or(x.dtype()))?;
            fill.number().map_or_else(|| fill.broadcast_like(x), |number| x.filled(number, fill.dtype()))
        }),
        "Tri" => Tensor(0, |n| {
            let ones = n.b.number(Scalar::Int(1), crate::array::working(n.needed_dtype(4)?))?;
            ones.broadcast(&[n.int(1)?, n.int(2)?])?.triangle(n.whole(3)?, false)
        }),
        "RandomBits" => Tensor(0, random_bits),
        _ => movement::find(name)
            .or_else(|| layers::find(name))
            .or_else(|| quantized::find(name))
            .or_else(|| control::find(name))?,
    })
}

fn axes(n: &Node) -> Result<Vec<usize>> {
    n.tensor(0)?.reduced_axes(&n.wholes(2)?)
}

fn reduce<'b>(n: &Node<'b, '_>, kind: Reduction) -> Result<Array<'b>> {
    let (x, axes, keep) = (n.tensor(0)?, axes(n)?, n.flag(3)?);
    let pooled = if keep { None } else { layers::as_pool(x, kind, &axes)? };
    pooled.map_or_else(|| x.reduce(kind, &axes, keep), Ok)
}

fn extreme<'b>(n: &Node<'b, '_>, kind: Reduction) -> Result<Array<'b>> {
    let x = n.tensor(0)?;
    x.reduce(kind, &x.reduced_axes(&[n.whole(2)?])?, n.flag(3)?)
}

fn variance<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    n.tensor(0)?.variance(&axes(n)?, n.whole(4)? as f64, n.flag(3)?)
}

/// Of an even number of elements, it is the mean of the middle two.
fn median<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (x, axes) = (n.tensor(0)?.float()?, axes(n)?);
    let others = Vec::from_iter((0..x.rank()).filter(|axis| !axes.contains(axis)));
    let moved = x.permute(&[&others[..], &axes].concat())?;
    let mut sizes = moved.sizes()?;
    let count = sizes
        .split_off(others.len())
        .iter()
        .try_fold(Int::from(1i64), |all, size| n.b.multiply(&all, size))?;
    let sorted = moved.reshape(&[sizes, vec![count.clone()]].concat())?.sort(-1, false)?[0];
    let middle =
        |below: i64| sorted.pick(others.len(), &n.b.floor_divide(&count.plus(-below)?, &2i64.into())?);
    let median = middle(1)?.times(0.5)?.add(middle(0)?.times(0.5)?)?;
    if n.flag(3)? {
        median.unsqueeze(&Vec::from_iter(axes.iter().map(|&axis| axis as i64)))
    } else {
        Ok(median)
    }
}

/// The number in field 2, as an array with no axes.
fn fill<'b>(n: &Node<'b, '_>, dtype: DType) -> Result<Array<'b>> {
    match n.inner(2)?.either(Scalar::Double)? {
        // One that its type cannot hold is rounded, as in PyTorch.
        crate::array::Item::Number(number)
            if dtype.is_float() && Constant::encode(number, dtype).is_none() =>
        {
            n.b.number(number, DType::F32)?.convert(dtype)
        }
        crate::array::Item::Number(number) => n.b.number(number, crate::array::working(dtype)),
        variable => n.b.tensor(&variable)?.cast(dtype),
    }
}

/// Uniform integers of some bytes each. With a seed they are a hash of it and of their positions, and so repeat as
/// MLX's do, though they are not the same numbers.
fn random_bits<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (b, sizes, width) = (n.b, n.ints(1)?, n.size(3, 4)?);
    ensure!(matches!(width, 1 | 2 | 4), InvalidFile, "there are no random numbers of {width} bytes");
    let Some(seed) = n.variable(2)? else {
        return b.call_one(
            "randint.low_out",
            &items![0i64, 1i64 << (8 * width), &sizes[..]],
            DType::I64,
            b.dims(&sizes)?,
        );
    };
    let whole = |number: i64| b.number(Scalar::Int(number), DType::I64);
    let low = |x: Array<'b>, bits: usize| x.with(Op::Math(Math::And), whole((1 << bits) - 1)?);
    let stir = |x: Array<'b>| x.with(Op::Math(Math::Xor), x.with(Op::Math(Math::ShiftRight), whole(16)?)?);
    let hash = |x: Array<'b>| {
        stir((0..2).try_fold(low(x, 32)?, |x, _| low(stir(x)?.mul(whole(0x045d_9f3b)?)?, 32))?)
    };
    let count = b.product(&sizes)?;
    let positions = b.arange(&0i64.into(), &count, &1i64.into())?;
    low(hash(hash(positions)?.add(hash(b.int(&seed.int()?.plus(1)?)?)?)?)?, 8 * width)?.reshape(&sizes)
}
