//! What nodes do. Images are `[batch, height, width, channels]`.
//!
//! No operation promotes: operands that are combined have one type, and a conversion is a node of its own.

mod attention;
mod call;
mod layers;
mod movement;

use std::any::Any;
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use pteron_runtime::{DType, Scalar};

pub use self::attention::{Attention, Heads, Layout};
pub use self::call::{Argument, Call, Size};
pub use self::layers::{Conv, Filter, Form, GroupNorm, Linear, Norm, Pairing};
pub use self::movement::{Pad, Slice};
use crate::{Binary, Coding, Compare, Dim, Math, Pool, Reduction, Shapes, Unary, View, Weights, Window};

#[derive(Clone, Debug)]
pub enum Op {
    // Element-wise. The operands broadcast.
    Unary(Unary),
    /// It may apply a function to its result.
    Binary(Binary, Option<Unary>),
    Math(Math),
    Compare(Compare),
    /// The second operand where the first holds, and the third elsewhere.
    Select,
    /// It always rounds, even to the type that its operand has: see [`Node::may_widen`](crate::Node::may_widen).
    Cast(DType),
    /// `round(x / scale) + offset`, limited to a range of an integer type, with operands as for `Dequantize`.
    Quantize(DType, RangeInclusive<i64>),
    /// `(x - offset) × scale + term` in f32, of operands `x`, a scale, and perhaps an offset and a term. Only a constant
    /// `x` may be floats, or have a term or a float for its offset.
    ///
    /// A parameter with no axes is for the whole tensor. Otherwise it has the rank of `x`, and cuts each axis into as
    /// many equal blocks as it has entries there. So one form serves tensors, channels and groups.
    Dequantize,

    /// The entries of palettes, in f32, at the positions that a constant of unsigned codes has. The second operand is
    /// cut into blocks like a scale, and has one more axis, with an entry for each code that there can be.
    Lookup,

    // Movement.
    Copy,
    /// An unknown size stands for whatever is left. That is ambiguous for an empty tensor, so rules name the
    /// operand's own axes where they can: see [`Graph::regroup`](crate::Graph::regroup).
    Reshape(Vec<Dim>),
    /// Axis `j` of the result is axis `self[j]` of the operand.
    Permute(Vec<usize>),
    /// Repeats the operand to these sizes.
    Broadcast(Vec<Dim>),
    /// This number, in the operand's shape.
    Fill(Scalar, DType),
    Slice(Slice),
    /// Copies a view of an operand whose shape is static. Only passes make it.
    Strided(View),
    Pad(Pad),
    /// Joins the operands along this axis.
    Concat(usize),
    /// Whole slices along this axis, which the axes of the second operand replace. An index out of range is an error.
    Take(usize),
    /// One element for each of the second operand, which gives its index along this axis.
    Gather(usize),
    /// A copy of the first operand, into which the third is put, or added, where `Gather` with the second would read.
    /// The third may be a single number.
    Scatter {
        axis: usize,
        adds: bool,
    },

    // Reductions.
    /// Over a run of axes, which stay with size 1.
    Reduce(Reduction, Range<usize>),
    Pool(Pool, Window, Option<Unary>),
    /// The i32 position of each window's largest element, counted column by column.
    ArgMaxPool(Window),

    // Heavy.
    /// `[.., m, k] × [.., k, n]`. The leading axes broadcast.
    MatMul,
    /// A layer as importers write it: the operands are the input, the filter and perhaps a bias.
    Filter(Filter),
    /// A layer whose weights a pass has found to be constant, and has taken in. A second operand is a residual of the
    /// result's rank, added before the activation. So it is for the next two.
    Linear(Linear),
    Conv(Conv),
    /// With what to add to the height and width.
    ConvTranspose(Conv, [usize; 2]),
    /// Bilinear, to this height and width, with or without aligned corners.
    Resize([usize; 2], bool),

    // Composites.
    /// Over the last axis.
    Softmax,
    Norm(Norm),
    GroupNorm(Box<GroupNorm>),
    /// The function of the first half of the last axis, times its second half.
    Gate(Unary),
    /// Rotary position embedding, of operands `x`, `cos` and `sin`, which broadcast.
    Rotate(Pairing),
    Attention(Box<Attention>),

