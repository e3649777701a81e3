//! Attention for one query at a time, with the keys and values read where they lie.

use core::f32::consts::LOG2_E;

use super::{Attention, Job, masked, row};
use crate::epilogue::Target;
use crate::gemm::matmul::{dot, weighted_rows};
use crate::rows::{each_vector, row_max};
use crate::simd::{Vector, dispatch};

impl Job<'_> {
    /// Computes the row `[batch, head, query]`. Keys and values must have dense rows.
    pub(super) unsafe fn single(&self, query: [usize; 3], scores: *mut f32) {
        let Attention { heads, kv_heads, depth, value_depth, .. } = *self.shape;
        let (key, value, seen) = (&self.inputs.key, &self.inputs.value, self.seen(query[2]));
        let first = [query[0], query[1] / (heads / kv_heads), 0];
        let (queries, keys, output) = (row(&self.inputs.query, query), row(key, first), self.output(query));
        // SAFETY: the caller vouches for the operands, and for a row of scores.
        dispatch!(self.isa, V => unsafe {
            for index in 0..seen {
                *scores.add(index) = dot::<V>(queries, keys.wrapping_add(index * key.strides[2]), depth);
            }
            let (factor, target) = (V::splat(self.weigh::<V>(query, scores, seen)), Target::raw(output, 0, None));
            weighted_rows::<V>(scores, row(value, first), value.strides[2], [seen, value_depth], &target);
            let output = core::slice::from_raw_parts_mut(output, value_depth);
            each_vector!(V, value_depth, part => (V::read(&output[part()]) * factor).write(&mut output[part()]));
        });
    }

    /// Turns a query's `seen` dot products into weights, and returns the factor that makes their sum 1.
    #[inline(always)]
    unsafe fn weigh<V: Vector>(&self, query: [usize; 3], scores: *mut f32, seen: usize) -> f32 {
        let (mut scale, replaces) = (self.shape.scale, self.shape.mask_replaces);
        // SAFETY: the row has room for whole vectors, and the mask was checked.
        unsafe {
            let scores = core::slice::from_raw_parts_mut(scores, seen.next_multiple_of(V::LANES));
            // A plain positive scale keeps the order of the scores, so it can wait for the exponential.
            if seen > 0 && (self.inputs.mask.is_some() || !(1e-6..1e6).contains(&scale)) {
                let mask =
                    self.inputs.mask.as_ref().map_or((core::ptr::from_ref(&0.0f32), 0), |mask| {
                        (row(mask, query), mask.strides[3])
                    });
                each_vector!(V, seen, part => {
                    let mask = if mask.1 == 0 { V::splat(*mask.0) } else { V::load_first(mask.0.add(part().start), part().len()) };
                    let at = scores.as_mut_ptr().add(part().start);
                    masked(V::load(at), V::splat(scale), mask, replaces).store(at);
                });
                scale = 1.0;
            }
            if !seen.is_multiple_of(V::LANES) {
                let last = &mut scores[seen - seen % V::LANES..];
                V::read(last).keep_first(seen % V::LANES, V::splat(f32::NEG_INFINITY)).write(last);
            }
            // With a finite maximum, a row of minus infinities sums to 0.
            let (max, mut sum) = (V::splat(row_max::<V>(scores).max(f32::MIN)), V::zero());
            for vector in scores.chunks_exact_mut(V::LANES) {
                let weight = ((V::read(vector) - max) * V::splat(scale * LOG2_E)).exp2_of_negative();
                weight.write(vector);
                sum = sum + weight;
            }
            let sum = sum.sum();
            if sum == 0.0 && (self.shape.zero_masked_rows || seen == 0) { 0.0 } else { 1.0 / sum }
        }
    }
}
