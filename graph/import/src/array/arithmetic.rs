//! Functions of elements. Operands of different types are promoted, as in NumPy.

use pteron_graph::{Binary, Compare, Math, Op, Unary};
use pteron_runtime::{DType, Result, Scalar};

use super::Array;

/// The type that holds both.
fn common(a: DType, b: DType) -> DType {
    const ORDER: [DType; 6] = [DType::Bool, DType::U8, DType::I8, DType::I64, DType::F32, DType::F64];
    let place = |dtype| ORDER.iter().position(|&other| other == dtype);
    match (a, b) {
        (DType::U8, DType::I8) | (DType::I8, DType::U8) => DType::I64,
        _ if place(a) < place(b) => b,
        _ => a,
    }
}

impl<'b> Array<'b> {
    /// The arrays in one type.
    pub fn promote(arrays: &[Self]) -> Result<Vec<Self>> {
        let dtype = arrays.iter().fold(DType::Bool, |dtype, array| common(dtype, array.dtype()));
        arrays.iter().map(|array| array.cast(dtype)).collect()
    }

    /// A number of its own type, with no axes.
    pub fn like(self, number: f64) -> Result<Self> {
        self.b.number(Scalar::Double(number), self.dtype())
    }

    pub fn unary(self, function: Unary) -> Result<Self> {
        match function {
            Unary::Floor | Unary::Ceil if !self.dtype().is_float() => Ok(self),
            Unary::Abs | Unary::Neg | Unary::Square | Unary::Clamp { .. } => self.op(Op::Unary(function)),
            _ => self.float()?.op(Op::Unary(function)),
        }
    }

    /// A function of one operand.
    pub fn math(self, function: Math) -> Result<Self> {
        match function {
            Math::Round | Math::Trunc if !self.dtype().is_float() => Ok(self),
            Math::Sign | Math::Not => self.op(Op::Math(function)),
            _ => self.float()?.op(Op::Math(function)),
        }
    }

    /// An element-wise operation of two operands.
    pub fn with(self, op: Op, other: Self) -> Result<Self> {
        let needs_floats = matches!(op, Op::Binary(Binary::Div, _) | Op::Math(Math::Atan2));
        let first = if needs_floats { self.float()? } else { self };
        match op {
            // As the table of operators has it, so that norms are recognised.
            Op::Math(Math::Pow) if other.number().map(Scalar::to_f64) == Some(2.0) && other.rank() == 0 => {
                Self::promote(&[first, other])?[0].unary(Unary::Square)
            }
            _ => self.b.op(op, &Self::promote(&[first, other])?),
        }
    }

    pub fn binary(self, function: Binary, other: Self) -> Result<Self> {
        self.with(Op::Binary(function, None), other)
    }

    pub fn add(self, other: Self) -> Result<Self> {
        self.binary(Binary::Add, other)
    }

    pub fn sub(self, other: Self) -> Result<Self> {
        self.binary(Binary::Sub, other)
    }

    pub fn mul(self, other: Self) -> Result<Self> {
        self.binary(Binary::Mul, other)
    }

    pub fn div(self, other: Self) -> Result<Self> {
        self.binary(Binary::Div, other)
    }

    /// A term of 0 adds no node.
    pub fn plus(self, term: f64) -> Result<Self> {
        if term == 0.0 { Ok(self) } else { self.add(self.like(term)?) }
    }

    /// Nor does a factor of 1.
    pub fn times(self, factor: f64) -> Result<Self> {
        if factor == 1.0 { Ok(self) } else { self.mul(self.like(factor)?) }
    }

    /// `self × factor + term`, without whichever is absent.
    pub fn affine(self, factor: Option<Self>, term: Option<Self>) -> Result<Self> {
        let scaled = factor.map_or(Ok(self), |factor| self.mul(factor))?;
        term.map_or(Ok(scaled), |term| scaled.add(term))
    }

    pub fn compare(self, test: Compare, other: Self) -> Result<Self> {
        self.with(Op::Compare(test), other)
    }

    pub fn is(self, test: Compare, number: f64) -> Result<Self> {
        self.compare(test, self.like(number)?)
    }

    /// Logic on whether elements are not zero.
    pub fn logical(self, function: Math, other: Self) -> Result<Self> {
        self.cast(DType::Bool)?.with(Op::Math(function), other.cast(DType::Bool)?)
    }

    pub fn not(self) -> Result<Self> {
        self.cast(DType::Bool)?.math(Math::Not)
    }

    /// `yes` where it holds, and `no` elsewhere.
    pub fn select(self, yes: Self, no: Self) -> Result<Self> {
        let choices = Self::promote(&[yes, no])?;
        self.b.op(Op::Select, &[self.cast(DType::Bool)?, choices[0], choices[1]])
    }

    /// Limited by those bounds that it has.
    pub fn clip(self, min: Option<Self>, max: Option<Self>) -> Result<Self> {
        let number = |bound: Option<Self>, absent: f32| match bound {
            Some(bound) => {
                Some(bound.number()?.to_f64() as f32).filter(|number| bound.rank() == 0 && !number.is_nan())
            }
            None => Some(absent),
        };
        match (self.dtype(), number(min, f32::NEG_INFINITY), number(max, f32::INFINITY)) {
            (DType::F32, Some(min), Some(max)) => self.unary(Unary::Clamp { min, max }),
            _ => {
                let raised = min.map_or(Ok(self), |min| self.binary(Binary::Max, min))?;
                max.map_or(Ok(raised), |max| raised.binary(Binary::Min, max))
            }
        }
    }

    pub fn clamp(self, min: f64, max: f64) -> Result<Self> {
        self.clip(Some(self.like(min)?), Some(self.like(max)?))
    }

    /// `log(eˣ + eʸ)`, which neither overflows nor takes one infinity from another.
    pub fn log_add_exp(self, other: Self) -> Result<Self> {
        let (x, larger) = (self.float()?, self.float()?.binary(Binary::Max, other)?);
        let gap = x.compare(Compare::Eq, other)?.select(x.like(0.0)?, x.sub(other)?.unary(Unary::Abs)?)?;
        larger.add(gap.unary(Unary::Neg)?.unary(Unary::Exp)?.math(Math::Log1p)?)
    }

    /// `log(1 + eˣ)`.
    pub fn softplus(self) -> Result<Self> {
        let rest = self.unary(Unary::Abs)?.unary(Unary::Neg)?.unary(Unary::Exp)?.math(Math::Log1p)?;
        self.unary(Unary::RELU)?.add(rest)
    }
}
