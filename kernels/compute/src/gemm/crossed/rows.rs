//! Scales a block of rows, and lays it out for the tiles.

use core::ops::Range;

use super::balance::power_of_two;
use super::{GROUP, LOWEST, Pass, TALLEST};
use crate::simd::{Vector, prefetch, unroll};

/// What a tile needs to know of a row in this pass.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Notes {
    /// What the row was divided by.
    pub size: f32,
    /// The sum of `a₁a₂`.
    pub term: f32,
    /// How many passes could not scale it, as none can what is not finite.
    pub failures: u32,
}

/// The heights of a block's tiles, and how many have each. The first tile has more to do, and so fewer rows.
#[inline(always)]
pub(super) fn heights(rows: usize) -> [(usize, usize); 3] {
    let first = rows.min(LOWEST);
    let (rest, tiles) = (rows - first, (rows - first).div_ceil(TALLEST));
    let (height, taller) = (rest / tiles.max(1), rest % tiles.max(1));
    [(first, 1), (height + 1, taller), (height, tiles - taller)]
}

pub(super) fn tiles(rows: usize) -> usize {
    heights(rows).iter().map(|&(_, count)| count).sum()
}

/// Fills `left` and `notes` for some tiles.
///
/// # Safety
/// The rows must reach as deep as the pass, `sizes` must have been filled, and the buffers must hold the block.
#[inline(always)]
pub(super) unsafe fn pack<V: Vector>(pass: &Pass<'_>, tiles: Range<usize>) {
    let all =
        heights(pass.rows.count).into_iter().flat_map(|(height, count)| core::iter::repeat_n(height, count));
    let mut first = 0;
    for (index, height) in all.enumerate().take(tiles.end) {
        if index >= tiles.start {
            let left = pass.buffers.left.wrapping_add(index * pass.steps.div_ceil(V::LANES) * GROUP);
            // SAFETY: the caller's contract.
            unsafe { tile::<V>(*pass, first..first + height, left) }
        }
        first += height;
    }
}

#[inline(always)]
unsafe fn tile<V: Vector>(pass: Pass<'_>, part: Range<usize>, left: *mut f32) {
    let (Pass { rows, start, len, steps, buffers, .. }, third_len) = (pass, GROUP / 3);
    // SAFETY: the caller's contract; the lanes keep within the pass.
    unsafe {
        for (index, row) in part.clone().enumerate() {
            let (from, next) = (rows.row(row).add(start), rows.row((row + 4).min(rows.count - 1)).add(start));
            let (mut squares, mut term, mut to) = ([V::zero(); 3], V::zero(), left.add(index * V::LANES));
            let mut bits = V::zero();
            macro_rules! add {
                ($step:expr, $at:ident => $lanes:expr) => {{
                    let mut x = [V::zero(); 3];
                    unroll!(third < 3 => {
                        let $at = third * steps + $step;
                        prefetch(next.wrapping_add($at));
                        x[third] = V::load_first(from.wrapping_add($at), $lanes) * V::load_first(buffers.sizes.add($at), $lanes);
                        x[third].store(to.add(third * third_len));
                        (squares[third], bits) = (x[third].mul_add(x[third], squares[third]), bits | x[third]);
                    });
                    (term, to) = (x[0].mul_add(x[1], term), to.wrapping_add(GROUP));
                }};
            }
            let whole = len.saturating_sub(2 * steps) / V::LANES;
            for group in 0..whole {
                add!(group * V::LANES, at => V::LANES);
            }
            for step in (whole..steps.div_ceil(V::LANES)).map(|group| group * V::LANES) {
                add!(step, at => V::LANES.min(steps - step).min(len.saturating_sub(at)));
            }
            let mean = (squares[0] + squares[1] + squares[2]).sum() / len as f32;
            let is_fit = (1e-24..=1e30).contains(&mean);
            let is_spoilt = !is_fit
                && (mean != 0.0 || bits.if_equal(V::zero(), V::zero(), V::splat(1.0)).largest() > 0.0);
            // Halving the bits is near enough to a square root.
            let size =
                if is_fit { power_of_two(f32::from_bits((mean.to_bits() >> 1) + (127 << 22))) } else { 0.0 };
            let notes = buffers.notes.add(row);
            notes.write(Notes {
                size,
                term: term.sum(),
                failures: u32::from(is_spoilt) + if start > 0 { (*notes).failures } else { 0 },
            });
        }
        for (index, row) in part.enumerate() {
            let notes = &mut *buffers.notes.add(row);
            let (factor, mut at) =
                (if notes.size == 0.0 { 0.0 } else { 1.0 / notes.size }, left.add(index * V::LANES));
            notes.term *= factor * factor;
            for _ in 0..3 * steps.div_ceil(V::LANES) {
                (V::load(at) * V::splat(factor)).store(at);
                at = at.wrapping_add(third_len);
            }
        }
    }
}
