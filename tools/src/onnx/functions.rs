//! The graph's functions of elements, for its own operations and for calls alike.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LN_10, PI};

use pteron::{DType, Result, Scalar, bail, ensure};
use pteron_graph::{Binary, Compare, Math, Unary};

use super::graph::{Wire, attributes};

/// Unless a method says otherwise, its operands have one [`wide`](super::math::wide) type.
impl Wire<'_> {
    pub fn apply(self, function: Unary) -> Result<Self> {
        let x = self;
        Ok(match function {
            Unary::Clamp { min, max } => x.clip(min.into(), max.into()),
            Unary::Abs => x.unary("Abs"),
            Unary::Neg => x.unary("Neg"),
            Unary::Square => x * x,
            Unary::Sqrt => x.unary("Sqrt"),
            Unary::Rsqrt => x.unary("Sqrt").unary("Reciprocal"),
            Unary::Reciprocal => x.unary("Reciprocal"),
            Unary::Floor | Unary::Ceil if !x.dtype.is_float() => x,
            Unary::Floor => x.unary("Floor"),
            Unary::Ceil => x.unary("Ceil"),
            Unary::Exp => x.unary("Exp"),
            Unary::Log => x.unary("Log"),
            Unary::Sigmoid => x.unary("Sigmoid"),
            Unary::Tanh => x.unary("Tanh"),
            Unary::Erf => x.unary("Erf"),
            Unary::Gelu => x * ((x * FRAC_1_SQRT_2).unary("Erf") + 1.0) * 0.5,
            Unary::GeluTanh => {
                x * (((x + x * x * x * 0.044715) * FRAC_2_PI.sqrt()).unary("Tanh") + 1.0) * 0.5
            }
            Unary::Silu => x * x.unary("Sigmoid"),
            Unary::HardSwish => x * x.apply(Unary::HardSigmoid)?,
            Unary::HardSigmoid => x.op("HardSigmoid", &[], attributes![alpha = 1.0 / 6.0, beta = 0.5]),
            Unary::LeakyRelu { slope } => x.op("LeakyRelu", &[], attributes![alpha = f64::from(slope)]),
            Unary::Elu { alpha } => x.op("Elu", &[], attributes![alpha = f64::from(alpha)]),
            Unary::Sin => x.unary("Sin"),
            Unary::Cos => x.unary("Cos"),
            // Only passes make the others, and the graph is read before those run.
            _ => bail!("there is no rule for {}", function.name()),
        })
    }

    pub fn combine(self, function: Binary, other: Self) -> Self {
        match function {
            Binary::Add => self + other,
            Binary::Sub => self - other,
            Binary::Mul => self * other,
            Binary::Div => self / other,
            Binary::Min => self.minimum(other),
            Binary::Max => self.maximum(other),
            Binary::Prelu => self.binary("PRelu", other),
        }
    }

    pub fn compare(self, test: Compare, other: Self) -> Self {
        match test {
            Compare::Eq => self.equals(other),
            Compare::Ne => !self.equals(other),
            Compare::Lt => self.less(other),
            Compare::Le => self.at_most(other),
            Compare::Gt => other.less(self),
            Compare::Ge => other.at_most(self),
        }
    }

    /// The operands may have any one type. `other` is for the functions of two.
    pub fn math(self, function: Math, other: Option<Self>) -> Result<Self> {
        let other = other.unwrap_or(self);
        let (x, y) = (self.widen(), other.widen());
        Ok(match function {
            Math::Not if self.dtype == DType::Bool => !self,
            Math::And if self.dtype == DType::Bool => self & other,
            Math::Or if self.dtype == DType::Bool => self | other,
            Math::Xor if self.dtype == DType::Bool => self.binary("Xor", other),
            Math::Not | Math::And | Math::Or | Math::Xor | Math::ShiftLeft | Math::ShiftRight => {
                bail!("opset 10 has no bitwise operators on integers")
            }
            Math::Round | Math::Trunc if !x.dtype.is_float() => x,
            Math::Round => x.round(),
            Math::Trunc => x.trunc(),
            Math::Sign => x.unary("Sign"),
            // In f64, so that adding or taking away 1 keeps a small number's digits.
            Math::Expm1 => self.cast(DType::F64).unary("Exp") - 1.0,
            Math::Log1p => (self.cast(DType::F64) + 1.0).unary("Log"),
            Math::Log2 => x.unary("Log") / LN_2,
            Math::Log10 => x.unary("Log") / LN_10,
            Math::Tan => x.unary("Tan"),
            Math::Asin => x.unary("Asin"),
            Math::Acos => x.unary("Acos"),
            Math::Atan => x.unary("Atan"),
            Math::Sinh => x.unary("Sinh"),
            Math::Cosh => x.unary("Cosh"),
            Math::Asinh => x.unary("Asinh"),
            Math::Acosh => x.unary("Acosh"),
            Math::Atanh => x.unary("Atanh"),
            Math::Pow => x.power(y, None)?,
            Math::Atan2 => x.atan2(y),
            Math::Remainder => x.remainder(y),
            Math::Fmod => x.fmod(y),
            Math::FloorDiv => x.floor_divide(y),
            Math::TruncDiv if x.dtype.is_float() => (x / y).trunc(),
            Math::TruncDiv => x / y,
        })
    }

    /// `known` is the exponent, if it is a constant.
    pub fn power(self, exponent: Self, known: Option<f64>) -> Result<Self> {
        Ok(match known {
            Some(2.0) => self * self,
            Some(3.0) => self * self * self,
            Some(0.5) => self.unary("Sqrt"),
            _ => {
                ensure!(self.dtype.is_float(), "`Pow` takes no integers");
                self.binary("Pow", exponent)
            }
        })
    }

    /// The angle in the first quadrant, reflected by the operands' signs. Only a reciprocal shows that of a zero.
    fn atan2(self, x: Self) -> Self {
        let has_sign = |value: Self| value.is_negative() | (value.like(1.0) / value).is_negative();
        let (rise, run) = (self.unary("Abs"), x.unary("Abs"));
        // Two zeros or two infinities have no quotient.
        let angle = rise.equals(run).choose(rise.unary("Sign"), rise / run).unary("Atan");
        has_sign(x).choose(x.like(PI) - angle, angle) * has_sign(self).choose(x.like(-1.0), x.like(1.0))
    }

    /// The integers for f32s: in `dtype` if `QuantizeLinear` can make them, and else as f32.
    pub fn quantize(self, scale: f64, zero: f64, [min, max]: [f64; 2], dtype: DType) -> Self {
        let (lowest, highest) = if dtype == DType::I8 { (-128.0, 127.0) } else { (0.0, 255.0) };
        if !matches!(dtype, DType::I8 | DType::U8)
            || [zero, min, max].iter().any(|n| !(lowest..=highest).contains(n))
        {
            return ((self * f64::from((scale as f32).recip())).round() + zero).clip(min, max);
        }
        let is_whole = (min, max) == (lowest, highest);
        let clipped = if is_whole { self } else { self.clip((min - zero) * scale, (max - zero) * scale) };
        let operands = [clipped, self.like(scale), self.graph.scalar(Scalar::Double(zero), dtype)];
        self.graph.node("QuantizeLinear", &operands, Vec::new(), [dtype])[0]
    }

    /// The f32s that integers of any type mean.
    pub fn dequantize(self, scale: f64, zero: f64) -> Self {
        // ONNX Runtime quantises the float weights of a product that it finds between `DequantizeLinear` and
        // `QuantizeLinear`. That changes the results, and uses operators that opset 10 lacks.
        if self.graph.has_products || !matches!(self.dtype, DType::I8 | DType::U8) {
            let x = self.cast(DType::F32);
            return if zero == 0.0 { x } else { x - zero } * scale;
        }
        let operands = [self, self.graph.scalar(Scalar::Double(scale), DType::F32), self.like(zero)];
        self.graph.node("DequantizeLinear", &operands, Vec::new(), [DType::F32])[0]
    }

    /// Opset 10 has operators only for one scale. These parameters, of any types, broadcast.
    pub fn quantize_channels(self, scales: Self, zeros: Option<Self>, [min, max]: [f64; 2]) -> Self {
        let steps = (self * scales.cast(DType::F32).unary("Reciprocal")).round();
        steps.affine(None, zeros.map(|zeros| zeros.cast(DType::F32))).clip(min, max)
    }

    pub fn dequantize_channels(self, scales: Self, zeros: Option<Self>) -> Self {
        let x = self.cast(DType::F32);
        zeros.map_or(x, |zeros| x - zeros.cast(DType::F32)) * scales.cast(DType::F32)
    }
}
