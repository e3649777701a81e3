//! Lets a convolution read its input where it lies: as a network's NCHW input, as some channels of a wider image, or
//! through a table, as reflected padding is.

use pteron_compute::Pixels;
use pteron_graph::passes::operators::positions;
use pteron_graph::{Dim, Graph, Node, Op, ValueId};

use super::Layers;

/// With more channels than this, a transposed copy and the NHWC kernels are faster.
const MAX_PLANES: usize = 4;

/// How a convolution's input lies in its operand.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Source {
    /// Whether the operand is `[batch, channels, height, width]`.
    is_planar: bool,
    /// The operand's row for each row of the input, and its column for each column.
    maps: Option<[Vec<usize>; 2]>,
    /// Where its channels start, if the operand has more.
    first_channel: Option<usize>,
}

impl Source {
    /// Turns the operand's shape into the input's. One that has maps or more channels is static, and so needs no check.
    pub(super) fn infer(&self, shape: &mut [Dim; 4], channels: usize) {
        if self.is_planar {
            shape[1..].rotate_left(1);
        }
        (1..).zip(self.maps.iter().flatten()).for_each(|(axis, map)| shape[axis] = Dim::fixed(map.len()));
        shape[3] = self.first_channel.map_or(shape[3], |_| Dim::fixed(channels));
    }

    pub fn pixels<'a>(&'a self, data: &'a [f32], [batch, a, b, c]: [usize; 4]) -> Pixels<'a> {
        let (size, pitch) = if self.is_planar { ([batch, b, c], None) } else { ([batch, a, b], Some(c)) };
        let maps = self.maps.as_ref().map(|maps| maps.each_ref().map(Vec::as_slice));
        Pixels { data: data.get(self.first_channel.unwrap_or(0)..).unwrap_or_default(), size, pitch, maps }
    }
}

pub(crate) fn read_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let mut x = *node.inputs.first()?;
    graph.made_by(x).filter(|(op, _)| matches!(op, Op::Permute(_) | Op::Take(_) | Op::Slice(_)))?;
    let mut layers = Layers::of(&node.op).filter(|layers| layers.source == Source::default())?;
    let (shape, is_alone) = (layers.convolutions[0].shape, layers.convolutions.len() == 1);
    // A depthwise convolution has kernels of its own.
    if shape.groups > 1 && shape.inputs == shape.groups {
        return None;
    }
    let source = &mut layers.source;
    while let Some((op, operands)) = graph.made_by(x) {
        let (inner, first_axis) = (*operands.first()?, 1 + usize::from(source.is_planar));
        let is_static = !graph[inner].dynamic && graph[inner].count() > 0;
        match op {
            Op::Permute(axes)
                if axes[..] == [0, 2, 3, 1] && !source.is_planar && source.first_channel.is_none() =>
            {
                if !(is_alone
                    && graph[x].uses() == 1
                    && shape.groups == 1
                    && (2..=MAX_PLANES).contains(&shape.inputs))
                {
                    break;
                }
                source.is_planar = true;
            }
            Op::Slice(slice) if is_static && !source.is_planar && (slice.axis, slice.step) == (3, 1) => {
                *source.first_channel.get_or_insert(0) += slice.resolve(graph[inner].shape[3].bound).0;
            }
            // A 1×1 convolution reads each pixel once, and fastest as a row of a matrix.
            &Op::Take(axis)
                if is_static
                    && is_alone
                    && shape.window.kernel != [1; 2]
                    && graph[operands[1]].rank() == 1 =>
            {
                let table = positions(graph, operands[1], graph[inner].shape[axis].bound, false);
                let Some(table) = table.filter(|_| (first_axis..first_axis + 2).contains(&axis)) else {
                    break;
                };
                let whole = || [0, 1].map(|side| (0..graph[x].shape[first_axis + side].bound).collect());
                if graph
                    .ensure_allowance(size_of::<usize>() * graph[x].bounds().iter().sum::<usize>())
                    .is_err()
                {
                    break;
                }
                source.maps.get_or_insert_with(whole)[axis - first_axis]
                    .iter_mut()
                    .for_each(|index| *index = table[*index]);
            }
            _ => break,
        }
        x = inner;
    }
    (x != node.inputs[0]).then(|| graph.add(layers.into_op(), &[&[x], &node.inputs[1..]].concat()).ok())?
}
