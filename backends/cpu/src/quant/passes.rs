//! The rules for quantised graphs.

use pteron_runtime::DType;

use super::encode::table;
use super::{Clamped, Quant, Stored};
use crate::graph::{Graph, Linear, Node, Op, Pool, ValueId};

/// Makes a product with dequantised weights a linear layer, before folding turns those into floats.
pub(crate) fn bind(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[x, matrix]) = (&node.op, &node.inputs[..]) else { return None };
    let (stored, axis) = match graph.made_by(matrix)? {
        (Op::Permute(axes), &[rows]) if axes[..] == [1, 0] => (Stored::dequantized(graph, rows)?, 0),
        _ => (Stored::dequantized(graph, matrix)?, 1),
    };
    let &[_, outputs] = &graph[matrix].bounds()[..] else { return None };
    let filter = stored.constant.with_view(stored.constant.view().permute(&[axis, 1 - axis]))?;
    let weights = stored.weights(filter, axis, outputs, None)?;
    graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()
}

/// Replaces dequantise, operate, quantise by the operation on bytes.
pub(crate) fn fuse(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Quant(Quant::Encode(to)), &[x]) = (&node.op, &node.inputs[..]) else { return None };
    graph.in_bytes(x, to, 0)
}

/// Merges tables, and gives one that only clamps to the operation before it.
pub(crate) fn tighten(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Quant(Quant::Table(entries, dtype)), &[x]) = (&node.op, &node.inputs[..]) else { return None };
    if matches!(graph.made_by(x)?.0, Op::Quant(Quant::Table(..))) {
        return graph.look_up(x, **entries, *dtype).ok();
    }
    let clamp = |byte: u8| byte.min(entries[255]).max(entries[0]);
    let (Op::Quant(op), inputs) =
        graph.made_only_for(x).filter(|_| *dtype == DType::U8 && **entries == table(clamp))?
    else {
        return None;
    };
    let (mut op, inputs) = (op.clone(), inputs.to_vec());
    let to = match &mut op {
        Quant::Static(op, ..) if matches!(**op, Op::Pool(Pool::Max, ..)) => return None,
        Quant::Static(.., to) | Quant::Encode(to) => to,
        _ => return None,
    };
    *to = Clamped { min: clamp(to.min), max: clamp(to.max), ..*to };
    graph.add(Op::Quant(op), &inputs).ok()
}

/// Quantises a network's NCHW input straight into pixels.
pub(crate) fn read_planes(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Permute(axes), &[bytes]) = (&node.op, &node.inputs[..]) else { return None };
    let (&Op::Quant(Quant::Encode(to)), &[planes]) = graph.made_only_for(bytes)? else { return None };
    (axes[..] == [0, 2, 3, 1]).then(|| graph.add(Op::Quant(Quant::EncodePlanes(to)), &[planes]).ok())?
}
