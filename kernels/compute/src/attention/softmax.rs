//! A softmax that takes its scores a block at a time, with a query in each lane.
#![allow(clippy::needless_range_loop)]

use core::f32::consts::LOG2_E;

use super::blocks::WIDTH;
use crate::simd::Vector;

/// For each query, the largest score so far, and the sum of the weights relative to it.
pub(super) struct Softmax {
    maxima: [f32; WIDTH],
    pub totals: [f32; WIDTH],
}

impl Softmax {
    /// With a finite maximum, scores that are all minus infinity sum to 0.
    pub(super) const EMPTY: Self = Self { maxima: [f32::MIN; WIDTH], totals: [0.0; WIDTH] };

    /// Turns one vector of queries' scores into weights, and rescales their sums to match.
    #[inline(always)]
    pub(super) unsafe fn add<V: Vector>(
        &mut self,
        column: usize,
        width: usize,
        scale: f32,
        (scores, keys): (*mut f32, usize),
        (sums, elements): (*mut f32, usize),
    ) {
        let (before, scale) = (V::read(&self.maxima[column..]), V::splat(scale * LOG2_E));
        // SAFETY: the caller vouches for the rows of both.
        unsafe {
            let (scores, mut maxima) = (scores.add(column), [before; 4]);
            for key in (0..keys).step_by(4) {
                // Past the end the last key is read again, which cannot change a maximum.
                for chain in 0..4 {
                    maxima[chain] =
                        maxima[chain].at_least(V::load(scores.add((key + chain).min(keys - 1) * width)));
                }
            }
            let max = maxima[0].at_least(maxima[1]).at_least(maxima[2].at_least(maxima[3]));
            let (fade, mut total) = (((before - max) * scale).exp2_of_negative(), V::zero());
            let mut at = scores;
            // Several long chains side by side keep the arithmetic units busier than the scheduler alone can.
            for _ in 0..keys / 4 {
                let mut weights = [max; 4];
                for (index, weight) in weights.iter_mut().enumerate() {
                    *weight = ((V::load(at.add(index * width)) - max) * scale).exp2_of_negative();
                }
                for weight in weights {
                    weight.store(at);
                    (total, at) = (total + weight, at.wrapping_add(width));
                }
            }
            for _ in 0..keys % 4 {
                let weight = ((V::load(at) - max) * scale).exp2_of_negative();
                weight.store(at);
                (total, at) = (total + weight, at.wrapping_add(width));
            }
            let earlier = V::read(&self.totals[column..]);
            // Rescaling is a pass over all the sums, and is needed only if a maximum has risen in a lane that has some.
            if max.if_equal(before, V::zero(), earlier).largest() != 0.0 {
                scale_column(sums.add(column), elements, width, fade);
            }
            earlier.mul_add(fade, total).write(&mut self.totals[column..]);
            max.write(&mut self.maxima[column..]);
        }
    }
}

#[inline(always)]
pub(super) unsafe fn scale_column<V: Vector>(start: *mut f32, rows: usize, stride: usize, factor: V) {
    for row in 0..rows {
        // SAFETY: the caller vouches for the rows.
        unsafe { (V::load(start.add(row * stride)) * factor).store(start.add(row * stride)) }
    }
}
