//! What nodes do. Arithmetic is on f32, and images are `[batch, height, width, channels]`.

use pteron_compute::{Binary, ConvShape, Pool, Unary, Window};
use pteron_runtime::DType;

use super::{Attention, Call, Dim, View, Weights};
use crate::quant::{Coding, Quant};

#[derive(Clone, Debug)]
pub enum Op {
    Call(Call),
    Quant(Quant),

    Copy,
    /// An unknown size stands for whatever is left. That is ambiguous for an empty tensor, so rules name the
    /// operand's own axes where they can: see [`Graph::regroup`](super::Graph::regroup).
    Reshape(Vec<Dim>),
    /// Axis `j` of the result is axis `self[j]` of the operand.
    Permute(Vec<usize>),
    Slice(Slice),
    /// Copies a view of an operand whose shape is static.
    Gather(View),
    Pad(Pad),
    /// Joins the operands along this axis.
    Concat(usize),
    /// Between f32 and f16 or bf16, or from i32 to i64.
    Cast(DType),

    Unary(Unary),
    /// Broadcasts its two operands, and may apply a function to the result.
    Binary(Binary, Option<Unary>),
    /// Over a run of axes, which stay with size 1.
    Mean(std::ops::Range<usize>),
    /// Over the last axis.
    Softmax,
    Norm(Norm),
    /// The function of the first half of the last axis, times its second half.
    Gate(Unary),
    /// Rotary position embedding, of operands `x`, `cos` and `sin`, which broadcast.
    Rotate(Pairing),

    /// `[.., m, k] × [.., k, n]`. The leading axes broadcast.
    MatMul,
    /// A second operand is a residual of the result's rank, added before the activation. So it is for all layers.
    Linear(Linear),
    Conv(Conv),
    /// With what to add to the height and width.
    ConvTranspose(Conv, [usize; 2]),
    /// A depthwise convolution with a 1×1 convolution before it, after it or both.
    InvertedResidual(Vec<Conv>),
    /// Multiplies an image by the two layers' function of its mean pixel.
    SqueezeExcite(Box<[Linear; 2]>),
    Attention(Box<Attention>),

    Pool(Pool, Window, Option<Unary>),
    /// The i32 position of each window's largest element, counted column by column.
    ArgMaxPool(Window),
    /// Bilinear, to this height and width, with or without aligned corners.
    Resize([usize; 2], bool),
}

/// Which elements a rotary embedding turns together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The two along a last axis of their own. The angles lack that axis.
    Neighbours,
    /// Those half the last axis apart.
    Halves,
}

/// Python's `start:end:step` on one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: usize,
}

impl Slice {
    /// The first index and the number of indices, on an axis of `size`.
    pub fn resolve(&self, size: usize) -> (usize, usize) {
        let size = size as i64;
        let clamp = |index: i64| (if index < 0 { index + size } else { index }).clamp(0, size) as usize;
        let start = clamp(self.start);
        (start, clamp(self.end).saturating_sub(start).div_ceil(self.step.max(1)))
    }
}

#[derive(Clone, Debug)]
pub struct Pad {
    /// What each axis gains before and after.
    pub sizes: Vec<[usize; 2]>,
    /// The bytes of one new element.
    pub fill: Vec<u8>,
}

/// Layer norm or RMS norm over the last axis.
#[derive(Clone, Debug)]
pub struct Norm {
    pub subtracts_mean: bool,
    pub epsilon: f32,
    pub gamma: Option<Vec<f32>>,
    pub beta: Option<Vec<f32>>,
}

/// Contracts the last axis.
#[derive(Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weights: Weights,
    pub activation: Option<Unary>,
}

#[derive(Clone, Debug)]
pub struct Conv {
    pub shape: ConvShape,
    /// `[outputs, height, width, inputs / groups]`. When transposed, the first axis is split by group.
    pub weights: Weights,
    pub activation: Option<Unary>,
    /// Whether the operand is `[batch, channels, height, width]`.
    pub planar: bool,
}

impl Conv {
    pub fn new(shape: ConvShape, weights: Weights) -> Self {
        Self { shape, weights, activation: None, planar: false }
    }

    /// Whether it is a linear layer on each pixel.
    pub fn is_pointwise(&self) -> bool {
        let Window { kernel, stride, pad_before, pad_after, .. } = self.shape.window;
        [kernel, stride] == [[1; 2]; 2] && [pad_before, pad_after] == [[0; 2]; 2] && self.shape.groups == 1
    }

    pub fn is_depthwise(&self) -> bool {
        let ConvShape { groups, inputs, outputs, .. } = self.shape;
        groups > 1 && inputs == groups && outputs == groups
    }
}

