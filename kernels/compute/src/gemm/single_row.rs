//! One row times packed weights. That is bound by memory, which delivers several streams faster than one.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::Product;
use super::tile::ZEROS;
use crate::simd::{MAX_LANES, Vector, dispatch, outline, prefetch};

/// The panels that are read side by side.
const STREAMS: usize = 4;
/// How many floats each is fetched ahead.
const AHEAD: usize = 256;

impl Product {
    pub(super) fn is_single_row(&self) -> bool {
        let rows = &self.rows;
        [rows.count, rows.segments, self.passes] == [1; 3]
            && rows.offsets.is_null()
            && rows.taps.is_null()
            && !self.accumulate
            && self.panels.pairs.is_none()
            && self.stored.is_none_or(|stored| stored.layout.has_depth(rows.len))
    }

    /// Gives the same bits as the tiles would.
    ///
    /// # Safety
    /// As [`spread`](Self::spread), and it must be a [single row](Self::is_single_row).
    pub(super) unsafe fn run_single_row(&self, mut panels: Range<usize>) {
        let next =
            |panels: &mut Range<usize>| if self.backwards { panels.next_back() } else { panels.next() };
        while let Some(first) = next(&mut panels) {
            let (vectors, mut group) = (self.panels.get(first).vectors, first..first + 1);
            let is_alike = |index: &usize| self.panels.get(*index).vectors == vectors;
            while let Some(index) =
                next(&mut panels.clone()).filter(is_alike).filter(|_| group.len() < STREAMS)
            {
                next(&mut panels);
                group = group.start.min(index)..group.end.max(index + 1);
            }
            // SAFETY: the caller's contract.
            dispatch!(self.panels.isa, V => unsafe {
                match vectors {
                    1 => outline!(V, self.streams::<V, 1>(group)),
                    2 => outline!(V, self.streams::<V, 2>(group)),
                    3 => outline!(V, self.streams::<V, 3>(group)),
                    _ if const { V::MANY_REGISTERS } => outline!(V, self.streams::<V, 4>(group)),
                    _ => unreachable!("the panel is too wide"),
                }
            });
        }
    }

    #[inline(always)]
    unsafe fn streams<V: Vector, const W: usize>(&self, group: Range<usize>) {
        let (mut sums, mut weights) = ([[V::zero(); W]; STREAMS], [self.weights; STREAMS]);
        // SAFETY: the caller vouches for the product; a bias is padded like a panel.
        unsafe {
            for stream in 0..STREAMS {
                // A group that is not full reads its last panel again.
                let panel = self.panels.get((group.start + stream).min(group.end - 1));
                let bias = if self.bias.is_null() { ZEROS.as_ptr() } else { self.bias.add(panel.first) };
                weights[stream] = self.weights.add(panel.first * self.panel_depth + self.skip * panel.width);
                for w in 0..W {
                    sums[stream][w] = V::load(bias.add(w * V::LANES));
                }
            }
            for k in 0..self.rows.len {
                let x = V::splat(*self.rows.start.add(k));
                for stream in 0..STREAMS {
                    for w in 0..W {
                        let at = weights[stream].add((k * W + w) * V::LANES);
                        if (w * V::LANES).is_multiple_of(MAX_LANES) {
                            prefetch(at.wrapping_add(AHEAD));
                        }
                        sums[stream][w] = V::load(at).mul_add(x, sums[stream][w]);
                    }
                }
            }
            // The loop below indexes a copy, so that the sums above stay in registers.
            let sums = core::hint::black_box(sums);
            for (index, sums) in group.zip(&sums) {
                let panel = self.panels.get(index);
                let target = self.target.at(0, panel.first);
                for (column, &sum) in (0..panel.columns).step_by(V::LANES).zip(sums) {
                    target.store(column, [sum], V::LANES.min(panel.columns - column));
                }
                target.activate_late(self.panels.isa, 1, panel.columns);
            }
        }
    }
}
