//! Convolutions whose filter is computed, as in training. Packing it in every run would cost more than it saves, so
//! they go back to PyTorch's layouts, and to the operator's kernel. So do all in a reference run, and some narrow ones.

use pteron_graph::passes::layout::TO_PLANES;
use pteron_graph::{Argument, Call, Coding, Constant, Filter, Form, Graph, Node, Op, Pad, ValueId};
use pteron_runtime::{DType, Kernel, Scalar};

/// Fewer channels than this leave much of a vector empty.
const FEW_CHANNELS: usize = 16;

pub(super) fn call_convolution(graph: &mut Graph, node: &Node, kernel: Kernel) -> Option<ValueId> {
    let (shape, extra) = match node.op {
        Op::Filter(Filter { form: Form::Conv(shape), .. }) => (shape, None),
        Op::Filter(Filter { form: Form::Transposed(shape, extra), .. }) => (shape, Some(extra)),
        _ => return None,
    };
    let (mut operands, mut window, [height, width]) =
        (node.inputs.clone(), shape.window, shape.window.kernel);
    if window.pad_before != window.pad_after {
        let [rows, columns] = [0, 1].map(|axis| [window.pad_before[axis], window.pad_after[axis]]);
        let pad = Pad { sizes: vec![[0; 2], rows, columns, [0; 2]], fill: Scalar::Double(0.0) };
        (operands[0], window.pad_before) =
            (extra.is_none().then(|| graph.add(Op::Pad(pad), &operands[..1]).ok())??, [0; 2]);
    }
    operands[0] = graph.permute(operands[0], &[0, 3, 1, 2]).ok()?;
    operands[1] =
        graph.permute(operands[1], if extra.is_some() { &[0, 4, 1, 2, 3] } else { &[0, 3, 1, 2] }).ok()?;
    if extra.is_some() {
        operands[1] =
            graph.reshape(operands[1], &[shape.inputs, shape.outputs / shape.groups, height, width]).ok()?;
    }
    let pair = |sizes: [usize; 2]| Argument::Ints(sizes.map(|size| size as i64).into());
    let args = vec![
        Argument::Input(0),
        Argument::Input(1),
        if operands.len() > 2 { Argument::Input(2) } else { Argument::NONE },
        pair(window.stride),
        pair(window.pad_before),
        pair(window.dilation),
        Argument::Number(Scalar::Bool(extra.is_some())),
        pair(extra.unwrap_or_default()),
        Argument::Number(Scalar::Int(shape.groups as i64)),
        Argument::Output(0),
    ];
    let images = &graph[node.outputs[0]];
    let planes =
        graph.value(images.dtype, [0, 3, 1, 2].map(|axis| images.shape[axis]).into(), images.dynamic).ok()?;
    graph.append(Op::Call(Call { kernel, args }), operands, vec![planes]);
    graph.permute(planes, &[0, 2, 3, 1]).ok()
}

pub(super) fn is_narrow(op: &Op) -> bool {
    matches!(op, Op::Conv(layer) | Op::ConvTranspose(layer, _) if layer.shape.inputs.max(layer.shape.outputs) < FEW_CHANNELS)
}

/// The rule for a pointwise layer of few channels, or a transposed one of one, with planes before and after it. The
/// operator's kernel has pixels in its lanes, and needs no permutation.
pub(super) fn stay_on_planes(graph: &mut Graph, node: &Node, kernel: Kernel) -> Option<ValueId> {
    let is_permuted = matches!(&node.op, Op::Permute(axes) if axes[..] == TO_PLANES);
    let (op, &[x]) =
        (if is_permuted { graph.made_only_for(node.inputs[0])? } else { (&node.op, &node.inputs[..]) })
    else {
        return None;
    };
    let (layer, form) = match op {
        Op::Conv(layer) if layer.shape.window.kernel == [1; 2] => (layer, Form::Conv(layer.shape)),
        Op::ConvTranspose(layer, extra) if layer.shape.inputs * layer.shape.outputs == 1 => {
            (layer, Form::Transposed(layer.shape, *extra))
        }
        _ => return None,
    };
    let (shape, weights, activation) = (layer.shape, &layer.weights, layer.activation);
    let was_planar = shape.inputs == 1
        || matches!(graph.made_only_for(x), Some((Op::Permute(axes), _)) if axes[..] == [0, 2, 3, 1]);
    let ([filter], Coding::Plain, None) = (weights.parts(), weights.coding(), weights.scale()) else {
        return None;
    };
    let pays = was_planar && (is_permuted || shape.outputs == 1) && is_narrow(op);
    (pays && [filter.dtype(), graph[x].dtype] == [DType::F32; 2]).then_some(())?;
    let bias = weights.bias().map(|bias| Constant::of_floats(bias, &[bias.len()])).transpose().ok()?;
    let mut inputs = vec![x];
    for constant in [filter.clone()].into_iter().chain(bias) {
        inputs.push(graph.constant(constant).ok()?);
    }
    let images = if is_permuted { node.inputs[0] } else { node.outputs[0] };
    let op = Op::Filter(Filter { form, is_dynamic: false });
    let mut y = call_convolution(
        graph,
        &Node { op, inputs, outputs: vec![images], covers: Vec::new(), ..*node },
        kernel,
    )?;
    if is_permuted {
        y = graph.permute(y, &TO_PLANES).ok()?;
    }
    activation.map_or(Some(y), |function| graph.add(Op::Unary(function), &[y]).ok())
}
