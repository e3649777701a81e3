//! Translates each kind of node.

use pteron_graph::{Binary, Dim, Op, Pad, Pool, Reduction, Slice, Unary, ValueId, Window};
use pteron_runtime::{MAX_RANK, Result, Scalar, bail, ensure, error};
use pteron_schema::flatbuffers::Vector;
use pteron_schema::xnn::{self, Op as Kind};

use super::layers;
use super::values::Values;

/// On a resize, asks for the corner pixels' centres to coincide.
const ALIGN_CORNERS: u32 = 0x8;

/// The window of a convolution or pooling node.
macro_rules! window {
    ($node:expr) => {{
        let pair = |height: u32, width: u32| [height as usize, width as usize];
        pteron_graph::Window {
            kernel: pair($node.kernel_h(), $node.kernel_w()),
            stride: pair($node.stride_h(), $node.stride_w()),
            dilation: pair($node.dilation_h(), $node.dilation_w()),
            pad_before: pair($node.pad_top(), $node.pad_left()),
            pad_after: pair($node.pad_bottom(), $node.pad_right()),
        }
    }};
}
pub(super) use window;

pub(super) fn name(node: xnn::Node) -> &'static str {
    node.op_type().variant_name().unwrap_or("unknown")
}

pub(super) fn clamp(node: xnn::Node) -> Option<[f32; 2]> {
    let bounds = node.clamp().map(|bounds| [bounds.min(), bounds.max()]);
    bounds.filter(|&bounds| bounds != [f32::NEG_INFINITY, f32::INFINITY])
}

pub(super) fn translate(values: &mut Values, node: xnn::Node) -> Result<()> {
    let start = values.graph.nodes.len();
    let (id, mut result) = operation(values, node)?;
    // What stands for the node is its own operation, however light, before its clamp or the rounding of its result.
    let own = values.graph.heaviest(start);
    if let Some([min, max]) = clamp(node) {
        ensure!(!min.is_nan() && !max.is_nan(), InvalidFile, "a bound of its clamp is NaN");
        result = values.apply(Op::Unary(Unary::Clamp { min, max }), &mut [result])?;
    }
    let main = own.or_else(|| values.graph.heaviest(start));
    values.set(id, result)?;
    values.credit(main, node.op_type() == Kind::Convert)
}

/// The id of the node's output, and its value before the clamp.
fn operation(values: &mut Values, node: xnn::Node) -> Result<(u32, ValueId)> {
    if let Some((function, n)) = unary(node) {
        return Ok((n.output(), values.compute(Op::Unary(function), &[n.input()])?));
    }
    if let Some((function, n)) = binary(node) {
        return Ok((n.output(), values.compute(Op::Binary(function, None), &[n.left(), n.right()])?));
    }
    if let Some(found) = movement(values, node)? {
        return Ok(found);
    }
    let convolution = node.op_as_conv().or(node.op_as_depthwise_conv()).or(node.op_as_transposed_conv());
    Ok(if let Some(n) = convolution {
        (n.output(), layers::convolution(values, node.op_type(), n)?)
    } else if let Some(n) = node.op_as_fully_connected() {
        (n.output(), layers::fully_connected(values, n)?)
    } else if let Some(n) = node.op_as_batch_mat_mul() {
        (n.output(), layers::matmul(values, n)?)
    } else if let Some(n) = node.op_as_attention() {
        (n.output(), layers::attention(values, n)?)
    } else if let Some(n) = node.op_as_softmax() {
        (n.output(), values.compute(Op::Softmax, &[n.input()])?)
    } else if let Some(n) = node.op_as_leaky_relu() {
        (n.output(), values.compute(Op::Unary(Unary::LeakyRelu { slope: n.slope() }), &[n.input()])?)
    } else if let Some(n) = node.op_as_elu() {
        (n.output(), values.compute(Op::Unary(Unary::Elu { alpha: n.slope() }), &[n.input()])?)
    } else if let Some(n) = node.op_as_convert() {
        let (x, dtype) = (values.float(n.input())?, values.dtype(n.output())?);
        (n.output(), if values.is_quantized(n.output())? { x } else { values.convert(x, dtype)? })
    } else if let Some(n) = node.op_as_max_pool() {
        (n.output(), values.compute(Op::Pool(Pool::Max, window!(n), None), &[n.input()])?)
    } else if let Some(n) = node.op_as_average_pool() {
        let window = Window { dilation: [1; 2], ..window!(n) };
        (n.output(), values.compute(Op::Pool(Pool::Average, window, None), &[n.input()])?)
    } else if let Some(n) = node.op_as_global_average_pool() {
        (n.output(), values.compute(Op::Reduce(Reduction::Mean, 1..3), &[n.input()])?)
    } else if let Some(n) = node.op_as_arg_max_pool() {
        let kernel = [n.kernel_h() as usize, n.kernel_w() as usize];
        let [pad_before, pad_after] =
            [[n.pad_top(), n.pad_left()], [n.pad_bottom(), n.pad_right()]].map(|p| p.map(|n| n as usize));
        let window = Window { stride: kernel, pad_before, pad_after, ..Window::new(kernel) };
        let indices = values.compute(Op::ArgMaxPool(window), &[n.input()])?;
        values.set(n.indices(), indices)?;
        (n.values(), values.compute(Op::Pool(Pool::Max, window, None), &[n.input()])?)
    } else if let Some(n) = node.op_as_resize_bilinear() {
        let op = Op::Resize([n.height() as usize, n.width() as usize], n.flags() & ALIGN_CORNERS != 0);
        (n.output(), values.compute(op, &[n.input()])?)
    } else {
        bail!(Unsupported, "its kind, {}, is unknown; the file may need a newer pteron", node.op_type().0)
    })
}

