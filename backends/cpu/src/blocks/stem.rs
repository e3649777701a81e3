//! Lets a network's first convolution read NCHW, without a transposed copy.

use pteron_graph::{Graph, Node, Op, ValueId};

use super::{Block, float_conv};

/// With more channels than this, a transposed copy and the NHWC kernels are faster.
const MAX_PLANES: usize = 4;

pub(crate) fn read_planes(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let conv = float_conv(&node.op)?;
    let (Op::Permute(axes), &[planes]) = graph.made_only_for(node.inputs[0])? else { return None };
    if axes[..] != [0, 2, 3, 1] || conv.shape.groups > 1 || !(2..=MAX_PLANES).contains(&conv.shape.inputs) {
        return None;
    }
    Block::Planar(conv.clone()).add(graph, &[&[planes], &node.inputs[1..]].concat())
}
