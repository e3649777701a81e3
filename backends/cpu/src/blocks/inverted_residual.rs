//! Groups a depthwise convolution with the 1×1 convolutions around it, so that the wide image between them need
//! never leave the cache.

use pteron_graph::{Graph, Node, ValueId};

use super::{Block, Layers, float_conv};

pub(crate) fn fuse(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let conv = float_conv(&node.op)?;
    let (before, &[x]) = graph.made_only_for(node.inputs[0])? else { return None };
    let mut layers = match (float_conv(before), before.private()) {
        (Some(first), _) if first.is_pointwise() && conv.is_depthwise() => vec![first.clone()],
        (Some(first), _) if first.is_depthwise() && conv.is_pointwise() => vec![first.clone()],
        (_, Some(Block::Layers(Layers { convolutions, .. })))
            if convolutions.last()?.is_depthwise() && conv.is_pointwise() =>
        {
            convolutions.clone()
        }
        _ => return None,
    };
    layers.push(conv.clone());
    graph.add(Layers::new(layers).into_op(), &[&[x], &node.inputs[1..]].concat()).ok()
}
