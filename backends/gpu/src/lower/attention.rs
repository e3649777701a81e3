//! Attention and rotary embeddings.

use pteron_graph::{Attention, Dim, Heads, Layout, Node, Pairing};
use pteron_runtime::{DType, Result};

use super::{ArrayId, Lowering, Store};
use crate::array::{Array, volume};
use crate::shader::{Kernel, Launch, Parameters, THREADS, wgsl};

/// With few rows of queries, workgroups share the keys in stretches of at least this many.
const SPLIT_KEYS: usize = 256;
const MAX_SPLITS: usize = 16;
/// More rows than this fill a GPU without that.
const SPLIT_ROWS: usize = 256;

/// What attention does with its scores.
#[derive(Clone, Copy)]
pub(super) struct Scoring {
    /// `None` stands for one over the root of the depth.
    pub scale: Option<f32>,
    /// Whether each query sees the keys up to its own, the last query having the last key.
    pub is_causal: bool,
    pub zeroes_masked_rows: bool,
    pub mask_replaces: bool,
    /// Which of the batch, the heads and the queries each of the result's first axes is.
    pub output_axes: [usize; 3],
}

/// `[batch, heads, queries, keys, value depth]` of queries, keys, values and perhaps a mask that broadcast.
fn sizes(arrays: &[Array]) -> [usize; 5] {
    let (q, k, v, mut mask) = (arrays[0].shape(), arrays[1].shape(), arrays[2].shape(), [1; 4]);
    arrays.get(3).into_iter().for_each(|own| mask[4 - own.rank()..].copy_from_slice(own.shape()));
    let all = |sizes: &[usize]| sizes.iter().copied().find(|&size| size != 1).unwrap_or(1);
    [all(&[q[0], k[0], v[0], mask[0]]), q[1], all(&[q[2], mask[2]]), all(&[k[3], v[2], mask[3]]), v[3]]
}

/// In how many stretches the keys are taken, given room for so many numbers between the two kernels.
fn splits(arrays: &[Array], room: usize) -> usize {
    let [batch, heads, queries, keys, depth] = sizes(arrays);
    match volume(&[batch, heads, queries]) {
        rows @ 1..=SPLIT_ROWS => {
            keys.div_ceil(SPLIT_KEYS).min(MAX_SPLITS).min(room / (rows * (depth + 2))).max(1)
        }
        _ => 1,
    }
}

fn launch(p: &mut Parameters, arrays: &[Array], scoring: Scoring, [busy, splits]: [usize; 2]) -> Launch {
    const NAMES: [[&str; 5]; 4] = [
        ["q_offset", "q_batch", "q_head", "q_row", "q_column"],
        ["k_offset", "k_batch", "k_head", "k_row", "k_column"],
        ["v_offset", "v_batch", "v_head", "v_row", "v_column"],
        ["m_offset", "m_batch", "m_head", "m_row", "m_column"],
    ];
    let [batch, heads, queries, keys, value_depth] = sizes(arrays);
    let (shared_heads, depth) = (arrays[1].shape()[1], arrays[0].shape()[3]);
    for (array, [offset, strides @ ..]) in arrays.iter().zip(NAMES) {
        p.step(offset, array.offset);
        strides
            .into_iter()
            .zip(array.repeated(&[0; 4]).strides())
            .for_each(|(name, &step)| _ = p.step(name, step));
    }
    let mut step = 1;
    for axis in scoring.output_axes.into_iter().rev() {
        p.size(["out_batch", "out_head", "out_row"][axis], step);
        step *= [batch, heads, queries][axis];
    }
    // Four columns of the values at a time, and eight of the queries and keys.
    let is_aligned = |array: &Array, axis: usize, step: usize| {
        let mut others = array.axes().enumerate().filter(|&(index, (size, _))| index != axis && size > 1);
        (array.offset % 4, array.shape()[axis] % step, array.strides()[axis]) == (0, 0, 1)
            && others.all(|(_, (_, stride))| stride % 4 == 0)
    };
    p.word("are_keys_aligned", (is_aligned(&arrays[0], 3, 8) && is_aligned(&arrays[1], 2, 8)).into());
    p.word("are_values_aligned", is_aligned(&arrays[2], 3, 4).into());
    let (sharing, across) = (heads / shared_heads, value_depth.div_ceil(4).next_power_of_two().clamp(2, 32));
    let (chunks, quartets) = (value_depth.div_ceil(4 * across), (queries * sharing).div_ceil(4));
    // More rows share what is read of the keys, but leave fewer workgroups. A block is no use past the last key.
    let affordable = volume(&[batch, shared_heads, quartets, chunks, splits, THREADS]) / busy;
    let down = affordable.max(4 * THREADS / keys.div_ceil(splits).max(1)).min(quartets);
    let down = down.next_power_of_two().min(THREADS / across).min(8);
    let blocks = quartets.div_ceil(down);
    p.size("down", down).size("across", across);
    p.size("shared_heads", shared_heads)
        .size("sharing", sharing)
        .size("blocks", blocks)
        .size("chunks", chunks);
    p.size("queries", queries).size("keys", keys).size("depth", depth).size("value_depth", value_depth);
    p.size("splits", splits).size("split_keys", keys.div_ceil(splits));
    p.real("scale", scoring.scale.unwrap_or(1.0 / (depth as f32).sqrt()));
    p.word("is_causal", scoring.is_causal.into()).word("mask_replaces", scoring.mask_replaces.into());
    p.word("zeroes_masked_rows", (scoring.zeroes_masked_rows || keys == 0).into());
    let work = (step as u64).saturating_mul(keys as u64).saturating_mul((depth + value_depth) as u64);
    Launch { groups: batch * shared_heads * blocks * chunks * splits, work, multiplies: true }
}

