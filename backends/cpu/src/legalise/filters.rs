//! Convolutions whose filter is computed, as in training. Packing it in every run would cost more than it saves, so
//! they go back to PyTorch's layouts, and to the operator's kernel. So do all in a reference run.

use pteron_graph::{Argument, Call, Filter, Form, Graph, Node, Op, Pad, ValueId};
use pteron_runtime::{Kernel, Scalar};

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
