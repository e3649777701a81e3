//! The innermost loops: a tile of pixels times a panel, with the sums in registers.

use core::mem::MaybeUninit;

use pteron_compute::prefetch;

use super::HEADER;
use super::order::{FEW_PIXELS, MOST_STEPS, Order};
use super::results::Results;
use super::risks::Risks;
use crate::simd::{Register, Sums, load_row, load_two_rows, outline, unroll};

/// Where the windows of some rows of pixels lie. Strides are in bytes.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub start: *const u8,
    /// The pixels in a row.
    pub width: usize,
    /// Between rows, and between pixels.
    pub strides: [usize; 2],
    pub runs: [usize; 2],
    pub run_strides: [usize; 2],
    /// The steps in a run.
    pub steps: usize,
}

/// Some pixels and one panel.
#[derive(Clone, Copy)]
pub(super) struct Strip<'a> {
    pub windows: Windows,
    /// Those of the windows, if they have few and the results are bytes.
    pub risks: Option<Risks<'a>>,
    pub pixels: usize,
    pub results: Results,
    /// Weights to fetch meanwhile, and how far to move through them in a step.
    pub upcoming: (*const u8, usize),
}

/// How many of `count` rows go into whole tiles of `rows`, so that the rest fills tiles of one fewer if it can.
#[inline(always)]
pub(crate) fn in_whole_tiles(count: usize, rows: usize) -> usize {
    count.saturating_sub(count.div_ceil(rows) * (rows - 1)) * rows
}

/// How far a strip has got.
struct Cursor<'a> {
    /// The steps, if they are not taken as they come.
    order: Option<Order<'a>>,
    pixel: usize,
    x: usize,
    row: *const u8,
    upcoming: *const u8,
}

