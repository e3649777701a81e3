//! Balances a strip of weights, and lays it out for the tiles.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::balance::reciprocal;
use super::{Pass, WIDTH};
use crate::simd::Vector;

/// One pass of a strip's weights, as they lie.
#[derive(Clone, Copy)]
pub(super) struct Columns<V> {
    /// Where each vector begins, and the distance between its depths.
    sources: [(*const f32, usize); WIDTH],
    /// What the columns are divided by.
    pub sizes: [V; WIDTH],
    factors: [V; WIDTH],
    /// The reciprocal of each depth's size.
    reciprocals: *const f32,
    len: usize,
    steps: usize,
}

impl<V: Vector> Columns<V> {
    /// The strip that begins at column `first`.
    ///
    /// # Safety
    /// The pass must be one of the weights, and its `sizes` must have been filled.
    #[inline(always)]
    pub(super) unsafe fn new(pass: &Pass<'_>, first: usize) -> Self {
        let (Pass { layer, start, len, steps, buffers, .. }, weights) = (*pass, pass.layer.weights);
        let (mut sources, [mut sizes, mut factors]) =
            ([(core::ptr::null(), 0); WIDTH], [[V::zero(); WIDTH]; 2]);
        for vector in 0..WIDTH {
            let (column, room) =
                (first + vector * V::LANES, buffers.widened.wrapping_add(vector * len * V::LANES));
            sizes[vector] = layer.balance.of_columns(column);
            factors[vector] = reciprocal(sizes[vector]);
            // A vector that the layer lacks has factors of 0, and may read any weights.
            sources[vector] = match column < weights.panels.columns {
                // SAFETY: the caller's contract.
                true => unsafe { weights.vector(column, start..start + len, room) },
                false => sources[0],
            };
        }
        let reciprocals = buffers.sizes.wrapping_add(3 * steps);
        Self { sources, sizes, factors, reciprocals, len, steps }
    }

    /// The balanced weights of one of a step's depths.
    ///
    /// # Safety
    /// The step must be one of the pass.
    #[inline(always)]
    pub(super) unsafe fn balanced(&self, step: usize, third: usize) -> [V; WIDTH] {
        let (depth, mut weights) = (third * self.steps + step, self.factors);
        // SAFETY: a depth past the end reads the last, and has a reciprocal of 0.
        unsafe {
            let (own, depth) = (
                V::splat(*self.reciprocals.add(depth)),
                if third < 2 { depth } else { depth.min(self.len - 1) },
            );
            for vector in 0..WIDTH {
                let (from, stride) = self.sources[vector];
                weights[vector] = V::load(from.add(depth * stride)) * (weights[vector] * own);
            }
        }
        weights
    }
}

/// What to fetch during the vector at `column`, and how many floats: as much of the weights that the task reads a whole
/// panel later.
pub(super) fn upcoming(pass: &Pass<'_>, column: usize, all: &Range<usize>) -> (*const f32, usize) {
    let weights = pass.layer.weights;
    let (panels, lanes, end) = (&weights.panels, weights.panels.isa.lanes(), pass.start + pass.len);
    let (span, ahead) = (all.len().next_multiple_of(WIDTH * lanes), column - all.start + 4 * lanes);
    let depth = if ahead < span { pass.start } else { end % weights.depth };
    let column = (all.start + ahead % span).min(all.end - 1);
    let panel = panels.get(panels.index_of(column));
    let (address, density) = weights.locate(panel, depth);
    let each = density * pass.len / panel.vectors;
    (address.wrapping_add((column - panel.first) / lanes * each), each)
}