fn unary(node: xnn::Node) -> Option<(Unary, xnn::Unary)> {
    Some(match node.op_type() {
        Kind::Abs => (Unary::Abs, node.op_as_abs()?),
        Kind::Ceil => (Unary::Ceil, node.op_as_ceil()?),
        Kind::Cos => (Unary::Cos, node.op_as_cos()?),
        Kind::Exp => (Unary::Exp, node.op_as_exp()?),
        Kind::Floor => (Unary::Floor, node.op_as_floor()?),
        Kind::Gelu => (Unary::Gelu, node.op_as_gelu()?),
        Kind::GeluTanh => (Unary::GeluTanh, node.op_as_gelu_tanh()?),
        Kind::Hardswish => (Unary::HardSwish, node.op_as_hardswish()?),
        Kind::Log => (Unary::Log, node.op_as_log()?),
        Kind::Negate => (Unary::Neg, node.op_as_negate()?),
        Kind::Rsqrt => (Unary::Rsqrt, node.op_as_rsqrt()?),
        Kind::Sigmoid => (Unary::Sigmoid, node.op_as_sigmoid()?),
        Kind::Sin => (Unary::Sin, node.op_as_sin()?),
        Kind::Sqrt => (Unary::Sqrt, node.op_as_sqrt()?),
        Kind::Square => (Unary::Square, node.op_as_square()?),
        Kind::Tanh => (Unary::Tanh, node.op_as_tanh()?),
        _ => return None,
    })
}

fn binary(node: xnn::Node) -> Option<(Binary, xnn::Binary)> {
    Some(match node.op_type() {
        Kind::Add => (Binary::Add, node.op_as_add()?),
        Kind::Divide => (Binary::Div, node.op_as_divide()?),
        Kind::Maximum => (Binary::Max, node.op_as_maximum()?),
        Kind::Minimum => (Binary::Min, node.op_as_minimum()?),
        Kind::Multiply => (Binary::Mul, node.op_as_multiply()?),
        Kind::Prelu => (Binary::Prelu, node.op_as_prelu()?),
        Kind::Subtract => (Binary::Sub, node.op_as_subtract()?),
        _ => return None,
    })
}

fn sizes(list: Option<Vector<u32>>) -> Result<Vec<usize>> {
    let list = list.unwrap_or_default();
    ensure!(list.len() <= MAX_RANK, InvalidFile, "it names {} axes", list.len());
    Ok(list.iter().map(|size| size as usize).collect())
}

/// The nodes that keep their operand's type.
fn movement(values: &mut Values, node: xnn::Node) -> Result<Option<(u32, ValueId)>> {
    let two = node.op_as_concat_2().map(|n| (n, 2)).or(node.op_as_concat_3().map(|n| (n, 3)));
    let concat = two.or(node.op_as_concat_4().map(|n| (n, 4))).or(node.op_as_concat_5().map(|n| (n, 5)));
    Ok(Some(if let Some(n) = node.op_as_clamp().or(node.op_as_duplicate()) {
        (n.output(), values.get(n.input())?)
    } else if let Some(n) = node.op_as_transpose() {
        let x = values.get(n.input())?;
        (n.output(), values.graph.permute(x, &sizes(n.axes())?)?)
    } else if let Some(n) = node.op_as_reshape() {
        let x = values.get(n.input())?;
        let dim = |size| if size == 0 { Dim::unknown(0) } else { Dim::fixed(size) };
        let shape = sizes(n.sizes())?.into_iter().map(dim).collect();
        (n.output(), values.graph.add(Op::Reshape(shape), &[x])?)
    } else if let Some(n) = node.op_as_slice() {
        let (mut x, starts, lens) = (values.get(n.input())?, sizes(n.starts())?, sizes(n.sizes())?);
        let shape = values.graph[x].bounds();
        let misfit = || error!(InvalidFile, "{lens:?} from {starts:?} is no part of shape {shape:?}");
        (starts.len() == shape.len() && lens.len() == shape.len()).then_some(()).ok_or_else(misfit)?;
        for axis in (0..shape.len()).filter(|&axis| (starts[axis], lens[axis]) != (0, shape[axis])) {
            let end =
                starts[axis].checked_add(lens[axis]).filter(|&end| end <= shape[axis]).ok_or_else(misfit)?;
            x = values
                .graph
                .add(Op::Slice(Slice { axis, start: starts[axis] as i64, end: end as i64, step: 1 }), &[x])?;
        }
        (n.output(), x)
    } else if let Some(n) = node.op_as_pad() {
        let (before, after) = (sizes(n.before())?, sizes(n.after())?);
        let sizes = before.into_iter().zip(after).map(Into::into).collect();
        (
            n.output(),
            values.compute(Op::Pad(Pad { sizes, fill: Scalar::Double(n.fill().into()) }), &[n.input()])?,
        )
    } else if let Some((n, count)) = concat {
        let ids = &[n.first(), n.second(), n.third(), n.fourth(), n.fifth()][..count];
        let parts = ids.iter().map(|&id| values.get(id)).collect::<Result<Vec<_>>>()?;
        let (op, graph) = (Op::Concat(n.axis() as usize), &mut *values.graph);
        // Parts of one type need not be floats.
        let alike = parts.iter().all(|&part| graph[part].dtype == graph[parts[0]].dtype);
        (n.output(), if alike { graph.add(op, &parts)? } else { values.compute(op, ids)? })
    } else {
        return Ok(None);
    }))
}
