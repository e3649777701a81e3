//! Quantised operations.
//!
//! Both front ends write a quantised model as float operations between conversions. `Graph::quantize` then
//! looks back from each conversion, and computes on bytes whatever it can. Bytes are always unsigned.
//!
//! A dynamically quantised linear layer is an ordinary [`Op::Linear`] whose [`Coding`] says so, which lets the
//! float passes fuse it with its neighbours.

mod claim;
mod encode;
mod layers;
mod passes;
mod routines;
mod siblings;

pub(crate) use claim::{Stored, claim};
pub(crate) use layers::dynamic_linear;
pub use layers::sums_fit;
pub(crate) use passes::{bind, fuse, read_planes, tighten};
pub use pteron_quant::{Affine, Clamped};
use pteron_runtime::DType;
pub(crate) use routines::prepare;
pub(crate) use siblings::{gate, merge};

use crate::graph::{Binary, Constant, Op, Pool};

/// An operation on quantised values.
#[derive(Clone, Debug)]
pub enum Quant {
    /// From f32 to bytes.
    Encode(Clamped),
    /// The same, from `[batch, channels, height, width]` with at most four channels to an image.
    EncodePlanes(Clamped),
    /// From bytes to f32.
    Decode(Affine),
    /// Replaces each byte, signed or not, by its entry.
    Table(Box<Table>, DType),
    /// A layer, arithmetic, a pool or a mean, on bytes. With one operand, both affines are its.
    Static(Box<Op>, [Affine; 2], Clamped),
    /// A convolution on f32 that quantises each image by its own range.
    Dynamic(Box<Op>),
}

pub type Table = [u8; 256];

/// How a layer's weights are stored, and what it computes with.
#[derive(Clone, Debug)]
pub enum Coding {
    /// It computes in floats, unless it has bytes for weights and becomes [`Quant::Static`].
    Plain,
    /// Signed bytes, on rows that are quantised by their own range.
    Bytes,
    /// Likewise, with two weights in a byte.
    Nibbles,
    /// Nibbles in groups of this size, with a bf16 scale for each; there is a constant for each part.
    Groups(usize, Vec<Constant>),
}

impl Coding {
    pub(crate) fn is_dynamic(&self) -> bool {
        !matches!(self, Self::Plain)
    }

    /// The coding of this layer's outputs followed by another's, if they can be one layer.
    pub(crate) fn join(self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Groups(size, mut scales), Self::Groups(other, more)) => {
                scales.extend_from_slice(more);
                (size == *other).then_some(Self::Groups(size, scales))
            }
            (first, _) => (std::mem::discriminant(&first) == std::mem::discriminant(other)).then_some(first),
        }
    }
}

impl Quant {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Encode(_) | Self::EncodePlanes(_) => "quantize",
            Self::Decode(_) => "dequantize",
            Self::Table(..) => "int8_table",
            Self::Dynamic(_) => "dynamic_int8_conv",
            Self::Static(op, ..) => match &**op {
                Op::Linear(_) => "int8_linear",
                Op::Conv(conv) if conv.is_depthwise() => "int8_depthwise_conv",
                Op::Conv(_) => "int8_conv",
                Op::ConvTranspose(..) => "int8_transposed_conv",
                Op::Binary(Binary::Add, _) => "int8_add",
                Op::Binary(Binary::Sub, _) => "int8_subtract",
                Op::Binary(..) => "int8_multiply",
                Op::Pool(Pool::Max, ..) => "int8_max_pool",
                Op::Pool(..) => "int8_average_pool",
                _ => "int8_mean",
            },
        }
    }

    /// The result's type, for operands that are all of one type.
    pub(crate) fn result_type(&self, operands: DType) -> Option<DType> {
        match (self, operands) {
            (Self::Encode(_) | Self::EncodePlanes(_), DType::F32) | (Self::Static(..), DType::U8) => {
                Some(DType::U8)
            }
            (Self::Decode(_), DType::U8) | (Self::Dynamic(_), DType::F32) => Some(DType::F32),
            (Self::Table(_, dtype @ (DType::U8 | DType::I8)), DType::U8 | DType::I8) => Some(*dtype),
            _ => None,
        }
    }

    /// The float operation that it stands for, if it is more than a function of one element.
    pub(crate) fn float_op(&self) -> Option<&Op> {
        match self {
            Self::Static(op, ..) | Self::Dynamic(op) => Some(op),
            _ => None,
        }
    }

    /// Whether the order of axes means nothing to it.
    pub(crate) fn is_elementwise(&self) -> bool {
        !matches!(self, Self::EncodePlanes(_))
            && self.float_op().is_none_or(|op| matches!(op, Op::Binary(..)))
    }
}

/// The meaning of `u8` or `i8` elements, if their scale is usable and their zero point is one of them.
pub fn affine(scale: f32, zero_point: i64, dtype: DType) -> Option<Affine> {
    let zero = unsigned(zero_point, dtype)?;
    (scale.is_normal() && scale > 0.0).then_some(Affine { scale, zero })
}

/// The byte that stands for an element of `u8` or `i8`.
fn unsigned(element: i64, dtype: DType) -> Option<u8> {
    match dtype {
        DType::U8 => u8::try_from(element).ok(),
        DType::I8 => u8::try_from(element.checked_add(128)?).ok(),
        _ => None,
    }
}
