//! The rules for XNNPACK's nodes.

use pteron::{DType, Result, bail, ensure, error};
use pteron_schema::xnn::{self, Op};

use super::{Held, sizes};
use crate::onnx::graph::{Attributes, Wire, attributes, inverse};
use crate::onnx::indexing::Size::Fixed;
use crate::payload::Node;

/// The axes of an NHWC value in the order that ONNX wants.
const NCHW: [usize; 4] = [0, 3, 1, 2];
const TRANSPOSED_WEIGHTS: u32 = 1;
const ALIGN_CORNERS: u32 = 8;

/// The attributes that convolutions and pools share.
macro_rules! windows {
    ($args:ident) => {{
        let list = |items: &[u32]| Vec::from_iter(items.iter().map(|&item| item as usize));
        attributes![
            kernel_shape = list(&[$args.kernel_h(), $args.kernel_w()]),
            strides = list(&[$args.stride_h(), $args.stride_w()]),
            pads = list(&[$args.pad_top(), $args.pad_left(), $args.pad_bottom(), $args.pad_right()]),
        ]
    }};
}

/// `operands` are those that [`Node::ends`] lists. `dims` are the first one's sizes, if they are static.
pub fn translate<'g>(
    op: Op,
    node: Node,
    operands: &[Held<'g>],
    dims: Option<Vec<usize>>,
) -> Result<Held<'g>> {
    let x = &operands[0];
    let rank = x.axes.len();
    Ok(match node {
        Node::Unary(_) if op == Op::GlobalAveragePool => image(x.arranged(&NCHW)?.unary("GlobalAveragePool")),
        Node::Unary(_) if op == Op::Softmax => {
            Held::plain(x.materialized().op("Softmax", &[], attributes![axis = rank.saturating_sub(1)]), rank)
        }
        Node::Unary(_) => x.map(|x| unary(op, x)),
        Node::Sloped(args) => {
            let name = if op == Op::Elu { "Elu" } else { "LeakyRelu" };
            x.map(|x| x.op(name, &[], attributes![alpha = f64::from(args.slope())]))
        }
        Node::Binary(args) => binary(op, args, x, &operands[1])?,
        Node::FullyConnected(args) => {
            let order = if args.flags() & TRANSPOSED_WEIGHTS == 0 { [1, 0] } else { [0, 1] };
            let product = x.materialized().binary("MatMul", operands[1].arranged(&order)?);
            Held::plain(operands.get(2).map_or(product, |bias| product + bias.materialized()), rank)
        }
        Node::Attention(_) => attention(operands)?,
        Node::Convolution(args) => convolution(op, args, operands)?,
        Node::Pool(args) => {
            let mut attributes: Attributes = windows!(args);
            if op == Op::MaxPool {
                attributes.extend(attributes![
                    dilations = vec![args.dilation_h() as usize, args.dilation_w() as usize]
                ]);
            }
            image(x.arranged(&NCHW)?.op(
                if op == Op::MaxPool { "MaxPool" } else { "AveragePool" },
                &[],
                attributes,
            ))
        }
        Node::Resize(args) => {
            let Some(&[_, height, width, _]) = dims.as_deref() else { bail!("it needs static shapes") };
            let resize = |x: Wire<'g>, axis, from, to: u32| {
                x.interpolate((axis, 4), (from, to as usize), None, args.flags() & ALIGN_CORNERS != 0)
            };
            image(resize(resize(x.arranged(&NCHW)?, 2, height, args.height())?, 3, width, args.width())?)
        }
        Node::Pad(args) => {
            let (before, after) = (sizes(args.before()), sizes(args.after()));
            ensure!(before.len() == rank && after.len() == rank, "it pads the wrong number of axes");
            let order = inverse(&x.axes);
            let pads =
                Vec::from_iter([before, after].iter().flat_map(|side| order.iter().map(|&axis| side[axis])));
            x.map(|x| x.op("Pad", &[], attributes![pads = pads, value = f64::from(args.fill())]))
        }
        Node::Transpose(args) => x.permuted(&sizes(args.axes()))?,
        Node::Reshape(args) => {
            let shape = Vec::from_iter(
                sizes(args.sizes()).into_iter().map(|n| Fixed(if n == 0 { -1 } else { n as i64 })),
            );
            ensure!(shape.len() <= 6, "it has too many axes");
            Held::plain(x.materialized().reshape(&shape), shape.len())
        }
        Node::Slice(args) => {
            let (starts, counts) = (sizes(args.starts()), sizes(args.sizes()));
            ensure!(starts.len() == rank && counts.len() == rank, "it slices the wrong number of axes");
            let ends =
                Vec::from_iter(starts.iter().zip(counts).map(|(start, count)| start.saturating_add(count)));
            let ints =
                |items: &[usize]| x.wire.graph.ints(&Vec::from_iter(items.iter().map(|&item| item as i64)));
            x.map(|wire| wire.op("Slice", &[ints(&starts), ints(&ends), ints(&x.axes)], Vec::new()))
        }
        Node::Concat(args, _) => {
            let axis = *x.axes.get(args.axis() as usize).ok_or_else(|| error!("its axis does not exist"))?;
            let parts =
                operands.iter().map(|part| part.arranged(&inverse(&x.axes))).collect::<Result<Vec<_>>>()?;
            x.map(|wire| wire.graph.node("Concat", &parts, attributes![axis = axis], [DType::F32])[0])
        }
        Node::ArgMaxPool(_) => bail!("there is no rule for it"),
    })
}