impl Op {
    /// What profiles and errors call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Call(call) => call.kernel.name(),
            Self::Quant(op) => op.name(),
            Self::Copy => "copy",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Slice(_) => "slice",
            Self::Gather(_) => "gather",
            Self::Pad(_) => "pad",
            Self::Concat(_) => "concat",
            Self::Cast(_) => "cast",
            Self::Unary(function) => unary_name(*function),
            Self::Binary(Binary::Add, _) => "add",
            Self::Binary(Binary::Sub, _) => "subtract",
            Self::Binary(Binary::Mul, _) => "multiply",
            Self::Binary(Binary::Div, _) => "divide",
            Self::Binary(Binary::Min, _) => "minimum",
            Self::Binary(Binary::Max, _) => "maximum",
            Self::Binary(Binary::Prelu, _) => "prelu",
            Self::Binary(..) => "binary",
            Self::Mean(_) => "mean",
            Self::Softmax => "softmax",
            Self::Norm(Norm { subtracts_mean: true, .. }) => "layer_norm",
            Self::Norm(_) => "rms_norm",
            Self::Gate(_) => "gate",
            Self::Rotate(_) => "rotary_embedding",
            Self::MatMul => "matmul",
            Self::Linear(linear) => match linear.weights.coding() {
                Coding::Plain => "linear",
                Coding::Bytes => "dynamic_int8_linear",
                Coding::Nibbles | Coding::Groups(..) => "dynamic_int4_linear",
            },
            Self::Conv(conv) if conv.is_depthwise() => "depthwise_conv",
            Self::Conv(_) => "conv",
            Self::ConvTranspose(..) => "transposed_conv",
            Self::InvertedResidual(_) => "inverted_residual",
            Self::SqueezeExcite(_) => "squeeze_excite",
            Self::Attention(_) => "attention",
            Self::Pool(Pool::Max, ..) => "max_pool",
            Self::Pool(..) => "average_pool",
            Self::ArgMaxPool(_) => "argmax_pool",
            Self::Resize(..) => "resize",
        }
    }

    /// The function that it applies last, if it has room for one.
    pub fn activation_mut(&mut self) -> Option<&mut Option<Unary>> {
        match self {
            Self::Binary(_, then) | Self::Pool(_, _, then) => Some(then),
            Self::Linear(Linear { activation, .. })
            | Self::Conv(Conv { activation, .. })
            | Self::ConvTranspose(Conv { activation, .. }, _) => Some(activation),
            _ => None,
        }
    }

    /// If it is a layer that can take a residual, the function that it applies after that.
    pub(crate) fn after_residual(&self) -> Option<Option<Unary>> {
        match self {
            Self::Linear(Linear { activation, .. })
            | Self::Conv(Conv { activation, .. })
            | Self::ConvTranspose(Conv { activation, .. }, _) => Some(*activation),
            Self::InvertedResidual(layers) => Some(layers.last()?.activation),
            _ => None,
        }
    }

    /// The bytes of the numbers that it holds apart from the file's.
    pub(super) fn made_bytes(&self) -> usize {
        match self {
            Self::Norm(Norm { gamma, beta, .. }) => {
                [gamma, beta].into_iter().flatten().map(|numbers| size_of_val(&numbers[..])).sum()
            }
            Self::Linear(Linear { weights, .. })
            | Self::Conv(Conv { weights, .. })
            | Self::ConvTranspose(Conv { weights, .. }, _) => weights.made_bytes(),
            Self::InvertedResidual(layers) => layers.iter().map(|layer| layer.weights.made_bytes()).sum(),
            Self::SqueezeExcite(layers) => layers.iter().map(|layer| layer.weights.made_bytes()).sum(),
            Self::Quant(op) => op.float_op().map_or(0, Self::made_bytes),
            _ => 0,
        }
    }

    /// The weights of a layer that has no activation yet.
    pub fn bare_weights_mut(&mut self) -> Option<&mut Weights> {
        match self {
            Self::Linear(Linear { weights, activation: None })
            | Self::Conv(Conv { weights, activation: None, .. })
            | Self::ConvTranspose(Conv { weights, activation: None, .. }, _) => Some(weights),
            _ => None,
        }
    }
}

fn unary_name(function: Unary) -> &'static str {
    match function {
        Unary::Clamp { .. } => "clamp",
        Unary::Abs => "abs",
        Unary::Neg => "negate",
        Unary::Square => "square",
        Unary::Sqrt => "sqrt",
        Unary::Rsqrt => "rsqrt",
        Unary::Reciprocal => "reciprocal",
        Unary::Floor => "floor",
        Unary::Ceil => "ceil",
        Unary::Exp => "exp",
        Unary::Log => "log",
        Unary::Sigmoid => "sigmoid",
        Unary::Tanh => "tanh",
        Unary::Erf => "erf",
        Unary::Gelu => "gelu",
        Unary::GeluTanh => "gelu_tanh",
        Unary::Silu => "silu",
        Unary::HardSwish => "hardswish",
        Unary::HardSigmoid => "hardsigmoid",
        Unary::LeakyRelu { .. } => "leaky_relu",
        Unary::Elu { .. } => "elu",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        _ => "unary",
    }
}
