//! The innermost loops of the 4-bit layer: integer sums within a group, float sums across groups.

use core::ops::Range;

use pteron_compute::prefetch;

use super::{BLOCK, FEW_ROWS, NibbleLinear};
use crate::conv::tile::{in_whole_tiles, load_row};
use crate::dynamic::{Columns, Tokens};
use crate::simd::{Register, Sums, outline, unroll};

/// How far ahead of a single row the weights are fetched: enough to cover the latency of memory.
const LEAD: usize = 4096;

/// One panel, and where its results go.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a> {
    pub layer: &'a NibbleLinear,
    pub start: *const u8,
    pub columns: usize,
    pub tokens: Tokens<'a>,
    /// Null for none.
    pub residual: *const f32,
    pub output: *mut f32,
}

/// The floats that the low and the high bf16 of each lane stand for.
#[inline(always)]
pub(super) fn split_scales<V: Register>(scales: V) -> [V; 2] {
    [scales.shift_left(16), scales.and(V::splat(-1 << 16))]
}

impl Panel<'_> {
    /// # Safety
    /// The panel and those rows of the operands must be accessible.
    #[inline(always)]
    pub(super) unsafe fn run<V: Register>(&self, rows: Range<usize>, scratch: &mut [u8]) {
        let groups = self.start.wrapping_add(self.layer.header_len());
        // SAFETY: the caller's contract; the scratch is checked.
        unsafe {
            if rows.len() <= FEW_ROWS {
                return outline!(
                    V,
                    self.tiles::<V, 1, true>(groups, rows, &mut (groups.wrapping_add(LEAD), 0))
                );
            }
            let bytes = scratch[..self.layer.groups_len(8)].as_mut_ptr();
            outline!(V, self.unpack::<V>(groups, bytes));
            // The next panel arrives while this one is multiplied.
            let blocks = rows.len().div_ceil(V::NIBBLE_ROWS) * self.layer.groups * self.layer.group / BLOCK;
            let len = self.layer.panel_len();
            let upcoming = &mut (self.start.wrapping_add(len), len.div_ceil(blocks).min(128));
            let middle = rows.start + in_whole_tiles(rows.len(), V::NIBBLE_ROWS);
            if const { V::NIBBLE_ROWS == 6 } {
                outline!(V, self.tiles::<V, 6, false>(bytes, rows.start..middle, upcoming));
                outline!(V, self.tiles::<V, 5, false>(bytes, middle..rows.end, upcoming));
            } else {
                outline!(V, self.tiles::<V, 4, false>(bytes, rows.start..middle, upcoming));
                outline!(V, self.tiles::<V, 3, false>(bytes, middle..rows.end, upcoming));
            }
        }
    }

    /// Copies the groups with a byte for each weight.
    #[inline(always)]
    unsafe fn unpack<V: Register>(&self, mut from: *const u8, mut to: *mut u8) {
        // SAFETY: the caller vouches for both.
        unsafe {
            for _ in 0..self.layer.groups {
                V::load(from).store(to);
                (from, to) = (from.add(V::BYTES), to.add(V::BYTES));
                for _ in 0..self.layer.group / 8 {
                    to.cast::<[[V; 2]; 2]>().write_unaligned(weights::<V, true>(from));
                    (from, to) = (from.add(2 * V::BYTES), to.add(4 * V::BYTES));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: Register, const R: usize, const PACKED: bool>(
        &self,
        groups: *const u8,
        rows: Range<usize>,
        upcoming: &mut (*const u8, usize),
    ) {
        let stride = self.layer.row_stride();
        for first in rows.clone().step_by(R) {
            let (count, mut inputs) = (R.min(rows.end - first), [self.tokens.bytes.as_ptr(); R]);
            // Spare rows repeat the last, and are not stored.
            unroll!(row < R => { inputs[row] = inputs[row].wrapping_add((first + row.min(count - 1)) * stride) });
            // SAFETY: the caller's contract.
            unsafe { self.store(self.sum::<V, R, PACKED>(groups, inputs, upcoming), first, count) }
        }
    }

    #[inline(always)]
    unsafe fn sum<V: Register, const R: usize, const PACKED: bool>(
        &self,
        mut from: *const u8,
        inputs: [*const u8; R],
        upcoming: &mut (*const u8, usize),
    ) -> Sums<V, R, 2> {
        let (group, step_len) = (self.layer.group, if PACKED { 2 * V::BYTES } else { 4 * V::BYTES });
        let (mut totals, mut at, (mut ahead, pace)) = ([[V::splat(0); 2]; R], 0, *upcoming);
        // SAFETY: the caller vouches for the groups and the rows.
        unsafe {
            for _ in 0..self.layer.groups {
                let (scales, group_end) = (from, at + group);
                from = from.add(V::BYTES);
                loop {
                    let (mut sums, end) = ([[V::splat(0); 2]; R], group_end.min(at + V::NIBBLE_DEPTH));
                    loop {
                        if PACKED {
                            for line in 0..(9 * V::BYTES).div_ceil(64) {
                                prefetch(from.wrapping_add(LEAD + 64 * line).cast());
                            }
                        } else {
                            prefetch(ahead.cast());
                            prefetch(ahead.wrapping_add(pace / 2).cast());
                            ahead = ahead.wrapping_add(pace);
                        }
                        unroll!(step < BLOCK / 8 => {
                            V::nibble_step(&mut sums, &inputs, at + 8 * step, weights::<V, PACKED>(from.add(step * step_len)));
                        });
                        (at, from) = (at + BLOCK, from.add(BLOCK / 8 * step_len));
                        if at == end {
                            break;
                        }
                    }
                    V::regroup(&mut sums);
                    let scales = split_scales(V::load(scales));
                    unroll!(row < R => { unroll!(half < 2 => {
                        totals[row][half] = sums[row][half].nibble_total().to_float().mul_add(scales[half], totals[row][half]);
                    })});
                    if at == group_end {
                        break;
                    }
                }
            }
        }
        upcoming.0 = ahead;
        totals
    }

    #[inline(always)]
    unsafe fn store<V: Register, const R: usize>(&self, sums: Sums<V, R, 2>, first: usize, count: usize) {
        let NibbleLinear { scaled, biased, outputs, .. } = *self.layer;
        unroll!(half < 2 => {
            let line = |index: usize| self.start.wrapping_add((2 * index + half) * V::BYTES);
            // SAFETY: the caller vouches for the panel and for `count` rows of the operands.
            unsafe {
                let columns = Columns {
                    totals: V::load(line(0)),
                    scales: if scaled { V::load(line(1)) } else { V::float(1.0) }.mul(V::float(1.0 / V::NIBBLE_FACTOR)),
                    bias: if biased { V::load(line(1 + usize::from(scaled))) } else { V::splat(0) },
                };
                let lanes = self.columns.saturating_sub(half * V::LANES).min(V::LANES);
                unroll!(row < R => {
                    if row < count && lanes > 0 {
                        let at = (first + row) * outputs + half * V::LANES;
                        let residual = if self.residual.is_null() { self.residual } else { self.residual.add(at) };
                        let token = self.tokens.affines[first + row];
                        columns.store(sums[row][half], token, residual.cast(), self.output.add(at).cast(), lanes);
                    }
                });
            }
        });
    }
}

/// The weights of eight inputs: for the first four and then for the others, of both halves of a panel.
#[inline(always)]
unsafe fn weights<V: Register, const PACKED: bool>(from: *const u8) -> [[V; 2]; 2] {
    // SAFETY: the caller vouches for two registers, or for four.
    unsafe {
        if !PACKED {
            return [load_row(from), load_row(from.add(2 * V::BYTES))];
        }
        let (left, right) = (V::load(from).nibbles(), V::load(from.add(V::BYTES)).nibbles());
        [[left[0], right[0]], [left[1], right[1]]]
    }
}
