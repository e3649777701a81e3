//! Lets a convolution read its input as it is, without a padded or transposed copy.

use crate::graph::{Graph, Node, Op, ValueId};

/// With more channels than this, a transposed copy and the NHWC kernels are faster.
const MAX_PLANES: usize = 4;

/// Makes zeros around an image the convolution's own padding.
pub(super) fn absorb_padding(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Conv(conv), &[padded]) = (&node.op, &node.inputs[..]) else { return None };
    let (Op::Pad(pad), &[x]) = graph.made_by(padded)? else { return None };
    let &[[0, 0], rows, columns, [0, 0]] = &pad.sizes[..] else { return None };
    let mut conv = Some(conv.clone()).filter(|conv| !conv.planar && pad.fill == [0; 4])?;
    let window = &mut conv.shape.window;
    for (axis, [before, after]) in [rows, columns].into_iter().enumerate() {
        window.pad_before[axis] = window.pad_before[axis].checked_add(before)?;
        window.pad_after[axis] = window.pad_after[axis].checked_add(after)?;
    }
    graph.add(Op::Conv(conv), &[x]).ok()
}

/// Lets a network's first convolution read NCHW.
pub(super) fn read_planes(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Conv(conv) = &node.op else { return None };
    let (Op::Permute(axes), &[planes]) = graph.made_only_for(node.inputs[0])? else { return None };
    if axes[..] != [0, 2, 3, 1]
        || conv.planar
        || conv.shape.groups > 1
        || !(2..=MAX_PLANES).contains(&conv.shape.inputs)
    {
        return None;
    }
    let conv = crate::graph::Conv { planar: true, ..conv.clone() };
    graph.add(Op::Conv(conv), &[&[planes], &node.inputs[1..]].concat()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Pad;
    use crate::testing::after_stages;

    #[test]
    fn only_zeros_become_padding() {
        for (fill, expected) in [(0.0f32, &["conv"][..]), (1.0, &["permute", "pad", "conv"])] {
            let names = after_stages(&[&[&absorb_padding], &[&read_planes]], |b| {
                let x = b.input(&[2, 3, 9, 8]);
                let y = b.op(Op::Permute(vec![0, 2, 3, 1]), &[x]);
                let sizes = vec![[0, 0], [0, 1], [2, 1], [0, 0]];
                let y = b.op(Op::Pad(Pad { sizes, fill: fill.to_le_bytes().into() }), &[y]);
                b.conv(y, 5, 3, 1)
            });
            assert_eq!(names, expected);
        }
    }
}
