//! Lets a layer take in its weights where they are constant, so that they are packed once.
//!
//! It keeps the bytes that the file [stores](super::stored). No wide copy of the weights is made, and a target can still
//! tell that they are integers.

use pteron_runtime::{Buffer, Bytes, DType, Result, bail};

use super::stored::Stored;
use crate::{Binary, Coding, Constant, Conv, Filter, Form, Graph, Linear, Node, Op, ValueId, Weights};

/// The rule for [`Op::Filter`]. A linear layer whose weights it cannot take becomes a product.
pub fn filter(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Filter(filter), &[x, weights, ref bias @ ..]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let bias = bias.first().copied();
    let constant_bias = bias.and_then(|bias| evaluated(graph, bias));
    let (result, rest) = match (bound(graph, filter, [x, weights], constant_bias.as_ref()), filter.form) {
        (Some(op), _) => (graph.add(op, &[x]).ok()?, bias.filter(|_| constant_bias.is_none())),
        (None, Form::Linear) => (multiply(graph, x, weights)?, bias),
        (None, _) => return None,
    };
    let Some(bias) = rest else { return Some(result) };
    let bias = graph.cast(bias, graph[result].dtype).ok()?;
    graph.add(Op::Binary(Binary::Add, None), &[result, bias]).ok()
}

/// The rule for a product with one constant matrix.
pub fn product(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::MatMul, &[x, matrix]) = (&node.op, &node.inputs[..]) else { return None };
    let &[inputs, outputs] = graph[matrix].bounds().last_chunk()?;
    let stored = Stored::of(graph, matrix)?.reshaped(&[inputs, outputs])?.permuted(&[1, 0])?;
    let mut weights = weights(graph, stored, 1, is_quantized(graph, x), None)?;
    weights.takes_bf16 = is_bf16(graph, x);
    graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()
}

/// What [`Op::Dequantize`] or [`Op::Lookup`] makes of these operands, which must be constants.
pub fn dequantize(graph: &Graph, op: &Op, operands: &[ValueId]) -> Result<Constant> {
    let constants = operands.iter().map(|&id| graph[id].constant.as_deref()).collect::<Option<Vec<_>>>();
    match (op, constants.as_deref()) {
        (Op::Lookup, Some([codes, palettes])) => codes.looked_up(palettes),
        (Op::Dequantize, Some([x, scales, rest @ ..])) => x.dequantized(scales, rest),
        _ => bail!("its operands are not constant"),
    }
}

/// The constant that `value` is, or that it is widened or dequantised from constants to.
pub fn evaluated(graph: &Graph, value: ValueId) -> Option<Constant> {
    match graph.made_by(value) {
        Some((op @ (Op::Dequantize | Op::Lookup), operands)) => {
            graph.ensure_allowance(graph[value].max_bytes()).ok()?;
            dequantize(graph, op, operands).ok()
        }
        Some((Op::Cast(DType::F32), &[narrow])) => {
            graph[narrow].constant.as_deref().cloned().filter(Constant::is_float)
        }
        _ => graph[value].constant.as_deref().cloned(),
    }
}

/// Whether the file has integers for a layer's input, perhaps rearranged since.
fn is_quantized(graph: &Graph, x: ValueId) -> bool {
    let makers = std::iter::successors(graph.made_by(x), |(_, inputs)| graph.made_by(*inputs.first()?));
    matches!(makers.take(4).find(|(op, _)| op.role() > crate::Role::Moves), Some((Op::Dequantize, _)))
}

/// Whether the file has bf16 for a layer's input, perhaps widened and rearranged since.
fn is_bf16(graph: &Graph, x: ValueId) -> bool {
    let before = |&value: &ValueId| match graph.made_by(value)? {
        (Op::Cast(DType::F32) | Op::Reshape(_) | Op::Permute(_), &[x]) => Some(x),
        _ => None,
    };
    std::iter::successors(Some(x), before).take(4).any(|value| graph[value].dtype == DType::BF16)
}