impl Lowering<'_> {
    pub(super) fn attention(&mut self, node: &Node, op: &Attention) -> Result<()> {
        let (result, mut operands, mut most_keys) = (self.result(node)?, Vec::new(), 0);
        for (index, layout) in op.layouts.iter().cloned().enumerate() {
            let (value, heads) = (node.inputs[index], op.heads_of(index));
            let shape = &self.graph[value].shape;
            if index == 1 {
                most_keys = layout.shape(shape, heads).map_or(0, |dims| dims[3].bound);
            }
            let layout = match layout {
                Layout::Dense if shape.len() == 4 && shape[1] == Dim::fixed(heads) => {
                    Layout::Permuted { axes: [0, 1, 2, 3], first_head: 0 }
                }
                layout => layout,
            };
            let base = if matches!(layout, Layout::Permuted { .. }) {
                self.stored(value)?
            } else {
                self.dense(value)?
            };
            operands.push(self.look(&[base], &[], move |arrays, _| {
                if let Layout::Permuted { axes, first_head } = layout {
                    return Ok(arrays[0].permute(axes).slice(1, first_head, heads, 1));
                }
                let Heads { offset, shape, strides } = layout.locate(arrays[0].shape(), heads);
                Ok(Array::of_axes(
                    arrays[0].offset + offset as i64,
                    shape.into_iter().zip(strides.map(|step| step as i64)),
                ))
            })?);
        }
        node.inputs[3..].iter().try_for_each(|&mask| self.stored(mask).map(|mask| operands.push(mask)))?;
        let scoring = Scoring {
            scale: Some(op.scale),
            is_causal: false,
            zeroes_masked_rows: op.zero_masked_rows,
            mask_replaces: op.mask_replaces,
            output_axes: op.output_axes.unwrap_or([0, 1, 2]),
        };
        self.attend(node.outputs[0], result, &operands, most_keys, scoring)
            .and_then(|job| self.compute(node, job))
    }

    /// The job of attention on `Q [batch, heads, t, d]`, `K [.., d, s]`, `V [.., s, e]` and perhaps a mask.
    pub(super) fn attend(
        &mut self,
        value: pteron_graph::ValueId,
        result: ArrayId,
        operands: &[ArrayId],
        most_keys: usize,
        scoring: Scoring,
    ) -> Result<super::Job> {
        let value = &self.graph[value];
        let depth = value.shape.last().map_or(1, |dim| dim.bound.max(1));
        let (busy, rows) = (self.abilities.tiles.busy, value.count() / depth);
        let may_split = most_keys > SPLIT_KEYS && (value.dynamic || rows <= SPLIT_ROWS);
        let room = volume(&[rows.min(SPLIT_ROWS), most_keys.div_ceil(SPLIT_KEYS).min(MAX_SPLITS), depth + 2]);
        let room = if may_split && self.room(room, DType::F32).is_ok() { room } else { 0 };
        let partials = self.store(Store::Scratch(4 * room));
        let kernel = |is_split: bool| {
            let kernel = Kernel::new(wgsl!("attention")).unrolled(4);
            let kernel = kernel.flag("MASKED", operands.len() == 4).flag("SPLITS", is_split);
            let named = ["q", "k", "v"].into_iter().zip(operands);
            let kernel =
                named.fold(kernel, |kernel, (name, &array)| kernel.read_fours(name, self.entry(array).store));
            let kernel =
                operands[3..].iter().fold(kernel, |kernel, &mask| kernel.read("mask", self.source(mask)));
            kernel.launch(operands, move |arrays, p| match splits(arrays, room) {
                splits if (splits > 1) == is_split => launch(p, arrays, scoring, [busy, splits]),
                _ => Launch::default(),
            })
        };
        let mut kernels = vec![kernel(false)];
        if room > 0 {
            let merge = Kernel::for_each(wgsl!("merge")).bind("partials", partials, "f32", false);
            let merge = merge.fix("zeroes_masked_rows", scoring.zeroes_masked_rows.into());
            kernels.push(kernel(true).preparing().bind("partials", partials, "f32", true));
            kernels.push(merge.launch(operands, move |arrays, p| {
                let (splits, [batch, heads, queries, _, depth]) = (splits(arrays, room), sizes(arrays));
                let count = if splits > 1 { batch * heads * queries * depth } else { 0 };
                p.size("splits", splits).size("value_depth", depth).each(count, splits)
            }));
        }
        Ok(self.headed(result, operands, kernels))
    }

    pub(super) fn rotate(&mut self, node: &Node, pairing: Pairing) -> Result<()> {
        let operands =
            [self.stored(node.inputs[0])?, self.stored(node.inputs[1])?, self.stored(node.inputs[2])?];
        let (result, named) = (self.result(node)?, ["x", "cosines", "sines"].into_iter().zip(operands));
        let kernel = named.fold(Kernel::for_each(wgsl!("rotate")), |kernel, (name, array)| {
            kernel.read(name, self.source(array))
        });
        let kernel = kernel.launch(&[&operands[..], &[result]].concat(), move |arrays, p| {
            let shape = arrays[3].shape();
            // Neighbours share their angles, which lack that axis.
            let angles = |own: &Array| {
                own.splice(own.rank(), 0, Some((1, 0)).filter(|_| pairing == Pairing::Neighbours))
            };
            let spread = [arrays[0], angles(&arrays[1]), angles(&arrays[2])].map(|own| own.repeated(shape));
            let distance = shape[shape.len() - 1] / 2;
            p.size("distance", distance)
                .step("partner", distance as i64 * spread[0].strides()[shape.len() - 1]);
            p.walk(0, &spread).each(arrays[3].count(), 1)
        });
        self.compute(node, self.headed(result, &operands, vec![kernel]))
    }
}
