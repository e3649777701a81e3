//! Makes zeros around an image a convolution's own padding.

use crate::{Graph, Node, Op, ValueId};

pub fn absorb(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Conv(conv), &[padded]) = (&node.op, &node.inputs[..]) else { return None };
    let (Op::Pad(pad), &[x]) = graph.made_by(padded)? else { return None };
    let (&[[0, 0], rows, columns, [0, 0]], 0) = (&pad.sizes[..], pad.fill.to_f64().to_bits()) else {
        return None;
    };
    let mut conv = conv.clone();
    let window = &mut conv.shape.window;
    for (axis, [before, after]) in [rows, columns].into_iter().enumerate() {
        window.pad_before[axis] = window.pad_before[axis].checked_add(before)?;
        window.pad_after[axis] = window.pad_after[axis].checked_add(after)?;
    }
    graph.add(Op::Conv(conv), &[x]).ok()
}
