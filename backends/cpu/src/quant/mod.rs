//! Computes on bytes.
//!
//! The graph has a quantised model as float operations between conversions. Here each `Quantize` looks back, and has
//! whatever lies between it and the `Dequantize` nodes before it computed on bytes. Those are always unsigned, which is
//! what x86's dot products take beside signed weights, so a file's `i8` is shifted on the way in and out.
//!
//! A dynamically quantised layer is an ordinary one whose [`Coding`](pteron_graph::Coding) says so, which lets the
//! float passes fuse it with its neighbours.

mod encode;
mod layers;
mod passes;
mod routines;

use std::sync::Arc;

use pteron_graph::passes::siblings;
use pteron_graph::{Binary, Dim, Graph, Node, Op, Pool, Private, Role, Shapes, ValueId};
use pteron_quant::{Affine, Clamped};
use pteron_runtime::DType;

pub(crate) use self::layers::{dynamic, would_overflow};
pub(crate) use self::passes::{convert, stop_quantizing, tighten};
pub(crate) use self::routines::prepare;

/// An operation on quantised values.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "each is boxed already, and most are the large one")]
pub(crate) enum Quant {
    /// From f32 to bytes.
    Encode(Clamped),
    /// From bytes to f32.
    Decode(Affine),
    /// Replaces each byte, signed or not, by its entry.
    Table(Box<Table>, DType),
    /// A layer, arithmetic, a pool or a mean, on bytes. With one operand, both affines are its.
    Static(Op, [Affine; 2], Clamped),
}

type Table = [u8; 256];

impl Quant {
    fn add(self, graph: &mut Graph, inputs: &[ValueId]) -> Option<ValueId> {
        graph.add(Op::Private(Arc::new(self)), inputs).ok()
    }

    /// The operation on bytes that makes `value`, and its first operand.
    fn behind(graph: &Graph, value: ValueId) -> Option<(&Self, ValueId)> {
        let (op, inputs) = graph.made_by(value)?;
        Some((op.private()?, inputs[0]))
    }

    /// The float operation that it stands for, if it is more than a function of one element.
    pub fn float_op(&self) -> Option<&Op> {
        if let Self::Static(op, ..) = self { Some(op) } else { None }
    }
}

impl Private for Quant {
    fn name(&self) -> &'static str {
        match self {
            Self::Encode(_) => "quantize",
            Self::Decode(_) => "dequantize",
            Self::Table(..) => "int8_table",
            Self::Static(op, ..) => match op {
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

    fn role(&self) -> Role {
        self.float_op().map_or(Role::Converts, Op::role)
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        match (self, operands) {
            (Self::Encode(_), [DType::F32]) => Some(DType::U8),
            (Self::Static(..), [DType::U8] | [DType::U8, DType::U8]) => Some(DType::U8),
            (Self::Decode(_), [DType::U8]) => Some(DType::F32),
            (Self::Table(_, dtype @ (DType::U8 | DType::I8)), [DType::U8 | DType::I8]) => Some(*dtype),
            _ => None,
        }
    }

    fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        match self {
            Self::Static(op, ..) => op.try_infer(operands, out),
            _ => Some(()),
        }
    }

    fn made_bytes(&self) -> usize {
        self.float_op().map_or(0, Op::made_bytes)
    }
}

/// Joins the two layers of a gate if they quantise their input, so that it is quantised once and the threads meet once.
pub(crate) fn gate(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    siblings::gate(graph, node, &|weights, _| weights.coding().is_dynamic())
}

/// The same for all such layers on one input.
pub(crate) fn merge(graph: &mut Graph) {
    siblings::merge(graph, &|weights, _| weights.coding().is_dynamic());
}

/// What the bytes of a `Quantize` or a `Dequantize` mean, if it has one usable scale, and a zero point that is a byte.
pub(crate) fn affine(graph: &Graph, node: &Node) -> Option<Affine> {
    let bytes = &graph[if matches!(node.op, Op::Dequantize) { node.inputs[0] } else { node.outputs[0] }];
    let scale = graph.element(node.inputs[1])?.to_f64() as f32;
    let offset = match node.inputs[2..] {
        [] => 0,
        [offset] if !graph[offset].dtype.is_float() => graph.element(offset)?.to_i64(),
        _ => return None,
    };
    (scale.is_normal() && scale > 0.0).then_some(Affine { scale, zero: unsigned(offset, bytes.dtype)? })
}

/// The byte that stands for an element of `u8` or `i8`.
fn unsigned(element: i64, dtype: DType) -> Option<u8> {
    match dtype {
        DType::U8 => u8::try_from(element).ok(),
        DType::I8 => u8::try_from(element.checked_add(128)?).ok(),
        _ => None,
    }
}
