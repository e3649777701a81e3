//! Moves permutations later, past whatever does not mind the order of axes, until they cancel.
//!
//! Each convolution comes between a permutation to NHWC and one back, so this leaves whole networks in NHWC.

use super::simplify::moves_nothing;
use crate::{Dim, Graph, Node, Op, Pad, Slice, ValueId, View, inverse};

/// What follows an operation on images.
const TO_PLANES: [usize; 4] = [0, 3, 1, 2];

pub fn sink(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let rank = graph[*node.outputs.first()?].rank();
    let permuted = node.inputs.iter().filter_map(|&input| match graph.made_by(input)? {
        (Op::Permute(axes), &[source]) => Some((axes, source)),
        _ => None,
    });
    let (axes, source) = permuted.max_by_key(|(_, source)| graph[*source].count())?;
    let axes = axes.clone();
    // Axis `j` of the node's operand is axis `axes[j]` of the source.
    let op = match &node.op {
        Op::Reshape(_) => return reshape(graph, source, &axes, node.outputs[0]),
        _ if axes.len() != rank => return None,
        op if op.is_elementwise() => op.clone(),
        op @ (Op::Softmax | Op::Norm(_)) if axes[rank - 1] == rank - 1 => op.clone(),
        Op::Concat(axis) => Op::Concat(axes[*axis]),
        Op::Slice(slice) => Op::Slice(Slice { axis: axes[slice.axis], ..*slice }),
        Op::Pad(pad) => Op::Pad(Pad {
            sizes: inverse(&axes).iter().map(|&axis| pad.sizes[axis]).collect(),
            fill: pad.fill,
        }),
        Op::Reduce(reduction, run) => {
            let moved = &axes[run.clone()];
            Op::Reduce(
                *reduction,
                Some(*moved.iter().min()?..moved.iter().max()? + 1).filter(|new| new.len() == run.len())?,
            )
        }
        _ => return None,
    };
    let largest = graph[source].count();
    let operands = node.inputs.iter().map(|&input| unpermute(graph, input, &axes, largest));
    let operands = operands.collect::<Option<Vec<_>>>()?;
    let result = graph.add(op, &operands).ok()?;
    graph.permute(result, &axes).ok()
}

/// The value that gives `value` when it is permuted by `axes`, unless it would cost more than it saves.
fn unpermute(graph: &mut Graph, mut value: ValueId, axes: &[usize], largest: usize) -> Option<ValueId> {
    let (back, missing) = (inverse(axes), axes.len().checked_sub(graph[value].rank())?);
    let shape: Vec<Dim> = std::iter::repeat_n(Dim::ONE, missing).chain(graph[value].shape.clone()).collect();
    if shape.iter().all(|&dim| dim == Dim::ONE) {
        return Some(value);
    }
    let is_free = graph[value].constant.is_some()
        || matches!(graph.made_by(value), Some((Op::Permute(_), _)))
        || moves_nothing(&shape, &back);
    // Beside an image it is worth a copy, since another convolution most likely follows.
    if !is_free && (axes != TO_PLANES || graph[value].count() > largest) {
        return None;
    }
    if missing > 0 {
        value = graph.regroup(value, (0..axes.len()).map(|axis| axis.checked_sub(missing))).ok()?;
    }
    graph.permute(value, &back).ok()
}

/// A reshape that only splits axes, or joins those that are neighbours in the source too, can come first.
fn reshape(graph: &mut Graph, source: ValueId, axes: &[usize], result: ValueId) -> Option<ValueId> {
    if graph[source].dynamic || graph[result].dynamic {
        return None;
    }
    let view = View::dense(&graph[source].bounds()).permute(axes).reshape(&graph[result].bounds())?;
    let (shape, axes) = view.as_permutation()?;
    let reshaped = graph.reshape(source, &shape).ok()?;
    graph.permute(reshaped, &axes).ok()
}
