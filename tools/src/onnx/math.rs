//! Element-wise arithmetic in the few operators and types that opset 10 has.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Not, Sub};

use pteron::{DType, Scalar};

use super::graph::{Graph, Wire, attributes};

/// The type that arithmetic on a dtype is done in.
pub fn wide(dtype: DType) -> DType {
    match dtype {
        DType::F32 | DType::F64 | DType::I64 => dtype,
        DType::F16 => DType::F32,
        DType::U32 => DType::I64,
        _ => DType::I32,
    }
}

impl Graph {
    /// A 0-d constant.
    pub fn scalar(&self, value: Scalar, dtype: DType) -> Wire<'_> {
        self.constant(dtype, &[], encode(value, dtype))
    }

    pub fn vector(&self, items: &[impl Into<f64> + Copy], dtype: DType) -> Wire<'_> {
        let bytes = items.iter().flat_map(|&item| encode(Scalar::Double(item.into()), dtype));
        self.constant(dtype, &[items.len()], Vec::from_iter(bytes))
    }

    pub fn ints(&self, items: &[i64]) -> Wire<'_> {
        self.constant(
            DType::I64,
            &[items.len()],
            Vec::from_iter(items.iter().flat_map(|item| item.to_le_bytes())),
        )
    }
}

fn encode(value: Scalar, dtype: DType) -> Vec<u8> {
    match dtype {
        DType::F16 => pteron::f16::from_f64(value.to_f64()).to_le_bytes().into(),
        DType::F32 => (value.to_f64() as f32).to_le_bytes().into(),
        DType::F64 => value.to_f64().to_le_bytes().into(),
        DType::Bool => vec![u8::from(value.to_f64() != 0.0)],
        _ => value.to_i64().to_le_bytes().into_iter().take(dtype.size()).collect(),
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $op:literal)*) => {$(
        impl $trait for Wire<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.binary($op, other)
            }
        }

        impl $trait<f64> for Wire<'_> {
            type Output = Self;

            fn $method(self, other: f64) -> Self {
                self.binary($op, self.like(other))
            }
        }
    )*};
}

arithmetic!(Add add "Add" Sub sub "Sub" Mul mul "Mul" Div div "Div" BitAnd bitand "And" BitOr bitor "Or");

impl Not for Wire<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary("Not")
    }
}

impl Wire<'_> {
    /// A constant of this tensor's dtype.
    pub fn like(self, value: f64) -> Self {
        self.graph.scalar(Scalar::Double(value), self.dtype)
    }

    pub fn widen(self) -> Self {
        self.cast(wide(self.dtype))
    }

    pub fn test(self, op: &str, others: &[Self]) -> Self {
        self.graph.node(op, &[&[self], others].concat(), Vec::new(), [DType::Bool])[0]
    }

    pub fn less(self, other: Self) -> Self {
        self.test("Less", &[other])
    }

    pub fn is_negative(self) -> Self {
        self.less(self.like(0.0))
    }

    pub fn at_most(self, other: Self) -> Self {
        let not_greater = !other.less(self);
        if self.dtype.is_float() {
            not_greater & !(self.test("IsNaN", &[]) | other.test("IsNaN", &[]))
        } else {
            not_greater
        }
    }

    /// `Equal` takes no floats.
    pub fn equals(self, other: Self) -> Self {
        if self.dtype.is_float() {
            self.at_most(other) & !self.less(other)
        } else {
            self.test("Equal", &[other])
        }
    }

    pub fn choose(self, when_true: Self, when_false: Self) -> Self {
        self.graph.node("Where", &[self, when_true, when_false], Vec::new(), [when_true.dtype])[0]
    }

    /// `Max` takes only floats.
    pub fn maximum(self, other: Self) -> Self {
        if self.dtype.is_float() { self.binary("Max", other) } else { self.less(other).choose(other, self) }
    }

    pub fn minimum(self, other: Self) -> Self {
        if self.dtype.is_float() { self.binary("Min", other) } else { other.less(self).choose(other, self) }
    }

    /// If the bounds cross, the upper one wins.
    pub fn clip(self, min: f64, max: f64) -> Self {
        match (min, max) {
            (0.0, f64::INFINITY) if self.dtype == DType::F32 => self.unary("Relu"),
            // `Clip` refuses bounds that cross, even if that comes of a runtime merging it with a `Relu` before it.
            _ if self.dtype == DType::F32 && min.max(0.0) <= max => {
                self.op("Clip", &[], attributes![min = min, max = max])
            }
            _ => {
                let x = if min == f64::NEG_INFINITY { self } else { self.maximum(self.like(min)) };
                if max == f64::INFINITY { x } else { x.minimum(self.like(max)) }
            }
        }
    }

    pub fn trunc(self) -> Self {
        self.is_negative().choose(self.unary("Ceil"), self.unary("Floor"))
    }

    /// Ties go to the even neighbour.
    pub fn round(self) -> Self {
        let (floor, half) = (self.unary("Floor"), self.like(0.5));
        let (fraction, is_odd) = (self - floor, ((floor * 0.5).unary("Floor") * 2.0).less(floor));
        floor + (half.less(fraction) | (is_odd & !fraction.less(half))).cast(self.dtype)
    }

    /// The remainder with the dividend's sign.
    pub fn fmod(self, divisor: Self) -> Self {
        match self.dtype.is_float() {
            true => self.op("Mod", &[divisor], attributes![fmod = true]),
            false => self - self / divisor * divisor,
        }
    }

    /// The remainder with the divisor's sign.
    pub fn remainder(self, divisor: Self) -> Self {
        let rest = self.fmod(divisor);
        let differs = rest.cast(DType::Bool) & rest.is_negative().binary("Xor", divisor.is_negative());
        differs.choose(rest + divisor, rest)
    }

    /// Python's `//`. For floats that is not the floor of the rounded quotient.
    pub fn floor_divide(self, divisor: Self) -> Self {
        let whole = (self - self.remainder(divisor)) / divisor;
        if self.dtype.is_float() {
            divisor.cast(DType::Bool).choose(whole.round(), self / divisor)
        } else {
            whole
        }
    }
}