impl Strip<'_> {
    /// With `DEPTHWISE`, each channel has four inputs of its own in a step, or a pair, and a run is one step.
    ///
    /// # Safety
    /// All windows, the panel, the outputs and what `finish` points to must be accessible.
    #[inline(always)]
    pub(super) unsafe fn run<V: Register, const DEPTHWISE: bool>(&self) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.results.columns.div_ceil(V::LANES) {
                1 => self.run_width::<V, 1, DEPTHWISE>(),
                2 => self.run_width::<V, 2, DEPTHWISE>(),
                _ if const { V::WIDTH == 2 } => unreachable!(),
                3 => self.run_width::<V, 3, DEPTHWISE>(),
                _ => self.run_width::<V, 4, DEPTHWISE>(),
            }
        }
    }

    #[inline(always)]
    unsafe fn run_width<V: Register, const N: usize, const DEPTHWISE: bool>(&self) {
        let (mut room, mut order) = ([const { MaybeUninit::uninit() }; MOST_STEPS], None);
        if const { V::HAS_MILD_STEPS && !DEPTHWISE } && self.pixels >= FEW_PIXELS && self.risks.is_none() {
            let (weights, room) = (self.results.panel.wrapping_add(HEADER * N * V::BYTES), &mut room);
            // SAFETY: the caller vouches for the panel.
            order = outline!(V, unsafe { Order::new::<V, N>(self.windows, weights, room) });
        }
        let cursor =
            &mut Cursor { order, pixel: 0, x: 0, row: self.windows.start, upcoming: self.upcoming.0 };
        let whole = in_whole_tiles(self.pixels, V::ROWS);
        // SAFETY: the caller's contract.
        unsafe {
            if !DEPTHWISE && self.pixels == 1 {
                outline!(V, self.tiles::<V, 1, N, false>(cursor, 1));
            } else if const { !V::HAS_SHORT_TILE } {
                outline!(V, self.tiles::<V, 4, N, DEPTHWISE>(cursor, self.pixels));
            } else if const { V::ROWS == 6 && DEPTHWISE && V::LANES == 16 } {
                // Most such layers roll instead, so a second tile is not worth its code.
                outline!(V, self.tiles::<V, 6, N, true>(cursor, self.pixels));
            } else if const { V::ROWS == 6 } {
                outline!(V, self.tiles::<V, 6, N, DEPTHWISE>(cursor, whole));
                outline!(V, self.tiles::<V, 5, N, DEPTHWISE>(cursor, self.pixels));
            } else {
                outline!(V, self.tiles::<V, 4, N, DEPTHWISE>(cursor, whole));
                outline!(V, self.tiles::<V, 3, N, DEPTHWISE>(cursor, self.pixels));
            }
        }
    }

    /// Computes the pixels up to `end`.
    #[inline(always)]
    unsafe fn tiles<V: Register, const R: usize, const N: usize, const DEPTHWISE: bool>(
        self,
        cursor: &mut Cursor,
        end: usize,
    ) {
        let Windows { width, strides, .. } = self.windows;
        let Cursor { order, mut pixel, mut x, mut row, mut upcoming } = *cursor;
        while pixel < end {
            let count = R.min(end - pixel);
            let mut rows = [row.wrapping_add(x * strides[1]); R];
            if x + R < width && count == R {
                unroll!(index < R => { rows[index] = rows[0].wrapping_add(index * strides[1]) });
                x += R;
            } else {
                // Spare rows repeat the first pixel, and are not stored.
                unroll!(index < R => {
                    if index < count {
                        rows[index] = row.wrapping_add(x * strides[1]);
                        (x, row) = if x + 1 == width { (0, row.wrapping_add(strides[0])) } else { (x + 1, row) };
                    }
                });
            }
            if !DEPTHWISE {
                self.results.fetch::<V, R, N>(pixel);
            }
            // SAFETY: the caller's contract.
            unsafe {
                let sums = self.sum::<V, R, N, DEPTHWISE>((rows, [pixel, count]), order, &mut upcoming);
                self.results.store::<V, R, N, DEPTHWISE>(sums, pixel, count);
            }
            pixel += count;
        }
        *cursor = Cursor { order, pixel, x, row, upcoming };
    }

    #[inline(always)]
    unsafe fn sum<V: Register, const R: usize, const N: usize, const DEPTHWISE: bool>(
        &self,
        (rows, pixels): ([*const u8; R], [usize; 2]),
        order: Option<Order>,
        upcoming: &mut *const u8,
    ) -> Sums<V, R, N> {
        let Windows { runs, run_strides, steps, .. } = self.windows;
        let step_len = N * V::BYTES;
        // SAFETY: the caller vouches for the panel and the windows.
        unsafe {
            let mut sums = [if DEPTHWISE { load_row(self.results.panel) } else { self.results.initial() }; R];
            let mut weights = self.results.panel.add(HEADER * step_len);
            if const { V::HAS_MILD_STEPS && !DEPTHWISE && R > 1 } && (order.is_some() || self.risks.is_some())
            {
                // In one function with the loops below, these would spill their sums.
                let (first, ahead) = (sums[0], (*upcoming, self.upcoming.1));
                *upcoming = upcoming.wrapping_add(runs[0] * runs[1] * steps * self.upcoming.1);
                return match (order, self.risks) {
                    (Some(order), _) => outline!(V, order.sum(first, rows, weights, ahead)),
                    (_, Some(risks)) => outline!(V, risks.sum((rows, pixels), weights, ahead)),
                    _ => unreachable!(),
                };
            }
            if !DEPTHWISE {
                V::regroup(&mut sums);
            }
            let (mut offset, mut x) = (0, 0);
            for _ in 0..runs[0] * runs[1] {
                let mut at = offset + x * run_strides[1];
                (x, offset) = if x + 1 == runs[1] { (0, offset + run_strides[0]) } else { (x + 1, offset) };
                if DEPTHWISE {
                    unroll!(column < N => {
                        let factors = V::load(weights.add(column * V::BYTES));
                        let prepared = factors.weights();
                        unroll!(row < R => {
                            let inputs = V::load(rows[row].add(at + column * V::BYTES));
                            // Where inputs need only a shift, they got it as they were interleaved.
                            sums[row][column] = match V::INPUT_SHIFT {
                                _ if V::HAS_PAIRS => sums[row][column].add(inputs.pair_dot(factors)),
                                0 => sums[row][column].dot(inputs.inputs(), prepared),
                                _ => sums[row][column].dot([inputs; 2], prepared),
                            };
                        });
                        unroll!(row < R => { sums[row][column] = sums[row][column].settled() });
                    });
                    weights = weights.add(step_len);
                    continue;
                }
                let end = at + 4 * steps;
                if const { V::LONG_STEPS } {
                    for _ in 0..steps / 4 {
                        self.fetch::<R>(weights, 4 * step_len, upcoming, 4);
                        V::quadruple_step(&mut sums, &rows, at, weights);
                        (at, weights) = (at + 16, weights.add(4 * step_len));
                    }
                    if steps % 4 >= 2 {
                        V::double_step(&mut sums, &rows, at, load_two_rows(weights));
                        (at, weights) = (at + 8, weights.add(2 * step_len));
                    }
                    if steps % 2 == 1 {
                        V::step(&mut sums, &rows, at, load_row(weights));
                        weights = weights.add(step_len);
                    }
                    continue;
                }
                while at != end {
                    self.fetch::<R>(weights, step_len, upcoming, 1);
                    V::step(&mut sums, &rows, at, load_row(weights));
                    (at, weights) = (at + 4, weights.add(step_len));
                }
            }
            if !DEPTHWISE {
                V::regroup(&mut sums);
            }
            sums
        }
    }

    /// Fetches for `steps` that read `len` bytes of weights: further on in these if one row reads them once, and
    /// otherwise the upcoming ones.
    #[inline(always)]
    fn fetch<const R: usize>(&self, weights: *const u8, len: usize, upcoming: &mut *const u8, steps: usize) {
        if R == 1 {
            (0..len.div_ceil(64)).for_each(|line| prefetch(weights.wrapping_add(4096 + 64 * line).cast()));
        } else {
            prefetch(upcoming.cast());
            *upcoming = upcoming.wrapping_add(steps * self.upcoming.1);
        }
    }
}
