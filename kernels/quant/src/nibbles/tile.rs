//! The innermost loops of the 4-bit layer: integer sums within a group, float sums across groups.

use core::ops::Range;

use pteron_compute::prefetch;

use super::{BLOCK, NibbleLinear};
use crate::conv::results::fetch_results;
use crate::conv::tile::in_whole_tiles;
use crate::dynamic::{Columns, Tokens};
use crate::simd::{Register, Sums, load_two_rows, outline, unroll};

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

impl NibbleLinear {
    /// The scales of a panel's halves, from the first and the last register that a group has for them.
    /// A bf16 is the top half of an f32, so two bit operations serve both kinds, with no branch.
    #[inline(always)]
    pub(super) fn split_scales<V: Register>(&self, [first, last]: [V; 2]) -> [V; 2] {
        let spare = 32 - 16 * self.scale_registers as i32;
        [first.shift_left(spare), last.and(V::splat(-1 << spare))]
    }

    /// # Safety
    /// `group` must be the start of one.
    #[inline(always)]
    pub(super) unsafe fn load_scales<V: Register>(&self, group: *const u8) -> [V; 2] {
        // SAFETY: the caller's contract.
        self.split_scales(unsafe {
            [V::load(group), V::load(group.add((self.scale_registers - 1) * V::BYTES))]
        })
    }
}

impl Panel<'_> {
    /// # Safety
    /// The panel and those rows of the operands must be accessible.
    #[inline(always)]
    pub(super) unsafe fn run<V: Register>(&self, rows: Range<usize>, scratch: &mut [u8]) {
        let groups = self.start.wrapping_add(self.layer.header_len());
        // SAFETY: the caller's contract; the scratch is checked.
        unsafe {
            let bytes = scratch[..self.layer.groups_len(8)].as_mut_ptr();
            outline!(V, self.unpack::<V>(groups, bytes));
            // The next panel arrives while this one is multiplied.
            let blocks = rows.len().div_ceil(V::NIBBLE_ROWS) * self.layer.groups * self.layer.group / BLOCK;
            let len = self.layer.panel_len();
            let upcoming = &mut (self.start.wrapping_add(len), len.div_ceil(blocks).min(128));
            let middle = rows.start + in_whole_tiles(rows.len(), V::NIBBLE_ROWS);
            if const { V::NIBBLE_ROWS == 6 } {
                outline!(V, self.tiles::<V, 6>(bytes, rows.start..middle, upcoming));
                outline!(V, self.tiles::<V, 5>(bytes, middle..rows.end, upcoming));
            } else {
                outline!(V, self.tiles::<V, 4>(bytes, rows.start..middle, upcoming));
                outline!(V, self.tiles::<V, 3>(bytes, middle..rows.end, upcoming));
            }
        }
    }

    /// Copies the groups with a byte for each weight.
    #[inline(always)]
    unsafe fn unpack<V: Register>(&self, mut from: *const u8, mut to: *mut u8) {
        // SAFETY: the caller vouches for both.
        unsafe {
            for _ in 0..self.layer.groups {
                let last = (self.layer.scale_registers - 1) * V::BYTES;
                V::load(from).store(to);
                V::load(from.add(last)).store(to.add(last));
                (from, to) = (from.add(last + V::BYTES), to.add(last + V::BYTES));
                for _ in 0..self.layer.group / 8 {
                    to.cast::<[[V; 2]; 2]>().write_unaligned(unpacked::<V>(from));
                    (from, to) = (from.add(2 * V::BYTES), to.add(4 * V::BYTES));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: Register, const R: usize>(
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
            unroll!(row < R => { fetch_results(self.output.cast(), self.residual.cast(), 4 * (first + row) * self.layer.outputs, 2 * V::BYTES) });
            // SAFETY: the caller's contract.
            unsafe {
                // The usual group gets code of its own, without the inner loops.
                let sums = match self.layer.group {
                    BLOCK => self.sum::<V, R>(BLOCK, groups, inputs, upcoming),
                    group => self.sum::<V, R>(group, groups, inputs, upcoming),
                };
                self.store(sums, first, count);
            }
        }
    }

    #[inline(always)]
    unsafe fn sum<V: Register, const R: usize>(
        &self,
        group: usize,
        mut from: *const u8,
        inputs: [*const u8; R],
        upcoming: &mut (*const u8, usize),
    ) -> Sums<V, R, 2> {
        let (mut totals, mut at, (mut ahead, pace)) = ([[V::splat(0); 2]; R], 0, *upcoming);
        // SAFETY: the caller vouches for the groups and the rows.
        unsafe {
            for _ in 0..self.layer.groups {
                let (scales, mut left) = (from, group);
                from = from.add(self.layer.scale_registers * V::BYTES);
                while left > 0 {
                    // A long group is summed in parts, as some instruction sets add these products in 16 bits.
                    let (mut sums, depth) = ([[V::splat(0); 2]; R], left.min(V::NIBBLE_DEPTH));
                    for _ in 0..depth / BLOCK {
                        prefetch(ahead.cast());
                        prefetch(ahead.wrapping_add(64).cast());
                        if const { V::LONG_STEPS } {
                            unroll!(step < BLOCK / 16 => {
                                V::quadruple_step(&mut sums, &inputs, at + 16 * step, from);
                                from = from.add(8 * V::BYTES);
                            });
                        } else {
                            unroll!(step < BLOCK / 8 => {
                                V::nibble_step(&mut sums, &inputs, at + 8 * step, load_two_rows(from));
                                from = from.add(4 * V::BYTES);
                            });
                        }
                        (at, ahead) = (at + BLOCK, ahead.wrapping_add(pace));
                    }
                    V::regroup(&mut sums);
                    let scales = self.layer.load_scales::<V>(scales);
                    unroll!(row < R => { unroll!(half < 2 => {
                        totals[row][half] = sums[row][half].nibble_total().to_float().mul_add(scales[half], totals[row][half]);
                    })});
                    left -= depth;
                }
            }
        }
        upcoming.0 = ahead;
        totals
    }

    #[inline(always)]
    pub(super) unsafe fn store<V: Register, const R: usize>(
        &self,
        sums: Sums<V, R, 2>,
        first: usize,
        count: usize,
    ) {
        let NibbleLinear { scaled, biased, outputs, .. } = *self.layer;
        unroll!(half < 2 => {
            let line = |index: usize| self.start.wrapping_add((2 * index + half) * V::BYTES);
            // SAFETY: the caller vouches for the panel and for `count` rows of the operands.
            unsafe {
                // Where a nibble is used in the top half of its byte, which needs no sign extension, the weights are 16
                // times too large. The scale takes that out.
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
pub(super) unsafe fn unpacked<V: Register>(from: *const u8) -> [[V; 2]; 2] {
    // SAFETY: the caller vouches for two registers.
    let (left, right) = unsafe { (V::load(from).nibbles(), V::load(from.add(V::BYTES)).nibbles()) };
    [[left[0], right[0]], [left[1], right[1]]]
}
