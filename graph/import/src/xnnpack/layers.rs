//! The nodes that have weights.

use pteron_graph::{Binary, Constant, ConvShape, Filter, Form, Op, ValueId, View};
use pteron_runtime::{Result, ensure, error};
use pteron_schema::xnn::{self, Op as Kind};

use super::nodes::window;
use super::values::Values;

/// Says that a filter is `[inputs, outputs]`, or that a product's second operand is transposed.
const TRANSPOSED: u32 = 0x1;

/// How a filter's axes become those that the graph has for it.
enum Order<'a> {
    Permuted(&'a [usize]),
    Reshaped(&'a [usize]),
}

fn filter(values: &mut Values, id: u32, order: Order, output_axes: usize) -> Result<ValueId> {
    let Some(stored) = values.stored(id)? else {
        let computed = values.float(id)?;
        return match order {
            Order::Permuted(axes) => values.graph.permute(computed, axes),
            Order::Reshaped(shape) => values.graph.reshape(computed, shape),
        };
    };
    // The integers are rearranged, and not what they mean, since scales are counted by output channel.
    let view: Option<View> = match order {
        Order::Permuted(axes) => (stored.shape().len() == axes.len()).then(|| stored.view().permute(axes)),
        Order::Reshaped(shape) => {
            pteron_runtime::element_count(shape).and_then(|_| stored.view().reshape(shape))
        }
    };
    let rearranged: Option<Constant> = view.and_then(|view| stored.with_view(view));
    let rearranged =
        rearranged.ok_or_else(|| error!(InvalidFile, "its filter has shape {:?}", stored.shape()))?;
    values.real(id, rearranged, Some(output_axes))
}

fn add_bias(values: &mut Values, result: ValueId, id: u32) -> Result<ValueId> {
    if !Values::is_present(&id) {
        return Ok(result);
    }
    let bias = values.get(id)?;
    values.apply(Op::Binary(Binary::Add, None), &mut [result, bias])
}

fn layer(
    values: &mut Values,
    form: Form,
    input: u32,
    filter: ValueId,
    bias: u32,
    outputs: usize,
) -> Result<ValueId> {
    let (op, x) = (Op::Filter(Filter { form, is_dynamic: values.is_dynamic(input)? }), values.float(input)?);
    let terms = Values::is_present(&bias).then(|| values.float(bias)).transpose()?;
    // One that is computed is broadcast, as any sum is.
    let Some(mut terms) = terms.filter(|&terms| values.graph[terms].is_settled) else {
        let result = values.graph.add(op, &[x, filter])?;
        return add_bias(values, result, bias);
    };
    let count = values.graph[terms].count();
    ensure!(count == outputs, InvalidFile, "a layer of {outputs} outputs has {count} biases");
    if values.graph[terms].rank() != 1 {
        terms = values.graph.reshape(terms, &[outputs])?;
    }
    values.graph.add(op, &[x, filter, terms])
}

pub(super) fn fully_connected(values: &mut Values, n: xnn::FullyConnected) -> Result<ValueId> {
    let axes = if n.flags() & TRANSPOSED == 0 { [0, 1] } else { [1, 0] };
    let filter = filter(values, n.filter(), Order::Permuted(&axes), 1)?;
    let outputs = values.graph[filter].shape[0].bound;
    layer(values, Form::Linear, n.input(), filter, n.bias(), outputs)
}

pub(super) fn convolution(values: &mut Values, kind: Kind, n: xnn::Convolution) -> Result<ValueId> {
    let groups = n.groups() as usize;
    let [inputs, outputs] =
        [n.group_inputs(), n.group_outputs()].map(|size| (size as usize).saturating_mul(groups));
    let shape = ConvShape { window: window!(n), groups, inputs, outputs };
    ensure!(shape.is_valid(), InvalidFile, "it is no valid convolution: {shape:?}");
    let [_, height, width, depth] = shape.filter_shape();
    let by_group = [groups, outputs / groups, height, width, depth];
    let (form, order, output_axes) = match kind {
        Kind::DepthwiseConv => (Form::Conv(shape), Order::Permuted(&[3, 1, 2, 0]), 1),
        Kind::TransposedConv => (
            Form::Transposed(shape, [n.extra_h() as usize, n.extra_w() as usize]),
            Order::Reshaped(&by_group),
            2,
        ),
        _ => (Form::Conv(shape), Order::Permuted(&[0, 1, 2, 3]), 1),
    };
    let filter = filter(values, n.filter(), order, output_axes)?;
    ensure!(values.graph[filter].is_settled, Unsupported, "its filter is not constant");
    layer(values, form, n.input(), filter, n.bias(), outputs)
}

/// `value` with its last two axes swapped.
fn transposed(values: &mut Values, id: u32) -> Result<ValueId> {
    let value = values.float(id)?;
    let mut axes: Vec<usize> = (0..values.graph[value].rank()).collect();
    axes.last_chunk_mut::<2>().ok_or_else(|| error!(InvalidFile, "value {id} is no matrix"))?.reverse();
    values.graph.permute(value, &axes)
}

pub(super) fn matmul(values: &mut Values, n: xnn::Binary) -> Result<ValueId> {
    let left = values.float(n.left())?;
    let right =
        if n.flags() & TRANSPOSED == 0 { values.float(n.right())? } else { transposed(values, n.right())? };
    values.apply(Op::MatMul, &mut [left, right])
}

/// Written out, for the passes to recognise like any other attention.
pub(super) fn attention(values: &mut Values, n: xnn::Attention) -> Result<ValueId> {
    let query = values.compute(Op::Binary(Binary::Mul, None), &[n.query(), n.scale()])?;
    let (key, value) = (transposed(values, n.key())?, values.float(n.value())?);
    let scores = values.apply(Op::MatMul, &mut [query, key])?;
    let logits = add_bias(values, scores, n.mask())?;
    let weights = values.graph.add(Op::Softmax, &[logits])?;
    values.apply(Op::MatMul, &mut [weights, value])
}