    // State.
    /// The version of this entry of [`Graph::states`](crate::Graph::states) that a run of the graph starts with.
    Read(usize),
    /// The next version of that state, whose present one is the first operand. It holds what the second does.
    Write(usize),

    /// Whatever else a standard kernel does.
    Call(Call),
    Private(Arc<dyn Private>),
}

/// An operation that a target adds as it legalises, and that no other target ever sees.
pub trait Private: Any + Send + Sync {
    fn name(&self) -> &'static str;
    fn role(&self) -> Role;
    fn result_type(&self, operands: &[DType]) -> Option<DType>;
    /// Turns `out`, which is the first operand's shape, into the result's, if the operands fit.
    fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()>;
    /// The bytes of the numbers that it holds apart from the file's.
    fn made_bytes(&self) -> usize;
}

impl fmt::Debug for dyn Private {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How much an operation does, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It needs no copy.
    Renames,
    Moves,
    Converts,
    /// Its time is bounded by the size of its operands and results.
    Computes,
    Heavy,
}

impl Op {
    /// What profiles and errors call it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Unary(function) => function.name(),
            Self::Binary(function, _) => function.name(),
            Self::Math(function) => function.name(),
            Self::Compare(_) => "compare",
            Self::Select => "select",
            Self::Cast(_) => "cast",
            Self::Quantize(..) => "quantize",
            Self::Dequantize => "dequantize",
            Self::Lookup => "lookup",
            Self::Copy => "copy",
            Self::Reshape(_) => "reshape",
            Self::Permute(_) => "permute",
            Self::Broadcast(_) => "broadcast",
            Self::Fill(..) => "fill",
            Self::Slice(_) => "slice",
            Self::Strided(view) if view.as_permutation().is_some() && !view.is_contiguous() => "transpose",
            Self::Strided(view) if view.runs().iter().any(|&(_, stride)| stride == 0) => "broadcast",
            Self::Strided(_) => "slice",
            Self::Pad(_) => "pad",
            Self::Concat(_) => "concat",
            Self::Take(_) => "take",
            Self::Gather(_) => "gather_elements",
            Self::Scatter { .. } => "scatter",
            Self::Reduce(reduction, _) => reduction.name(),
            Self::Pool(Pool::Max, ..) => "max_pool",
            Self::Pool(..) => "average_pool",
            Self::ArgMaxPool(_) => "argmax_pool",
            Self::MatMul => "matmul",
            Self::Filter(Filter { form: Form::Linear, .. }) => "linear",
            Self::Linear(linear) => match linear.weights.coding() {
                Coding::Plain | Coding::Blocks(_) => "linear",
                Coding::Bytes | Coding::BytesAtOnce(_) => "dynamic_int8_linear",
                Coding::Nibbles | Coding::Groups(..) => "dynamic_int4_linear",
            },
            Self::Conv(conv) | Self::ConvTranspose(conv, _) if conv.weights.coding().is_dynamic() => {
                "dynamic_int8_conv"
            }
            Self::Conv(conv) if conv.is_depthwise() => "depthwise_conv",
            Self::Conv(_) | Self::Filter(Filter { form: Form::Conv(_), .. }) => "conv",
            Self::ConvTranspose(..) | Self::Filter(_) => "transposed_conv",
            Self::Resize(..) => "resize",
            Self::Softmax => "softmax",
            Self::Norm(Norm { subtracts_mean: true, .. }) => "layer_norm",
            Self::Norm(_) => "rms_norm",
            Self::GroupNorm(_) => "group_norm",
            Self::Gate(_) => "gate",
            Self::Rotate(_) => "rotary_embedding",
            Self::Attention(_) => "attention",
            Self::Read(_) => "read_state",
            Self::Write(_) => "write_state",
            Self::Call(call) => call.kernel.name(),
            Self::Private(op) => op.name(),
        }
    }

    pub fn role(&self) -> Role {
        match self {
            Self::Reshape(_) | Self::Read(_) => Role::Renames,
            Self::Copy | Self::Permute(_) | Self::Broadcast(_) | Self::Fill(..) | Self::Slice(_) => {
                Role::Moves
            }
            Self::Strided(_) | Self::Pad(_) | Self::Concat(_) | Self::Write(_) => Role::Moves,
            Self::Cast(_) | Self::Quantize(..) | Self::Dequantize | Self::Lookup => Role::Converts,
            Self::Unary(_) | Self::Binary(..) | Self::Math(_) | Self::Compare(_) | Self::Select => {
                Role::Computes
            }
            Self::Take(_) | Self::Gather(_) | Self::Scatter { .. } | Self::Reduce(..) => Role::Computes,
            Self::Resize(..) | Self::Softmax | Self::Norm(_) | Self::Gate(_) | Self::Rotate(_) => {
                Role::Computes
            }
            Self::GroupNorm(_) => Role::Computes,
            Self::Pool(..) | Self::ArgMaxPool(_) | Self::MatMul | Self::Filter(_) | Self::Linear(_) => {
                Role::Heavy
            }
            Self::Conv(_) | Self::ConvTranspose(..) | Self::Attention(_) => Role::Heavy,
            Self::Call(call) if call.kernel.is_costly() => Role::Heavy,
            Self::Call(_) => Role::Computes,
            Self::Private(op) => op.role(),
        }
    }

    /// Whether each element of the result comes from the same position in each operand.
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Unary(_) | Binary(..) | Math(_) | Compare(_) | Select | Cast(_) | Quantize(..) | Dequantize
        )
    }

    /// Whether it does more than make its results, so that it may be neither dropped nor shared.
    // Inlined, its tests of a call's fields are hoisted out of loops for any operation, which valgrind reports.
    #[inline(never)]
    pub fn has_effects(&self) -> bool {
        match self {
            Self::Call(call) => call.has_effects(),
            op => matches!(op, Self::Write(_)),
        }
    }

    /// Whether its results follow from its operands alone, so that it could be run at load.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::Call(call) => !call.has_effects() && !call.has_variables(),
            Self::Reshape(sizes) | Self::Broadcast(sizes) => {
                sizes.iter().all(|dim| !matches!(dim.extent, crate::Extent::Scalar(_)))
            }
            op => !matches!(op, Self::Read(_) | Self::Write(_)),
        }
    }

    /// The operation itself, if it is private and of this type.
    pub fn private<T: Private>(&self) -> Option<&T> {
        let Self::Private(op) = self else { return None };
        (&**op as &dyn Any).downcast_ref()
    }

    /// The function that it applies last, if it has room for one.
    pub fn activation_mut(&mut self) -> Option<&mut Option<Unary>> {
        match self {
            Self::Binary(_, then) | Self::Pool(_, _, then) => Some(then),
            Self::GroupNorm(norm) => Some(&mut norm.activation),
            Self::Linear(Linear { activation, .. })
            | Self::Conv(Conv { activation, .. })
            | Self::ConvTranspose(Conv { activation, .. }, _) => Some(activation),
            _ => None,
        }
    }

    /// If it is a layer that has taken in its weights: those, and its activation.
    pub fn layer(&self) -> Option<(&Weights, Option<Unary>)> {
        match self {
            Self::Linear(Linear { weights, activation })
            | Self::Conv(Conv { weights, activation, .. })
            | Self::ConvTranspose(Conv { weights, activation, .. }, _) => Some((weights, *activation)),
            _ => None,
        }
    }

    pub fn weights_mut(&mut self) -> Option<&mut Weights> {
        match self {
            Self::Linear(Linear { weights, .. })
            | Self::Conv(Conv { weights, .. })
            | Self::ConvTranspose(Conv { weights, .. }, _) => Some(weights),
            _ => None,
        }
    }

    /// The weights of a layer that has no activation yet.
    pub fn bare_weights_mut(&mut self) -> Option<&mut Weights> {
        self.layer()?.1.is_none().then(|| self.weights_mut())?
    }

    /// The bytes of the numbers that it holds apart from the file's.
    pub fn made_bytes(&self) -> usize {
        match self {
            Self::Norm(Norm { gamma, beta, .. }) => {
                [gamma, beta].into_iter().flatten().map(|numbers| size_of_val(&numbers[..])).sum()
            }
            Self::GroupNorm(norm) => 2 * size_of_val(&norm.gamma[..]),
            Self::Private(op) => op.made_bytes(),
            op => op.layer().map_or(0, |(weights, _)| weights.made_bytes()),
        }
    }
}
