//! Lets a convolution read its input where it lies: as a network's NCHW input, as some channels of a wider image, or
//! through a table, as reflected padding and nearest upsampling are.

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

    /// The maps into `image`, which is the operand so far.
    fn maps_of(&mut self, graph: &Graph, image: ValueId) -> Option<&mut [Vec<usize>; 2]> {
        let sizes = [1, 2].map(|axis| graph[image].shape[axis + usize::from(self.is_planar)].bound);
        graph.ensure_allowance(size_of::<usize>().saturating_mul(sizes[0] + sizes[1])).ok()?;
        Some(self.maps.get_or_insert_with(|| sizes.map(|size| (0..size).collect())))
    }

    pub fn pixels<'a>(&'a self, data: &'a [f32], [batch, a, b, c]: [usize; 4]) -> Pixels<'a> {
        let (size, pitch) = if self.is_planar { ([batch, b, c], None) } else { ([batch, a, b], Some(c)) };
        let maps = self.maps.as_ref().map(|maps| maps.each_ref().map(Vec::as_slice));
        Pixels { data: data.get(self.first_channel.unwrap_or(0)..).unwrap_or_default(), size, pitch, maps }
    }
}

/// If `image` is `repeated` reshaped, and that repeats each pixel of a smaller one: that one, and the two factors.
fn enlarged(graph: &mut Graph, repeated: ValueId, image: ValueId) -> Option<(ValueId, [usize; 2])> {
    let (Op::Broadcast(_), &[base]) = graph.made_by(repeated)? else { return None };
    let [batch, height, down, width, across, channels] = graph[repeated].bounds().try_into().ok()?;
    let fits = graph[base].bounds() == [batch, height, 1, width, 1, channels]
        && graph[image].bounds() == [batch, height * down, width * across, channels];
    Some((fits.then(|| graph.reshape(base, &[batch, height, width, channels]).ok())??, [down, across]))
}

pub(crate) fn read_in_place(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let mut x = *node.inputs.first()?;
    graph
        .made_by(x)
        .filter(|(op, _)| matches!(op, Op::Permute(_) | Op::Take(_) | Op::Slice(_) | Op::Reshape(_)))?;
    let mut layers = Layers::of(&node.op).filter(|layers| layers.source == Source::default())?;
    let (shape, is_alone) = (layers.convolutions[0].shape, layers.convolutions.len() == 1);
    // A depthwise convolution has kernels of its own.
    if shape.groups > 1 && shape.inputs == shape.groups {
        return None;
    }
    // A 1×1 convolution reads each pixel once, and fastest as a row of a matrix.
    let (source, takes_maps) = (&mut layers.source, is_alone && shape.window.kernel != [1; 2]);
    while let Some((op, operands)) = graph.made_by(x) {
        let (mut inner, first_axis) = (*operands.first()?, 1 + usize::from(source.is_planar));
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
            &Op::Take(axis) if is_static && takes_maps && graph[operands[1]].rank() == 1 => {
                let table = positions(graph, operands[1], graph[inner].shape[axis].bound, false);
                let Some(table) = table.filter(|_| (first_axis..first_axis + 2).contains(&axis)) else {
                    break;
                };
                let Some(maps) = source.maps_of(graph, x) else { break };
                maps[axis - first_axis].iter_mut().for_each(|index| *index = table[*index]);
            }
            Op::Reshape(_) if is_static && takes_maps && !source.is_planar => {
                let Some((small, factors)) = enlarged(graph, inner, x) else { break };
                let Some(maps) = source.maps_of(graph, x) else { break };
                for (map, factor) in maps.iter_mut().zip(factors) {
                    map.iter_mut().for_each(|index| *index /= factor);
                }
                inner = small;
            }
            _ => break,
        }
        x = inner;
    }
    (x != node.inputs[0]).then(|| graph.add(layers.into_op(), &[&[x], &node.inputs[1..]].concat()).ok())?
}
