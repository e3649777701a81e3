//! Recognises a layer whose input is quantised by its own range, as an undelegated file spells that out.

use pteron_runtime::DType;

use super::call_behind;
use crate::{Call, Coding, Graph, Node, Op, ValueId};

/// With more inputs to an output, a sum of products of bytes could pass 32 bits.
const MAX_DEPTH: usize = i32::MAX as usize / 255 / 128;
/// How many rearrangements may stand between the conversions and the layer.
const MAX_MOVES: usize = 4;

/// The rule for a layer with bytes for weights.
pub fn quantize_input(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (weights, _) =
        node.op.layer().filter(|(weights, _)| weights.are_bytes() && !weights.coding().is_dynamic())?;
    let (mut x, mut moves) = (node.inputs[0], Vec::new());
    while let Some((op @ (Op::Reshape(_) | Op::Permute(_)), &[before])) =
        graph.made_by(x).filter(|_| moves.len() < MAX_MOVES)
    {
        moves.push(op.clone());
        x = before;
    }
    let (mut x, coding) = unconverted(graph, x)?;
    let keeps_tokens = matches!(node.op, Op::Linear(_))
        && moves.iter().all(|op| matches!(op, Op::Reshape(_)))
        && graph[x].shape.last()?.bound == weights.shape()[1];
    let depth = weights.shape().iter().product::<usize>() / weights.outputs();
    if depth > MAX_DEPTH || (matches!(coding, Coding::Bytes) && !keeps_tokens) {
        return None;
    }
    let mut op = node.op.clone();
    op.weights_mut()?.set_coding(coding);
    for step in moves.into_iter().rev() {
        x = graph.add(step, &[x]).ok()?;
    }
    graph.add(op, &[&[x], &node.inputs[1..]].concat()).ok()
}

/// What `value` was before it went to bytes and back, by parameters that were chosen for it, and how they were.
fn unconverted(graph: &Graph, value: ValueId) -> Option<(ValueId, Coding)> {
    let (back, &[bytes, scale, zero]) = call_behind(graph, value)? else { return None };
    let (there, &[x, ref parameters @ ..]) = call_behind(graph, bytes)? else { return None };
    let (choice, chosen_for) = call_behind(graph, scale)?;
    let is_own = chosen_for == [x]
        && parameters == [scale, zero]
        && graph.nodes[graph[scale].producer?].outputs == [scale, zero];
    let range =
        |call: &Call, first: usize| Some([call.number(first)?.to_i64(), call.number(first + 1)?.to_i64()]);
    let whole = match graph[bytes].dtype {
        DType::I8 => [-128, 127],
        DType::U8 => [0, 255],
        _ => return None,
    };
    if !is_own || [graph[x].dtype, graph[value].dtype] != [DType::F32; 2] || range(there, 3)? != whole {
        return None;
    }
    let coding = match [choice, there, back]
        .map(|call| call.name().trim_start_matches("quantized_decomposed::"))
    {
        [
            "choose_qparams.Tensor_out",
            "quantize_per_tensor.Tensor_out",
            "dequantize_per_tensor.Tensor_out",
        ] => {
            let least = choice.number(3)?.to_f64() as f32;
            (range(choice, 1)? == whole && least.is_normal() && least > 0.0)
                .then_some(Coding::BytesAtOnce(least))?
        }
        ["choose_qparams_per_token_asymmetric.out", "quantize_per_token.out", "dequantize_per_token.out"] => {
            (whole[0] < 0).then_some(Coding::Bytes)?
        }
        _ => return None,
    };
    Some((x, coding))
}
