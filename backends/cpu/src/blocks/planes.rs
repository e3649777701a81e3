//! Pools and resizes NCHW images as they are, each plane as an image of one channel, where that saves a permutation.

use pteron_graph::passes::layout::TO_PLANES;
use pteron_graph::{Graph, Node, Op, ValueId};

/// A shorter row of a plane fills the vectors worse than the channels do, unless those are few.
const LONG_ROW: usize = 48;
const FEW_CHANNELS: usize = 3;
const FEW_TO_RESIZE: usize = 8;

pub(crate) fn keep_planes(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Permute(axes), &[pixels]) = (&node.op, &node.inputs[..]) else { return None };
    let (op @ (Op::Pool(..) | Op::Resize(..)), &[x]) = graph.made_only_for(pixels)? else { return None };
    let (op, [batch, height, width, channels]) = (op.clone(), graph[x].bounds().try_into().ok()?);
    let was_planar = matches!(graph.made_by(x), Some((Op::Permute(axes), _)) if axes[..] == [0, 2, 3, 1]);
    // Otherwise the permutation stays, but is of the smaller image.
    let grows = matches!(op, Op::Resize(..)) && graph[pixels].count() > graph[x].count();
    let few = if was_planar && matches!(op, Op::Resize(..)) { FEW_TO_RESIZE } else { FEW_CHANNELS };
    let is_long = graph[pixels].shape[2].bound >= LONG_ROW || channels < few;
    if !is_long || axes[..] != TO_PLANES || graph[x].dynamic || !(was_planar || grows) {
        return None;
    }
    let planes = graph.permute(x, &TO_PLANES).ok()?;
    let images = graph.reshape(planes, &[batch * channels, height, width, 1]).ok()?;
    let result = graph.add(op, &[images]).ok()?;
    graph.reshape(result, &graph[node.outputs[0]].bounds()).ok()
}
