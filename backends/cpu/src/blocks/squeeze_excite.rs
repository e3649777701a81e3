//! Recognises squeeze-and-excite: an image times two layers' function of its mean pixel.

use std::sync::Arc;

use pteron_graph::{Binary, Graph, Linear, Node, Op, Reduction, ValueId};

use super::Block;

pub(crate) fn recognise(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Binary(Binary::Mul, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let (x, layers) = [(a, b), (b, a)].into_iter().find_map(|(x, gates)| {
        let &[batch, _, _, channels] = &graph[x].bounds()[..] else { return None };
        let (expand, hidden) =
            dense_layer(graph, gates).filter(|_| graph[gates].bounds() == [batch, 1, 1, channels])?;
        let (reduce, mean) = dense_layer(graph, hidden)?;
        match graph.made_only_for(through_reshape(graph, mean))? {
            (Op::Reduce(Reduction::Mean, axes), &[image]) if *axes == (1..3) && image == x => {
                Some((x, [reduce, expand]))
            }
            _ => None,
        }
    })?;
    graph.add(Op::Private(Arc::new(Block::SqueezeExcite(layers))), &[x]).ok()
}

/// The layers' sizes are checked against the image, so a reshape can only add or drop axes of size 1.
fn through_reshape(graph: &Graph, value: ValueId) -> ValueId {
    match graph.made_only_for(value) {
        Some((Op::Reshape(_), &[x])) if graph[x].shape.last() == graph[value].shape.last() => x,
        _ => value,
    }
}

/// The linear layer or 1×1 convolution that makes `value`, and its input.
fn dense_layer(graph: &Graph, value: ValueId) -> Option<(Linear, ValueId)> {
    match graph.made_only_for(through_reshape(graph, value))? {
        (Op::Linear(linear), &[x]) if !linear.weights.coding().is_dynamic() => Some((linear.clone(), x)),
        (Op::Conv(conv), &[x]) if conv.is_pointwise() && !conv.weights.coding().is_dynamic() => {
            Some((Linear { weights: conv.weights.flattened()?, activation: conv.activation }, x))
        }
        _ => None,
    }
}