/// The NHWC value that an NCHW tensor stands for.
fn image(wire: Wire<'_>) -> Held<'_> {
    Held { wire, axes: inverse(&NCHW) }
}

fn unary(op: Op, x: Wire<'_>) -> Wire<'_> {
    match op {
        // Bounds and quantisation are applied to every node's result.
        Op::Clamp | Op::Convert | Op::Duplicate => x,
        Op::Hardswish => x * x.op("HardSigmoid", &[], attributes![alpha = 1.0 / 6.0, beta = 0.5]),
        Op::Negate => x.unary("Neg"),
        Op::Square => x * x,
        Op::Rsqrt => x.unary("Sqrt").unary("Reciprocal"),
        Op::Gelu => x.gelu(),
        Op::GeluTanh => x.gelu_tanh(),
        // The rest have ONNX's names.
        _ => x.unary(op.variant_name().unwrap_or_default()),
    }
}

fn binary<'g>(op: Op, args: xnn::Binary, left: &Held<'g>, right: &Held<'g>) -> Result<Held<'g>> {
    let longer = if right.axes.len() > left.axes.len() { right } else { left };
    let rank = longer.axes.len();
    let name = match op {
        Op::BatchMatMul => {
            ensure!(args.flags() & TRANSPOSED_WEIGHTS == 0, "its second operand is transposed");
            return Ok(Held::plain(left.materialized().binary("MatMul", right.materialized()), rank));
        }
        Op::Add => "Add",
        Op::Subtract => "Sub",
        Op::Multiply => "Mul",
        Op::Divide => "Div",
        Op::Minimum => "Min",
        Op::Maximum => "Max",
        _ => "PRelu",
    };
    let align = |operand: &Held<'g>| match rank - operand.axes.len() {
        0 => operand.arranged(&inverse(&longer.axes)),
        _ if longer.axes.is_sorted() => Ok(operand.materialized()),
        missing => {
            Held::plain(operand.materialized().unsqueeze(0..missing), rank).arranged(&inverse(&longer.axes))
        }
    };
    Ok(Held { wire: align(left)?.binary(name, align(right)?), axes: longer.axes.clone() })
}

fn convolution<'g>(op: Op, args: xnn::Convolution, operands: &[Held<'g>]) -> Result<Held<'g>> {
    let (filter, groups, mut attributes) = (&operands[1], args.groups() as usize, windows!(args));
    attributes.extend(attributes![
        group = groups,
        dilations = vec![args.dilation_h() as usize, args.dilation_w() as usize]
    ]);
    let (name, weight) = match op {
        Op::Conv => ("Conv", filter.arranged(&NCHW)?),
        Op::DepthwiseConv => ("Conv", filter.arranged(&[3, 0, 1, 2])?),
        _ => {
            let fits = args.extra_h() < args.stride_h() && args.extra_w() < args.stride_w();
            ensure!(fits, "its output padding is not below its stride");
            attributes
                .extend(attributes![output_padding = vec![args.extra_h() as usize, args.extra_w() as usize]]);
            let [outputs, height, width, inputs] =
                [args.group_outputs(), args.kernel_h(), args.kernel_w(), args.group_inputs()]
                    .map(|n| n as usize);
            let grouped = filter.materialized().reshape_to(&[groups, outputs, height, width, inputs]);
            let shape = [groups.saturating_mul(inputs), outputs, height, width];
            ("ConvTranspose", grouped.transpose(&[0, 4, 1, 2, 3]).reshape_to(&shape))
        }
    };
    let parameters = Vec::from_iter([weight].into_iter().chain(operands.get(2).map(Held::materialized)));
    Ok(image(operands[0].arranged(&NCHW)?.op(name, &parameters, attributes)))
}

fn attention<'g>(operands: &[Held<'g>]) -> Result<Held<'g>> {
    let [query, key, value, scale, rest @ ..] = operands else { bail!("it lacks an operand") };
    let rank = key.axes.len();
    ensure!(rank >= 2, "its keys are not matrices");
    let mut order = Vec::from_iter(0..rank);
    order.swap(rank - 2, rank - 1);
    let scores = (query.materialized() * scale.materialized()).binary("MatMul", key.arranged(&order)?);
    let scores = rest.first().map_or(scores, |mask| scores + mask.materialized());
    let weights = scores.op("Softmax", &[], attributes![axis = query.axes.len().saturating_sub(1)]);
    Ok(Held::plain(weights.binary("MatMul", value.materialized()), query.axes.len()))
}
