//! Turns a tile's sums into bytes or floats, and stores them.

use pteron_compute::prefetch;

use super::{Conv, HEADER, Job, Pass, Precision};
use crate::Affine;
use crate::dynamic::Columns;
use crate::simd::{Register, Sums, load_row, unroll};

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

/// One panel, and where its results go for a run of pixels.
#[derive(Clone, Copy)]
pub(super) struct Results {
    pub panel: *const u8,
    pub columns: usize,
    pub output: *mut u8,
    /// The bytes between output pixels.
    pub stride: usize,
    pub finish: Finish,
}

impl Conv {
    /// For a panel, counted through all groups, from a pixel of the output on, which lies in `image`.
    pub(super) fn results(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        [image, pixel]: [usize; 2],
        panel: usize,
    ) -> Results {
        let (outputs, whole, element) = (self.groups()[1], self.width * self.lanes, job.finish.element());
        let (group, first) = (panel / outputs.div_ceil(whole), panel % outputs.div_ceil(whole) * whole);
        let at = (pixel * self.shape.outputs + group * outputs + first) * element;
        Results {
            panel: job.packed[group * self.group_len(pass) + first * 4 * (HEADER + pass.steps())..].as_ptr(),
            columns: whole.min(outputs - first),
            output: job.output.wrapping_add(at),
            stride: pass.axes[1].output_step * self.shape.outputs * element,
            finish: job.finish.at(if self.precision == Precision::PerRow { pixel } else { image }, at),
        }
    }
}

impl Results {
    /// What sums start from. For floats the panel's first row holds the weights' totals, which only the token's zero
    /// point makes a correction of.
    ///
    /// # Safety
    /// The panel must be readable, and `N` registers wide.
    #[inline(always)]
    pub(super) unsafe fn initial<V: Register, const N: usize>(&self) -> [V; N] {
        match self.finish {
            Finish::Floats { .. } => [V::splat(0); N],
            // SAFETY: the caller's contract.
            Finish::Bytes { .. } => unsafe { load_row(self.panel) },
        }
    }

    /// Asks for the floats of `R` pixels, while their sums are being made.
    #[inline(always)]
    pub(super) fn fetch<V: Register, const R: usize, const N: usize>(&self, pixel: usize) {
        if let Finish::Floats { residual, .. } = self.finish {
            unroll!(row < R => { fetch_results(self.output, residual, (pixel + row) * self.stride, N * V::BYTES) });
        }
    }

    /// Stores the first `count` rows, from `pixel` on. With `BYTES` the results are known not to be floats.
    ///
    /// # Safety
    /// The panel, those outputs and what `finish` points to must be accessible.
    #[inline(always)]
    pub(super) unsafe fn store<V: Register, const R: usize, const N: usize, const BYTES: bool>(
        &self,
        sums: Sums<V, R, N>,
        pixel: usize,
        count: usize,
    ) {
        let header = |row: usize, column: usize| self.panel.wrapping_add((row * N + column) * V::BYTES);
        let place = |row: usize| (pixel + row) * self.stride;
        // SAFETY: the caller's contract.
        unsafe {
            match self.finish {
                Finish::Bytes { min, max } => {
                    let mut levels = sums;
                    unroll!(column < N => {
                        let (scales, addends) = (V::load(header(1, column)), V::load(header(2, column)));
                        // Only the top is clamped as a float, where a huge value would not convert. Narrowing saturates
                        // at 0, and the bytes then take the bottom all at once.
                        unroll!(row < R => {
                            let real = sums[row][column].to_float().mul_add(scales, addends);
                            levels[row][column] = real.at_most(V::float(max.into())).round();
                        });
                    });
                    // Four registers are narrowed at once, which may be those of several rows.
                    if const { V::WIDTH == 2 && R == 4 } && count == R && self.columns == N * V::LANES {
                        unroll!(part < N => {
                            let bytes = V::narrow(levels.as_flattened().as_chunks().0[part]).max_bytes(V::bytes(min));
                            unroll!(row < 4 / N => {
                                let from = (&raw const bytes).cast::<u8>().add(row * N * V::LANES);
                                self.output.add(place(part * (4 / N) + row)).copy_from_nonoverlapping(from, N * V::LANES);
                            });
                        });
                        return;
                    }
                    unroll!(row < R => {
                        if row < count {
                            let mut parts = [levels[row][0]; 4];
                            unroll!(part < 4 => { parts[part] = levels[row][part % N] });
                            V::narrow(parts).max_bytes(V::bytes(min)).store_first(self.output.add(place(row)), self.columns);
                        }
                    });
                }
                Finish::Floats { .. } if BYTES => unreachable!(),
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
