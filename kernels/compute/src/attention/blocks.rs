//! Attention for many queries, with a query in each lane.
//!
//! The scores are computed transposed, a block of keys at a time, and join a running softmax. So they stay in
//! the first-level cache, and no maximum or sum crosses lanes.

use core::ops::Range;

use super::softmax::{Softmax, scale_column};
use super::{Attention, Job, masked, row};
use crate::buffer::whole_lines;
use crate::gemm::panels::{Panel, Panels};
use crate::gemm::tile::{Rows, Strip};
use crate::permute::Plane;
use crate::rows::each_vector;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch, outline};

/// The keys in a block.
const KEYS: usize = 96;
/// The most queries in a panel.
pub(super) const WIDTH: usize = 4 * MAX_LANES;
const LANE_NUMBERS: [f32; MAX_LANES] = [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

/// The floats of each of a worker's [`Buffers`], in order.
pub(super) fn buffer_lens(shape: &Attention) -> [usize; 6] {
    let (Attention { keys, depth, value_depth, .. }, block) = (*shape, shape.keys.min(KEYS));
    [
        [keys, depth],
        [whole_lines(keys), value_depth],
        [depth, WIDTH],
        [block, WIDTH],
        [block, WIDTH],
        [value_depth, WIDTH],
    ]
    .map(|sizes| whole_lines(volume(&sizes)))
}

#[derive(Clone, Copy)]
struct Buffers {
    /// `[key][element]`.
    keys: *mut f32,
    /// `[block][element][key]`.
    values: *mut f32,
    /// `[element][query]`.
    queries: *mut f32,
    /// `[key][query]`.
    scores: *mut f32,
    /// `[key][query]`.
    mask: *mut f32,
    /// `[element][query]`: the weighted values so far.
    sums: *mut f32,
}

/// Copies a matrix with `strides` to one whose rows are `to_stride` apart.
unsafe fn copy(
    job: &Job<'_>,
    from: *const f32,
    strides: [usize; 2],
    sizes: [usize; 2],
    to: *mut f32,
    to_stride: usize,
) {
    let [rows, columns] = sizes;
    // SAFETY: the caller vouches for both.
    unsafe {
        Plane { from: from.cast(), from_strides: strides, to: to.cast(), to_stride, rows, columns }
            .copy_floats(job.isa)
    }
}

impl Job<'_> {
    /// Computes some panels of queries, for all heads that share the key head `kv_head`.
    pub(super) unsafe fn blocks(
        &self,
        batch: usize,
        kv_head: usize,
        panels: Range<usize>,
        mut scratch: *mut f32,
    ) {
        let Attention { heads, kv_heads, queries, depth, value_depth, .. } = *self.shape;
        let (key, value, all) = (&self.inputs.key, &self.inputs.value, Panels::new(self.isa, queries));
        let [keys, values, queries, scores, mask, sums] = buffer_lens(self.shape).map(|len| {
            scratch = scratch.wrapping_add(len);
            scratch.wrapping_sub(len)
        });
        let (buffers, last) =
            (Buffers { keys, values, queries, scores, mask, sums }, all.get(panels.end - 1));
        let seen = self.seen(last.first + last.columns - 1);
        // SAFETY: the caller vouches for the operands and the scratch.
        unsafe {
            copy(
                self,
                row(key, [batch, kv_head, 0]),
                [key.strides[2], key.strides[3]],
                [seen, depth],
                keys,
                depth,
            );
            for first in (0..seen).step_by(KEYS) {
                let (from, sizes) =
                    (row(value, [batch, kv_head, first]), [value_depth, KEYS.min(seen - first)]);
                let to = values.add(first * value_depth);
                copy(self, from, [value.strides[3], value.strides[2]], sizes, to, self.value_stride(first));
            }
            for head in (kv_head * (heads / kv_heads)..).take(heads / kv_heads) {
                for panel in panels.clone().map(|index| all.get(index)) {
                    dispatch!(self.isa, V => self.panel::<V>([batch, head, panel.first], panel, buffers));
                }
            }
        }
    }

    /// The distance between the rows of the block of values that begins at key `first`.
    fn value_stride(&self, first: usize) -> usize {
        KEYS.min(whole_lines(self.shape.keys) - first)
    }

    #[inline(always)]
    unsafe fn panel<V: Vector>(&self, query: [usize; 3], panel: Panel, buffers: Buffers) {
        let (Attention { depth, value_depth, .. }, Panel { columns, width, .. }) = (*self.shape, panel);
        let (Buffers { keys, values, queries, scores, sums, .. }, seen) =
            (buffers, self.seen(query[2] + columns - 1));
        // The padding counts as queries of zeros, so that the softmax works on whole vectors. Their results are never
        // copied out.
        let (whole, strides) = (Panel { columns: width, ..panel }, self.inputs.query.strides);
        let mut softmax = Softmax::EMPTY;
        // SAFETY: the caller vouches for the operands, and the buffers have the layouts that their fields describe.
        unsafe {
            panel.pack(self.isa, row(&self.inputs.query, query), [strides[3], strides[2]], depth, queries);
            sums.write_bytes(0, value_depth * width);
            for first in (0..seen).step_by(KEYS) {
                let count = KEYS.min(seen - first);
                let (keys, values) = (keys.add(first * depth), values.add(first * value_depth));
                Strip::new(Rows::matrix(keys, count, depth, depth), whole, queries, scores, false).run::<V>();
                let scale = self.mask::<V>(query, panel, first..first + count, buffers);
                for column in (0..width).step_by(V::LANES) {
                    outline!(V, softmax.add::<V>(column, width, scale, (scores, count), (sums, value_depth)));
                }
                let values = Rows::matrix(values, value_depth, count, self.value_stride(first));
                Strip::new(values, whole, scores, sums, true).run::<V>();
            }
            let empty = V::splat(if self.shape.zero_masked_rows || seen == 0 { 0.0 } else { f32::NAN });
            for column in (0..width).step_by(V::LANES) {
                let total = V::read(&softmax.totals[column..]);
                let factor = total.if_equal(V::zero(), empty, V::splat(1.0) / total);
                scale_column(sums.add(column), value_depth, width, factor);
            }
            copy(self, sums, [1, width], [columns, value_depth], self.output(query), self.output_strides[2]);
        }
    }

    /// Applies the masks to a block of scores, and returns the scale that they still lack.
    #[inline(always)]
    unsafe fn mask<V: Vector>(
        &self,
        query: [usize; 3],
        panel: Panel,
        keys: Range<usize>,
        buffers: Buffers,
    ) -> f32 {
        let (mut scale, width) = (self.shape.scale, panel.width);
        // SAFETY: the mask was checked, and the buffers hold a block.
        unsafe {
            // A plain positive scale keeps the order of the scores, so it can wait for the exponential.
            if self.inputs.mask.is_some() || !(1e-6..1e6).contains(&scale) {
                let (mask, [.., down, across]) = match &self.inputs.mask {
                    Some(mask) => (row(mask, query).add(keys.start * mask.strides[3]), mask.strides),
                    None => (core::ptr::from_ref(&0.0f32), [0; 4]),
                };
                // A mask of padding often comes with a row for each query, though all are the same.
                let differ =
                    down > 0 && (across != 1 || rows_differ::<V>(mask, down, [panel.columns, keys.len()]));
                if differ {
                    panel.pack(self.isa, mask, [across, down], keys.len(), buffers.mask);
                }
                let (own_scale, replaces) = (V::splat(scale), self.shape.mask_replaces);
                for key in 0..keys.len() {
                    let shared = V::splat(*mask.add(key * across));
                    for vector in 0..panel.vectors {
                        let at = key * width + vector * V::LANES;
                        let addend = if differ { V::load(buffers.mask.add(at)) } else { shared };
                        let scores = V::load(buffers.scores.add(at));
                        masked(scores, own_scale, addend, replaces).store(buffers.scores.add(at));
                    }
                }
                scale = 1.0;
            }
            // The first query does not see these keys, and each further key is hidden from one more query.
            let unseen = self.seen(query[2]);
            for key in unseen.max(keys.start)..keys.end {
                for column in (0..width).step_by(V::LANES) {
                    let at = buffers.scores.add((key - keys.start) * width + column);
                    let blind = V::splat((key + 1 - unseen) as f32 - column as f32);
                    V::read(&LANE_NUMBERS).if_less(blind, V::splat(f32::NEG_INFINITY), V::load(at)).store(at);
                }
            }
        }
        scale
    }
}

/// Whether any of some dense rows, `stride` apart, differs from the first.
#[inline(always)]
unsafe fn rows_differ<V: Vector>(start: *const f32, stride: usize, [rows, columns]: [usize; 2]) -> bool {
    // Bits are compared, so that equal NaNs count as the same and zeros of two signs do not.
    let mut bits = V::zero();
    // SAFETY: the caller vouches for the rows.
    each_vector!(V, columns, part => unsafe {
        let first = V::load_first(start.add(part().start), part().len());
        for row in 1..rows {
            bits = bits | (first ^ V::load_first(start.add(row * stride + part().start), part().len()));
        }
    });
    let mut lanes = [0.0; MAX_LANES];
    bits.write(&mut lanes);
    lanes.iter().any(|lane| lane.to_bits() != 0)
}
