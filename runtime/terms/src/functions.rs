//! The functions of numbers that a layer can apply to its result, and that have vector kernels.

/// A function of one number. All of them let NaN through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    /// `min(max(x, min), max)`. Neither bound may be NaN.
    Clamp {
        /// The lower bound.
        min: f32,
        /// The upper bound, which wins if it is the smaller.
        max: f32,
    },
    /// `|x|`.
    Abs,
    /// `-x`.
    Neg,
    /// `x²`.
    Square,
    /// `√x`.
    Sqrt,
    /// `1 / √x`.
    Rsqrt,
    /// `1 / x`.
    Reciprocal,
    /// Rounds down.
    Floor,
    /// Rounds up.
    Ceil,
    /// `eˣ`.
    Exp,
    /// The natural logarithm.
    Log,
    /// `1 / (1 + e⁻ˣ)`.
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// The error function.
    Erf,
    /// `x (1 + erf(x / √2)) / 2`.
    Gelu,
    /// The tanh approximation of GELU.
    GeluTanh,
    /// `x sigmoid(x)`.
    Silu,
    /// `x sigmoid(slope x)`. With a slope of 1.702 it is CLIP's quick GELU.
    Swish {
        /// The factor inside the sigmoid.
        slope: f32,
    },
    /// `x clamp(x + 3, 0, 6) / 6`.
    HardSwish,
    /// `clamp(x + 3, 0, 6) / 6`.
    HardSigmoid,
    /// `x < 0 ? x slope : x`.
    LeakyRelu {
        /// The factor of negative inputs.
        slope: f32,
    },
    /// `x < 0 ? alpha (eˣ - 1) : x`.
    Elu {
        /// The magnitude of the limit at minus infinity.
        alpha: f32,
    },
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
}

impl Unary {
    /// `max(x, 0)`.
    pub const RELU: Self = Self::Clamp { min: 0.0, max: f32::INFINITY };

    /// What profiles and errors call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Clamp { .. } => "clamp",
            Self::Abs => "abs",
            Self::Neg => "negate",
            Self::Square => "square",
            Self::Sqrt => "sqrt",
            Self::Rsqrt => "rsqrt",
            Self::Reciprocal => "reciprocal",
            Self::Floor => "floor",
            Self::Ceil => "ceil",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
            Self::Erf => "erf",
            Self::Gelu => "gelu",
            Self::GeluTanh => "gelu_tanh",
            Self::Silu => "silu",
            Self::Swish { .. } => "swish",
            Self::HardSwish => "hardswish",
            Self::HardSigmoid => "hardsigmoid",
            Self::LeakyRelu { .. } => "leaky_relu",
            Self::Elu { .. } => "elu",
            Self::Sin => "sin",
            Self::Cos => "cos",
        }
    }

    /// How its results for the two zeros differ. An optimiser may change the sign of a zero where that cannot show.
    pub fn at_zeros(self) -> AtZeros {
        match self {
            Self::Abs | Self::Square | Self::Exp | Self::Log => AtZeros::Same,
            Self::Sigmoid | Self::HardSigmoid | Self::Cos => AtZeros::Same,
            Self::Clamp { .. } | Self::Neg | Self::Sqrt | Self::Floor | Self::Ceil => AtZeros::SignOfZero,
            Self::Tanh | Self::Erf | Self::Sin | Self::LeakyRelu { .. } | Self::Elu { .. } => {
                AtZeros::SignOfZero
            }
            Self::Gelu | Self::GeluTanh | Self::Silu | Self::Swish { .. } | Self::HardSwish => {
                AtZeros::SignOfZero
            }
            Self::Reciprocal | Self::Rsqrt => AtZeros::Apart,
        }
    }
}

/// How `f(0)` and `f(-0)` differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtZeros {
    /// Not at all.
    Same,
    /// At most in the sign of a zero.
    SignOfZero,
    /// In their values.
    Apart,
}

/// A function of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a b`.
    Mul,
    /// `a / b`.
    Div,
    /// The smaller; NaN if either is.
    Min,
    /// The larger; NaN if either is.
    Max,
    /// `a < 0 ? a b : a`.
    Prelu,
}

impl Binary {
    /// What profiles and errors call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Sub => "subtract",
            Self::Mul => "multiply",
            Self::Div => "divide",
            Self::Min => "minimum",
            Self::Max => "maximum",
            Self::Prelu => "prelu",
        }
    }
}
