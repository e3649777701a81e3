//! A layer with so few outputs, as a network's last often has, that they would leave a tile's lanes empty. Here the lanes
//! run along the depth instead.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::Product;
use super::compressed::{ROOM, Room};
use super::panels::Panels;
use crate::simd::{Vector, dispatch};

/// The rows that share each load of weights.
const ROWS: usize = 4;
/// Adding up a vector's lanes and storing the sum takes as long as this many multiply-adds.
const ENDING: usize = 12;

impl Panels {
    /// Whether that is faster for rows that are runs of `len`. It rounds differently, so the number of rows has no say.
    pub(crate) fn are_few(&self, len: usize, depth: usize) -> bool {
        let lanes = self.isa.lanes();
        self.pairs.is_none()
            && len.is_multiple_of(lanes)
            && (1..=ROOM).contains(&depth.saturating_mul(self.columns))
            && self.columns * (2 * depth / lanes + ENDING) < depth
    }
}

impl Product {
    /// Only constant weights have a bias. The columns of others may have been cut to suit the threads.
    pub(super) fn has_few_columns(&self) -> bool {
        let rows = &self.rows;
        self.panels.count == 1
            && !self.bias.is_null()
            && self.stored.is_none()
            && rows.taps.is_null()
            && self.panels.are_few(rows.len, self.passes * rows.segments * rows.len)
    }

    /// # Safety
    /// As [`spread`](Self::spread), and it must [have few columns](Self::has_few_columns).
    #[inline(never)]
    pub(super) unsafe fn run_few_columns(&self, rows: Range<usize>) {
        let (columns, width) = (self.panels.columns, self.panels.width());
        let (depth, mut room) = (self.passes * self.rows.segments * self.rows.len, Room::new());
        let weights = room.start();
        // SAFETY: the room holds each column's weights, and the caller vouches for the rest.
        unsafe {
            for column in 0..columns {
                for at in 0..depth {
                    weights
                        .add(column * depth + at)
                        .write(*self.weights.add((self.skip + at) * width + column));
                }
            }
            dispatch!(self.panels.isa, V => for first in rows.clone().step_by(ROWS) {
                self.dot_rows::<V>(first..rows.end.min(first + ROWS), weights);
            });
            self.target.at(rows.start, 0).activate_late(self.panels.isa, rows.len(), columns);
        }
    }

    #[inline(always)]
    unsafe fn dot_rows<V: Vector>(&self, rows: Range<usize>, mut weights: *const f32) {
        // SAFETY: the caller's contract. Past the end, the last row is read again.
        unsafe {
            let mut starts = [self.rows.start; ROWS];
            for (index, start) in starts.iter_mut().enumerate() {
                *start = self.rows.row((rows.start + index).min(rows.end - 1));
            }
            for column in 0..self.panels.columns {
                let mut sums = [V::zero(); ROWS];
                for pass in 0..self.passes {
                    for segment in 0..self.rows.segments {
                        let mut at = pass * self.pass_stride + segment * self.rows.segment_stride;
                        for _ in 0..self.rows.len / V::LANES {
                            let factor = V::load(weights);
                            for row in 0..ROWS {
                                sums[row] = V::load(starts[row].add(at)).mul_add(factor, sums[row]);
                            }
                            (at, weights) = (at + V::LANES, weights.add(V::LANES));
                        }
                    }
                }
                for (row, sum) in rows.clone().zip(sums) {
                    let at = row * self.target.stride + column;
                    let initial =
                        if self.accumulate { self.target.output.add(at) } else { self.bias.add(column) };
                    self.target.store(at, [V::splat(*initial + sum.sum())], 1);
                }
            }
        }
    }
}
