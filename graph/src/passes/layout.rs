//! Moves permutations later, past whatever does not mind the order of axes, until they cancel.
//!
//! Each convolution comes between a permutation to NHWC and one back, so this leaves whole networks in NHWC.

use super::simplify::moves_nothing;
use crate::{Dim, Graph, GroupNorm, Node, Op, Pad, Slice, ValueId, View, inverse};

/// What follows an operation on images.
pub const TO_PLANES: [usize; 4] = [0, 3, 1, 2];

/// With fewer channels than this, a shuffled image is most likely a result, and slow to copy by pixels.
const FEW_CHANNELS: usize = 4;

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
        Op::GroupNorm(norm) => {
            let axis = Some(axes[norm.axis(rank)])
                .filter(|&axis| axes[0] == 0 && (axis == 1 || axis == rank - 1))?;
            Op::GroupNorm(Box::new(GroupNorm { is_planar: axis == 1, ..(**norm).clone() }))
        }
        Op::Take(axis) if graph[node.inputs[1]].constant.is_some() && graph[node.inputs[1]].rank() == 1 => {
            let taken = graph.add(Op::Take(axes[*axis]), &[source, node.inputs[1]]).ok()?;
            return graph.permute(taken, &axes).ok();
        }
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
    let (permuted, wanted) = (View::dense(&graph[source].bounds()).permute(axes), graph[result].bounds());
    let Some(view) = permuted.reshape(&wanted) else { return shuffle(graph, source, axes, &wanted) };
    let (shape, axes) = view.as_permutation()?;
    let reshaped = graph.reshape(source, &shape).ok()?;
    graph.permute(reshaped, &axes).ok()
}

/// A reshape to planes that needs a copy, as after a shuffle of channels or of pixels. If the source has the channels
/// inside the pixels, the copy keeps them there.
fn shuffle(graph: &mut Graph, source: ValueId, axes: &[usize], wanted: &[usize]) -> Option<ValueId> {
    let (&[batch, channels, height, width], sizes) = (wanted, graph[source].bounds()) else { return None };
    let (units, rest): (Vec<usize>, Vec<usize>) = axes.iter().partition(|&&axis| sizes[axis] == 1);
    let mut rest = rest.into_iter();
    // The axes of the source that each of the result's is made of.
    let [images, planes, rows, columns] = [batch, channels, height, width].map(|size| {
        let (mut group, mut count) = (Vec::new(), 1);
        while count < size {
            group.push(rest.next()?);
            count *= sizes[group[group.len() - 1]];
        }
        (count == size).then_some(group)
    });
    let groups = [images?, rows?, columns?, planes?];
    if channels < FEW_CHANNELS || !groups.iter().filter_map(|group| group.iter().min()).is_sorted() {
        return None;
    }
    let moved = graph.permute(source, &[units, groups.concat()].concat()).ok()?;
    let pixels = graph.reshape(moved, &[batch, height, width, channels]).ok()?;
    graph.permute(pixels, &TO_PLANES).ok()
}