fn bound(
    graph: &Graph,
    Filter { form, is_dynamic }: Filter,
    [x, value]: [ValueId; 2],
    bias: Option<&Constant>,
) -> Option<Op> {
    let stored = Stored::of(graph, value)?;
    let packed = (is_dynamic && matches!(form, Form::Linear)).then(|| nibbles(&stored, bias)).flatten();
    let weights = packed.or_else(|| {
        // A transposed filter's output channels are split by group.
        let output_axes = 1 + usize::from(matches!(form, Form::Transposed(..)));
        let mut weights = weights(graph, stored, output_axes, is_dynamic || is_quantized(graph, x), bias)?;
        if is_dynamic && weights.are_bytes() {
            weights.set_coding(Coding::Bytes);
        }
        weights.takes_bf16 = is_bf16(graph, x);
        Some(weights)
    })?;
    Some(match form {
        Form::Linear => Op::Linear(Linear { weights, activation: None }),
        Form::Conv(shape) => Op::Conv(Conv::new(shape, weights)),
        Form::Transposed(shape, extra) => Op::ConvTranspose(Conv::new(shape, weights), extra),
    })
}

/// `x` times the transpose of `rows`.
fn multiply(graph: &mut Graph, mut x: ValueId, rows: ValueId) -> Option<ValueId> {
    let (rows, is_vector) = (graph.cast(rows, graph[x].dtype).ok()?, graph[x].rank() == 1);
    let matrix = graph.permute(rows, &[1, 0]).ok()?;
    if is_vector {
        x = graph.regroup(x, [None, Some(0)]).ok()?;
    }
    let result = graph.add(Op::MatMul, &[x, matrix]).ok()?;
    if is_vector { graph.regroup(result, [Some(1)]).ok() } else { Some(result) }
}

/// The weights of a dynamic linear layer that stay two in a byte.
fn nibbles(stored: &Stored, bias: Option<&Constant>) -> Option<Weights> {
    let (Some(8.0), Some(scales)) = (stored.offset(), &stored.affine[0]) else { return None };
    let (rows, &[outputs, inputs]) = (stored.codes.nibble_rows()?, stored.codes.shape()) else { return None };
    match *scales.shape() {
        [own, groups]
            if own == outputs
                && (groups > 1 || scales.dtype() == DType::BF16)
                && scales.is_float()
                && (inputs / groups).is_multiple_of(32) =>
        {
            Weights::of_nibbles(rows, inputs, Coding::Groups(inputs / groups, vec![scales.clone()]), bias)
                .ok()
        }
        _ => {
            let scales = scales.with_view(scales.view().expand(&[outputs, 1])?)?.floats().ok()?;
            Some(Weights::of_nibbles(rows, inputs, Coding::Nibbles, bias).ok()?.with_scale(scales))
        }
    }
}

/// A layer's weights, whose first axes count its outputs. Integer kernels take only bytes, so `wants_bytes` gives up
/// the packing of nibbles for those.
fn weights(
    graph: &Graph,
    stored: Stored,
    output_axes: usize,
    wants_bytes: bool,
    bias: Option<&Constant>,
) -> Option<Weights> {
    let (codes, outputs) = (&stored.codes, stored.codes.shape().get(..output_axes)?.iter().product());
    if stored.palettes.is_none() && stored.affine[0].is_none() {
        return Weights::new(stored.codes, outputs, bias).ok();
    }
    let scales = channel_scales(&stored, output_axes);
    let bytes = match (codes.dtype(), codes.bits(), stored.offset()) {
        _ if scales.is_none() => None,
        (DType::I8, 8, Some(0.0)) => Some(codes.clone()),
        (DType::U8, 4, Some(8.0)) if wants_bytes => unpacked(graph, codes),
        _ => None,
    };
    match bytes.zip(scales) {
        Some((bytes, scales)) => Some(Weights::new(bytes, outputs, bias).ok()?.with_scale(scales)),
        None => Weights::of_coded(stored.matrix(output_axes)?, bias).ok(),
    }
}

/// A scale for each output, if they vary along no other axis.
fn channel_scales(stored: &Stored, output_axes: usize) -> Option<Vec<f32>> {
    let (scales, mut shape) = (stored.affine[0].as_ref()?, stored.codes.shape().to_vec());
    shape[output_axes..].fill(1);
    let scales = scales.with_view(scales.view().expand(&shape)?)?.floats().ok()?;
    scales.iter().all(|scale| scale.is_finite()).then_some(scales)
}

/// Nibbles that have 8 for zero, as signed bytes.
fn unpacked(graph: &Graph, nibbles: &Constant) -> Option<Constant> {
    graph.ensure_allowance(nibbles.view().count()).ok()?;
    let mut bytes = Buffer::copy_of(&nibbles.dense().ok()?).ok()?;
    bytes.iter_mut().for_each(|nibble| *nibble = nibble.wrapping_sub(8));
    Constant::made(Bytes::new(bytes), DType::I8, nibbles.shape()).ok()
}
