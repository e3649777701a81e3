//! The nodes that have weights.

use pteron_cpu::graph::{Binary, Constant, Conv, ConvShape, Linear, Op, ValueId};
use pteron_runtime::{Result, ensure, error};
use pteron_schema::xnn::{self, Op as Kind};

use crate::nodes::window;
use crate::values::Values;

/// Says that a filter is `[inputs, outputs]`, or that a product's second operand is transposed.
const TRANSPOSED: u32 = 0x1;

fn permuted(constant: &Constant, axes: &[usize]) -> Result<Constant> {
    let view = (constant.shape().len() == axes.len()).then(|| constant.view().permute(axes));
    view.and_then(|view| constant.with_view(view))
        .ok_or_else(|| error!(InvalidFile, "its filter has shape {:?}", constant.shape()))
}

/// The bias, if the node has a constant one. One that is computed is added by [`add_bias`].
fn constant_bias(values: &Values, id: u32) -> Result<Option<Constant>> {
    if Values::is_present(&id) { values.constant(id) } else { Ok(None) }
}

fn add_bias(values: &mut Values, result: ValueId, id: u32) -> Result<ValueId> {
    if !Values::is_present(&id) {
        return Ok(result);
    }
    let bias = values.float(id)?;
    values.graph.add(Op::Binary(Binary::Add, None), &[result, bias])
}

fn layer(
    values: &mut Values,
    input: u32,
    bias: u32,
    op: impl FnOnce(&Values, Option<&Constant>) -> Result<Op>,
) -> Result<ValueId> {
    let constant = constant_bias(values, bias)?;
    let result = values.layer(op(values, constant.as_ref())?, input)?;
    if constant.is_some() { Ok(result) } else { add_bias(values, result, bias) }
}

pub(crate) fn fully_connected(values: &mut Values, n: xnn::FullyConnected) -> Result<ValueId> {
    let axes = if n.flags() & TRANSPOSED == 0 { [0, 1] } else { [1, 0] };
    let linear = |weights| Op::Linear(Linear { weights, activation: None });
    if values.multiplies_nibbles(n.filter(), n.input())? {
        ensure!(axes == [0, 1], Unsupported, "its 4-bit filter is transposed");
        return layer(values, n.input(), n.bias(), |values, bias| {
            values.nibble_weights(n.filter(), bias).map(linear)
        });
    }
    if let Some(filter) = values.filter(n.filter())? {
        let filter = permuted(&filter, &axes)?;
        let outputs = filter.shape()[0];
        return layer(values, n.input(), n.bias(), |values, bias| {
            values.weights(n.filter(), filter, outputs, bias).map(linear)
        });
    }
    let (mut x, filter) = (values.float(n.input())?, values.float(n.filter())?);
    let graph = &mut *values.graph;
    let (matrix, is_vector) = (graph.permute(filter, &[axes[1], axes[0]])?, graph[x].rank() == 1);
    if is_vector {
        x = graph.regroup(x, [None, Some(0)])?;
    }
    let mut result = graph.add(Op::MatMul, &[x, matrix])?;
    if is_vector {
        result = graph.regroup(result, [Some(1)])?;
    }
    add_bias(values, result, n.bias())
}

pub(crate) fn convolution(values: &mut Values, kind: Kind, n: xnn::Convolution) -> Result<ValueId> {
    let filter =
        values.filter(n.filter())?.ok_or_else(|| error!(Unsupported, "its filter is not constant"))?;
    let groups = n.groups() as usize;
    let [inputs, outputs] =
        [n.group_inputs(), n.group_outputs()].map(|size| (size as usize).saturating_mul(groups));
    let shape = ConvShape { window: window!(n), groups, inputs, outputs };
    ensure!(shape.is_valid(), InvalidFile, "it is no valid convolution: {shape:?}");
    let [_, height, width, depth] = shape.filter_shape();
    let filter = match kind {
        Kind::DepthwiseConv => permuted(&filter, &[3, 1, 2, 0])?,
        Kind::TransposedConv => filter.reshape(&[groups, outputs / groups, height, width, depth])?,
        _ => filter,
    };
    layer(values, n.input(), n.bias(), |values, bias| {
        let conv = Conv::new(shape, values.weights(n.filter(), filter, outputs, bias)?);
        let extra = [n.extra_h() as usize, n.extra_w() as usize];
        Ok(if kind == Kind::TransposedConv { Op::ConvTranspose(conv, extra) } else { Op::Conv(conv) })
    })
}

/// `value` with its last two axes swapped.
fn transposed(values: &mut Values, id: u32) -> Result<ValueId> {
    let value = values.float(id)?;
    let mut axes: Vec<usize> = (0..values.graph[value].rank()).collect();
    axes.last_chunk_mut::<2>().ok_or_else(|| error!(InvalidFile, "value {id} is no matrix"))?.reverse();
    values.graph.permute(value, &axes)
}

pub(crate) fn matmul(values: &mut Values, n: xnn::Binary) -> Result<ValueId> {
    let left = values.float(n.left())?;
    let right =
        if n.flags() & TRANSPOSED == 0 { values.float(n.right())? } else { transposed(values, n.right())? };
    values.graph.add(Op::MatMul, &[left, right])
}

/// Written out, for the engine to recognise like any other attention.
pub(crate) fn attention(values: &mut Values, n: xnn::Attention) -> Result<ValueId> {
    let query = values.compute(Op::Binary(Binary::Mul, None), &[n.query(), n.scale()])?;
    let (key, value) = (transposed(values, n.key())?, values.float(n.value())?);
    let scores = values.graph.add(Op::MatMul, &[query, key])?;
    let logits = add_bias(values, scores, n.mask())?;
    let weights = values.graph.add(Op::Softmax, &[logits])?;
    values.graph.add(Op::MatMul, &[weights, value])
}
