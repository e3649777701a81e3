//! Element-wise operators, in any type. PyTorch's promotions become casts, and its numbers become constants.

use pteron_graph::{Binary, Constant, Math, Op, Unary, ValueId};
use pteron_runtime::{DType, Scalar};

use super::Instruction;
use super::arguments::Term;

impl Instruction<'_> {
    pub(super) fn unary(&mut self, function: Unary, x: ValueId) -> Option<ValueId> {
        self.add(Op::Unary(function), &[x])
    }

    /// A function's setting as the graph holds it, if f32 is as precise as PyTorch would be on `x`.
    pub(super) fn setting(&self, x: ValueId, number: f64) -> Option<f32> {
        let (x, narrow) = (&self.graph[x], number as f32);
        (!number.is_nan() && (x.dtype == DType::F32 || x.is_narrow() || f64::from(narrow) == number))
            .then_some(narrow)
    }

    /// With a scale, it is SELU. A narrower type would be rounded twice.
    pub(super) fn elu(&mut self, x: ValueId, alpha: f64, scale: f64) -> Option<ValueId> {
        (scale == 1.0 || self.graph[x].dtype == DType::F32).then_some(())?;
        let plain = self.unary(Unary::Elu { alpha: self.setting(x, alpha)? }, x)?;
        if scale == 1.0 {
            return Some(plain);
        }
        let scale = self.graph.scalar(scale as f32).ok()?;
        self.add(Op::Binary(Binary::Mul, None), &[plain, scale])
    }

    pub(super) fn gelu(&mut self, x: ValueId, approximate: &str) -> Option<ValueId> {
        match approximate {
            "none" => self.unary(Unary::Gelu, x),
            "tanh" => self.unary(Unary::GeluTanh, x),
            _ => None,
        }
    }

    pub(super) fn clamp(&mut self, x: ValueId, min: Option<Scalar>, max: Option<Scalar>) -> Option<ValueId> {
        let dtype = self.graph[x].dtype;
        let bound = |number: Option<Scalar>, absent: f32| match number {
            Some(number) if !dtype.is_float() => {
                Constant::encode(number, dtype)?;
                self.setting(x, number.to_f64()).filter(|bound| bound.abs() <= 16_777_216.0)
            }
            Some(number) => self.setting(x, number.to_f64()),
            None => Some(absent),
        };
        min.or(max).filter(|_| dtype != DType::Bool)?;
        self.unary(Unary::Clamp { min: bound(min, f32::NEG_INFINITY)?, max: bound(max, f32::INFINITY)? }, x)
    }

    pub(super) fn clamp_between(
        &mut self,
        x: ValueId,
        min: Option<ValueId>,
        max: Option<ValueId>,
    ) -> Option<ValueId> {
        // Other types would need the kernels of `maximum` and `minimum`, which a selective build may lack.
        min.or(max).filter(|_| self.graph[x].dtype == DType::F32)?;
        [(Binary::Max, min), (Binary::Min, max)].into_iter().try_fold(x, |x, (function, bound)| {
            bound.map_or(Some(x), |bound| self.binary(function, Term::Tensor(x), Term::Tensor(bound)))
        })
    }

    pub(super) fn binary(&mut self, function: Binary, x: Term, y: Term) -> Option<ValueId> {
        self.combine(Op::Binary(function, None), x, y)
    }

    pub(super) fn math(&mut self, function: Math, x: Term, y: Term) -> Option<ValueId> {
        self.combine(Op::Math(function), x, y)
    }

    /// On bools, logic is that of bits.
    pub(super) fn logical(&mut self, function: Math, operands: &[ValueId]) -> Option<ValueId> {
        (self.graph[operands[0]].dtype == DType::Bool).then(|| self.add(Op::Math(function), operands))?
    }

    pub(super) fn divide(&mut self, x: Term, y: Term, mode: &str) -> Option<ValueId> {
        match mode {
            "floor" => self.math(Math::FloorDiv, x, y),
            "trunc" => self.math(Math::TruncDiv, x, y),
            _ => None,
        }
    }

    pub(super) fn power(&mut self, x: Term, power: Term) -> Option<ValueId> {
        let (Term::Tensor(base), Term::Number(number)) = (x, power) else {
            return self.math(Math::Pow, x, power);
        };
        // PyTorch takes these ways too, which differ from the power at a negative zero and at minus infinity.
        match (number.to_f64(), self.graph[base].dtype) {
            (2.0, _) => self.unary(Unary::Square, base),
            (0.5, DType::F32) => self.unary(Unary::Sqrt, base),
            (-0.5, DType::F32) => self.unary(Unary::Rsqrt, base),
            (-1.0, DType::F32) => self.unary(Unary::Reciprocal, base),
            // No operation of the graph says which overload it was.
            (0.5 | -0.5, _) => None,
            _ => self.math(Math::Pow, x, power),
        }
    }

    pub(super) fn combine(&mut self, op: Op, x: Term, y: Term) -> Option<ValueId> {
        let operands = self.promote([x, y])?;
        self.add(op, &operands)
    }

    pub(super) fn select(&mut self, condition: ValueId, x: Term, y: Term) -> Option<ValueId> {
        let [x, y] = self.promote([x, y])?;
        self.add(Op::Select, &[condition, x, y])
    }

    /// The operands in one type. Of the promotions, only that of integers and bools to f32 is written out: it is the
    /// one that models use, and it does not depend on the operands' ranks.
    fn promote(&mut self, terms: [Term; 2]) -> Option<[ValueId; 2]> {
        let is_whole = |dtype| {
            matches!(dtype, DType::Bool | DType::U8 | DType::I8 | DType::I16 | DType::I32 | DType::I64)
        };
        let dtype = match terms
            .map(|term| if let Term::Tensor(x) = term { Some(self.graph[x].dtype) } else { None })
        {
            [Some(dtype), None] | [None, Some(dtype)] => dtype,
            [Some(a), Some(b)] if a == b => a,
            [Some(DType::F32), Some(other)] | [Some(other), Some(DType::F32)] if is_whole(other) => {
                DType::F32
            }
            _ => return None,
        };
        Some([self.operand(terms[0], dtype)?, self.operand(terms[1], dtype)?])
    }

    pub(super) fn operand(&mut self, term: Term, dtype: DType) -> Option<ValueId> {
        match term {
            Term::Tensor(x) => self.graph.cast(x, dtype).ok(),
            Term::Number(number) => self.graph.constant(Constant::of_number(number, dtype)?).ok(),
        }
    }
}
