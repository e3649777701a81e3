//! Lets a layer take in its weights where they are constant, so that they are packed once.
//!
//! It looks back through casts, dequantisation and rearrangements to the bytes in the file, and keeps those. No wide
//! copy of the weights is made, and a target can still tell that they are integers.

use pteron_runtime::{Buffer, Bytes, DType, Result, Scalar, bail};

use crate::{Binary, Coding, Constant, Conv, Filter, Form, Graph, Linear, Node, Op, ValueId, View, Weights};

/// Longer chains of rearrangements are left to folding.
const MAX_DEPTH: usize = 8;

/// The rule for [`Op::Filter`]. A linear layer whose weights it cannot take becomes a product.
pub fn filter(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (&Op::Filter(filter), &[x, weights, ref bias @ ..]) = (&node.op, &node.inputs[..]) else {
        return None;
    };
    let bias = bias.first().copied();
    let constant_bias = bias.and_then(|bias| evaluated(graph, bias));
    let (result, rest) = match (bound(graph, filter, weights, constant_bias.as_ref()), filter.form) {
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
    let stored = Stored::of(graph, matrix, 0)?;
    let &[inputs, outputs] = stored.elements.shape().last_chunk()?;
    let stored = stored.rearranged(&|view| Some(view.reshape(&[inputs, outputs])?.permute(&[1, 0])))?;
    graph.add(Op::Linear(Linear { weights: stored.weights(1, None)?, activation: None }), &[x]).ok()
}

/// What [`Op::Dequantize`] makes of these operands, which must be constants.
pub fn dequantize(graph: &Graph, operands: &[ValueId]) -> Result<Constant> {
    let constants = operands.iter().map(|&id| graph[id].constant.as_ref()).collect::<Option<Vec<_>>>();
    let Some([x, scales, offsets @ ..]) = constants.as_deref() else {
        bail!("its operands are not constant")
    };
    x.dequantized(scales, offsets.first().copied())
}

/// The constant that `value` is, or that it is dequantised from constants to.
fn evaluated(graph: &Graph, value: ValueId) -> Option<Constant> {
    match graph.made_by(value) {
        Some((Op::Dequantize, operands)) => dequantize(graph, operands).ok(),
        _ => graph[value].constant.clone(),
    }
}

fn bound(
    graph: &Graph,
    Filter { form, is_dynamic }: Filter,
    value: ValueId,
    bias: Option<&Constant>,
) -> Option<Op> {
    let packed = (is_dynamic && matches!(form, Form::Linear)).then(|| nibbles(graph, value, bias)).flatten();
    let weights = packed.or_else(|| {
        // A transposed filter's output channels are split by group.
        let output_axes = 1 + usize::from(matches!(form, Form::Transposed(..)));
        let stored = Stored::of(graph, value, 0)?;
        let is_integer = stored.scales.is_some();
        let mut weights = stored.weights(output_axes, bias)?;
        weights.set_dynamic(is_dynamic && is_integer);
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

/// The elements, the scales and the one offset of a value that is dequantised from constants.
fn dequantized_from(graph: &Graph, value: ValueId) -> Option<(&Constant, &Constant, i64)> {
    let (Op::Dequantize, [x, scales, offsets @ ..]) = graph.made_by(value)? else { return None };
    let constant = |id: &ValueId| graph[*id].constant.as_ref();
    let offset =
        offsets.first().map_or(Some(Scalar::Int(0)), |offsets| constant(offsets)?.uniform_element())?;
    Some((constant(x)?, constant(scales)?, offset.to_i64()))
}

/// The weights of a linear layer that stay two in a byte.
fn nibbles(graph: &Graph, value: ValueId, bias: Option<&Constant>) -> Option<Weights> {
    let (elements, scales, 8) = dequantized_from(graph, value)? else { return None };
    let (rows, &[outputs, inputs]) = (elements.nibble_rows()?, elements.shape()) else { return None };
    match *scales.shape() {
        [own, groups]
            if own == outputs && scales.dtype() == DType::BF16 && (inputs / groups).is_multiple_of(32) =>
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

/// The constant behind a filter: floats, or the symmetric bytes that they are dequantised from.
struct Stored {
    elements: Constant,
    /// For bytes, the scale of each: a view that repeats, and that is rearranged along with them.
    scales: Option<Constant>,
}

impl Stored {
    fn of(graph: &Graph, value: ValueId, depth: usize) -> Option<Self> {
        if let Some(constant) = &graph[value].constant {
            return constant.is_float().then(|| Self { elements: constant.clone(), scales: None });
        }
        let before = |x: ValueId| Self::of(graph, x, depth + 1);
        match graph.made_by(value).filter(|_| graph[value].is_settled && depth < MAX_DEPTH)? {
            (Op::Cast(DType::F32), &[x]) => before(x),
            (Op::Permute(axes), &[x]) => before(x)?.rearranged(&|view| Some(view.permute(axes))),
            (Op::Reshape(_), &[x]) => before(x)?.rearranged(&|view| view.reshape(&graph[value].bounds())),
            _ => {
                let (elements, scales, offset) = dequantized_from(graph, value)?;
                let scales = Some(scales.with_view(scales.view().expand(elements.shape())?)?);
                match (elements.dtype(), elements.has_nibbles(), offset) {
                    (DType::I8, _, 0) => Some(Self { elements: elements.clone(), scales }),
                    (_, true, 8) => Some(Self { elements: unpacked(graph, elements)?, scales }),
                    _ => None,
                }
            }
        }
    }

    fn rearranged(self, change: &dyn Fn(&View) -> Option<View>) -> Option<Self> {
        let apply = |constant: Constant| constant.with_view(change(constant.view())?);
        Some(Self {
            elements: apply(self.elements)?,
            scales: self.scales.map_or(Some(None), |s| apply(s).map(Some))?,
        })
    }

    /// A layer's weights, if the scales vary only along the first axes, which count its outputs.
    fn weights(self, output_axes: usize, bias: Option<&Constant>) -> Option<Weights> {
        let outputs = self.elements.shape().get(..output_axes)?.iter().product();
        let weights = Weights::new(self.elements, outputs, bias).ok()?;
        let Some(scales) = self.scales else { return Some(weights) };
        let mut view = scales.view().clone();
        let inner = view.shape.split_off(output_axes).into_iter().zip(view.strides.split_off(output_axes));
        if inner.into_iter().any(|(size, stride)| size > 1 && stride > 0) {
            return None;
        }
        let scales = scales.with_view(view)?.floats().ok()?;
        scales.iter().all(|scale| scale.is_finite()).then(|| weights.with_scale(scales))
    }
}

/// Nibbles that have 8 for zero, as signed bytes.
fn unpacked(graph: &Graph, nibbles: &Constant) -> Option<Constant> {
    graph.ensure_allowance(nibbles.view().count()).ok()?;
    let mut bytes = Buffer::copy_of(&nibbles.dense().ok()?).ok()?;
    bytes.iter_mut().for_each(|nibble| *nibble = nibble.wrapping_sub(8));
    Constant::made(Bytes::new(bytes), DType::I8, nibbles.shape()).ok()
}
