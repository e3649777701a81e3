//! The innermost loops: a tile of pixels times a panel, with the sums in registers.

use core::mem::MaybeUninit;

use pteron_compute::prefetch;

use super::HEADER;
use super::order::{FEW_PIXELS, MOST_STEPS, Order};
use crate::Affine;
use crate::dynamic::Columns;
use crate::simd::{Register, Sums, load_row, load_two_rows, outline, unroll};

/// What becomes of the sums.
#[derive(Clone, Copy)]
pub(super) enum Finish {
    Bytes {
        min: u8,
        max: u8,
    },
    /// `residual` is null, or lies as the output does.
    Floats {
        tokens: *const Affine,
        per_row: bool,
        residual: *const u8,
    },
}

impl Finish {
    /// The bytes in an output element.
    pub(super) fn element(&self) -> usize {
        if let Self::Bytes { .. } = self { 1 } else { 4 }
    }

    /// The same for an output that starts `bytes` later, with the token `token`.
    pub(super) fn at(mut self, token: usize, bytes: usize) -> Self {
        if let Self::Floats { tokens, residual, .. } = &mut self {
            *tokens = tokens.wrapping_add(token);
            *residual = if residual.is_null() { *residual } else { residual.wrapping_add(bytes) };
        }
        self
    }
}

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
pub(super) struct Strip {
    pub windows: Windows,
    pub pixels: usize,
    pub panel: *const u8,
    pub columns: usize,
    pub output: *mut u8,
    /// The bytes between output pixels.
    pub output_stride: usize,
    pub finish: Finish,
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

impl Strip {
    /// With `DEPTHWISE`, each channel has four inputs of its own in a step, and a run is one step.
    ///
    /// # Safety
    /// All windows, the panel, the outputs and what `finish` points to must be accessible.
    #[inline(always)]
    pub(super) unsafe fn run<V: Register, const DEPTHWISE: bool>(&self) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.columns.div_ceil(V::LANES) {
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
        if const { V::HAS_MILD_STEPS && !DEPTHWISE } && self.pixels >= FEW_PIXELS {
            let (weights, room) = (self.panel.wrapping_add(HEADER * N * V::BYTES), &mut room);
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
            if !DEPTHWISE && let Finish::Floats { residual, .. } = self.finish {
                unroll!(row < R => { fetch_results(self.output, residual, (pixel + row) * self.output_stride, N * V::BYTES) });
            }
            // SAFETY: the caller's contract.
            unsafe {
                let sums = self.sum::<V, R, N, DEPTHWISE>(rows, order, &mut upcoming);
                self.store::<V, R, N, DEPTHWISE>(sums, pixel, count);
            }
            pixel += count;
        }
        *cursor = Cursor { order, pixel, x, row, upcoming };
    }

    #[inline(always)]
    unsafe fn sum<V: Register, const R: usize, const N: usize, const DEPTHWISE: bool>(
        &self,
        rows: [*const u8; R],
        order: Option<Order>,
        upcoming: &mut *const u8,
    ) -> Sums<V, R, N> {
        let Windows { runs, run_strides, steps, .. } = self.windows;
        let step_len = N * V::BYTES;
        // SAFETY: the caller vouches for the panel and the windows.
        unsafe {
            // For floats the panel's first row holds the weights' totals, which only the token's zero point makes a
            // correction of.
            let floats = !DEPTHWISE && matches!(self.finish, Finish::Floats { .. });
            let mut sums = [if floats { [V::splat(0); N] } else { load_row(self.panel) }; R];
            let mut weights = self.panel.add(HEADER * step_len);
            if const { V::HAS_MILD_STEPS && !DEPTHWISE && R > 1 }
                && let Some(order) = order
            {
                order.sum(
                    &mut sums,
                    &rows,
                    weights,
                    #[inline(always)]
                    || self.fetch::<R>(weights, step_len, upcoming, 1),
                );
                return sums;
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
                        let factors = V::load(weights.add(column * V::BYTES)).weights();
                        unroll!(row < R => {
                            let inputs = V::load(rows[row].add(at + column * V::BYTES));
                            // Where inputs need only a shift, they got it as they were interleaved.
                            let inputs = if V::INPUT_SHIFT == 0 { inputs.inputs() } else { [inputs; 2] };
                            sums[row][column] = sums[row][column].dot(inputs, factors);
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

    #[inline(always)]
    unsafe fn store<V: Register, const R: usize, const N: usize, const DEPTHWISE: bool>(
        &self,
        sums: Sums<V, R, N>,
        pixel: usize,
        count: usize,
    ) {
        let header = |row: usize, column: usize| self.panel.wrapping_add((row * N + column) * V::BYTES);
        let place = |row: usize| (pixel + row) * self.output_stride;
        // SAFETY: the caller vouches for the panel and for `count` rows of output.
        unsafe {
            match self.finish {
                Finish::Bytes { min, max } => unroll!(row < R => {
                    if row < count {
                        let mut parts = [sums[row][0]; 4];
                        unroll!(column < N => {
                            let real = sums[row][column].to_float().mul_add(V::load(header(1, column)), V::load(header(2, column)));
                            // Only the top is clamped as a float, where a huge value would not convert. Narrowing
                            // saturates at 0, and the bytes then take the bottom all at once.
                            parts[column] = real.at_most(V::float(max.into())).round();
                        });
                        unroll!(spare < 4 - N => { parts[N + spare] = parts[spare % N] });
                        V::narrow(parts).max_bytes(V::bytes(min)).store_first(self.output.add(place(row)), self.columns);
                    }
                }),
                Finish::Floats { .. } if DEPTHWISE => unreachable!(),
                Finish::Floats { tokens, per_row, residual } => unroll!(row < R => {
                    if row < count {
                        let token = *tokens.add(if per_row { pixel + row } else { 0 });
                        unroll!(column < N => {
                            let (totals, scales) = (V::load(header(0, column)), V::load(header(1, column)));
                            let (columns, at) = (Columns { totals, scales, bias: V::load(header(2, column)) }, place(row) + column * V::BYTES);
                            let residual = if residual.is_null() { residual } else { residual.add(at) };
                            let lanes = if column + 1 < N { V::LANES } else { self.columns - column * V::LANES };
                            columns.store(sums[row][column].to_float(), token, residual, self.output.add(at), lanes);
                        });
                    }
                }),
            }
        }
    }
}

/// Asks for a tile's row of output, and of the residual unless that is null, while the sums are being made.
#[inline(always)]
pub(crate) fn fetch_results(output: *const u8, residual: *const u8, offset: usize, len: usize) {
    let lines = (0..len.div_ceil(64)).map(|line| offset + 64 * line);
    lines.clone().for_each(|offset| prefetch(output.wrapping_add(offset).cast()));
    if !residual.is_null() {
        lines.for_each(|offset| prefetch(residual.wrapping_add(offset).cast()));
    }
}
