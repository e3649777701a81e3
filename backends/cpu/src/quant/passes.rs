//! The rules for quantised graphs.

use pteron_graph::{Coding, Graph, Node, Op, Pool, ValueId};
use pteron_runtime::DType;

use super::encode::{encode, look_up, table, with_sign};
use super::{Clamped, Quant, affine, unsigned, would_overflow};

/// Replaces the graph's conversions of whole tensors, and with each `Quantize` the operation before it.
pub(crate) fn convert(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    match &node.op {
        Op::Dequantize => {
            let (from, bytes) = (affine(graph, node)?, with_sign(graph, node.inputs[0], DType::U8)?);
            Quant::Decode(from).add(graph, &[bytes])
        }
        Op::Quantize(dtype, range) => {
            let (min, max) = (unsigned(*range.start(), *dtype)?, unsigned(*range.end(), *dtype)?);
            let to = (min <= max).then_some(Clamped { affine: affine(graph, node)?, min, max })?;
            let bytes = encode(graph, node.inputs[0], to, 0)?;
            with_sign(graph, bytes, *dtype)
        }
        _ => None,
    }
}

/// Computes a dynamic layer in floats if its sums could pass 32 bits.
pub(crate) fn stop_quantizing(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let mut op = would_overflow(node.op.layer()?.0).then(|| node.op.clone())?;
    op.weights_mut()?.set_coding(Coding::Plain);
    graph.add(op, &node.inputs).ok()
}

/// Merges tables, and gives one that only clamps to the operation before it.
pub(crate) fn tighten(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Quant::Table(entries, dtype), &[x]) = (node.op.private()?, &node.inputs[..]) else { return None };
    if matches!(Quant::behind(graph, x)?.0, Quant::Table(..)) {
        return look_up(graph, x, **entries, *dtype);
    }
    let clamp = |byte: u8| byte.min(entries[255]).max(entries[0]);
    let (op, inputs) = graph.made_only_for(x).filter(|_| *dtype == DType::U8 && **entries == table(clamp))?;
    let (mut op, inputs) = (op.private::<Quant>()?.clone(), inputs.to_vec());
    let to = match &mut op {
        Quant::Static(Op::Pool(Pool::Max, ..), ..) => return None,
        Quant::Static(.., to) | Quant::Encode(to) => to,
        _ => return None,
    };
    *to = Clamped { min: clamp(to.min), max: clamp(to.max), ..*to };
    op.add(graph, &inputs)
}
