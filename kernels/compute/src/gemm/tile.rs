//! The register tile: the one inner loop of every matrix product, convolution and attention.
//!
//! The left-hand side is read where it lies. Each output is a single chain of multiply-adds in order of depth, so
//! its value depends on no tile size or blocking.

use core::ptr::null;

use super::panels::Panel;
use super::steps::{self, Ahead, step};
use crate::Isa;
use crate::epilogue::Finish;
use crate::simd::{MAX_LANES, Vector, dispatch, outline, prefetch};
use crate::tasks::Pointers;

/// Rows of the left-hand side. Along the depth, each is `segments` runs of `len` floats.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub start: *const f32,
    /// The distance between rows, unless there are `offsets`.
    pub stride: usize,
    /// Null, or where each row begins.
    pub offsets: *const usize,
    pub count: usize,
    pub segments: usize,
    pub segment_stride: usize,
    pub len: usize,
    /// Null, or where each float of the one run lies: for windows that are too scattered to make long runs.
    pub taps: *const usize,
}

// SAFETY: it holds sizes and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Rows {}

impl Rows {
    /// A plain matrix.
    pub(crate) fn matrix(start: *const f32, count: usize, len: usize, stride: usize) -> Self {
        Self { start, stride, offsets: null(), count, segments: 1, segment_stride: 0, len, taps: null() }
    }

    /// # Safety
    /// The row must exist.
    #[inline(always)]
    pub(crate) unsafe fn row(&self, index: usize) -> *const f32 {
        self.start.wrapping_add(match self.offsets.is_null() {
            true => index * self.stride,
            // SAFETY: the caller's contract.
            false => unsafe { *self.offsets.add(index) },
        })
    }

    pub(crate) fn slice(mut self, rows: core::ops::Range<usize>) -> Self {
        if self.offsets.is_null() {
            self.start = self.start.wrapping_add(rows.start * self.stride);
        } else {
            self.offsets = self.offsets.wrapping_add(rows.start);
        }
        Self { count: rows.len(), ..self }
    }
}

/// Some rows times one panel. All pointers are at the panel's first column.
#[derive(Clone, Copy)]
pub(crate) struct Strip {
    pub rows: Rows,
    pub panel: Panel,
    pub weights: *const f32,
    /// What sums start from: a bias, with a stride of 0, or the output so far.
    pub initial: *const f32,
    pub initial_stride: usize,
    pub output: *mut f32,
    pub output_stride: usize,
    /// Whether the output is probably not in cache.
    pub far_output: bool,
    /// Null, or an addend laid out like the output.
    pub residual: *const f32,
    pub finish: Finish,
    /// The weights of the next strip, fetched little by little during this one.
    pub upcoming: *const f32,
    /// How many floats of them to fetch for each step in depth.
    pub upcoming_width: usize,
}

/// Initial sums for any panel.
pub(crate) static ZEROS: [f32; 4 * MAX_LANES] = [0.0; 4 * MAX_LANES];

/// The rows of the tallest tile that is `vectors` wide.
#[inline(always)]
const fn tallest<V: Vector>(vectors: usize) -> usize {
    V::TUNING.tile_rows[vectors - 1]
}

impl Strip {
    /// A product into rows as wide as the panel, which is added to them if `accumulate`.
    #[inline(always)]
    pub(crate) fn new(
        rows: Rows,
        panel: Panel,
        weights: *const f32,
        output: *mut f32,
        accumulate: bool,
    ) -> Self {
        Self {
            rows,
            panel,
            weights,
            initial: if accumulate { output } else { ZEROS.as_ptr() },
            initial_stride: if accumulate { panel.width } else { 0 },
            output,
            output_stride: panel.width,
            far_output: false,
            residual: null(),
            finish: Finish::Nothing,
            upcoming: weights,
            upcoming_width: 0,
        }
    }

    /// # Safety
    /// Every pointer must be valid for the rows, columns and depth described.
    #[inline(always)]
    pub(crate) unsafe fn run<V: Vector>(&self) {
        // SAFETY: the caller's contract.
        outline!(V, unsafe { self.run_as::<V, false>() })
    }

    /// The same, where each float of the rows and of the weights is two bf16.
    ///
    /// # Safety
    /// Also [`Isa::has_bf16`] must hold.
    pub(crate) unsafe fn run_pairs(&self, isa: Isa) {
        dispatch!(isa, V => if const { V::HAS_PAIRS } {
            // SAFETY: the caller's contract.
            unsafe { self.run_as::<V, true>() }
        })
    }

    #[inline(always)]
    unsafe fn run_as<V: Vector, const PAIRS: bool>(&self) {
        // SAFETY: the caller's contract.
        unsafe {
            match self.panel.vectors {
                1 => self.cut::<V, 1, PAIRS>(),
                2 => self.cut::<V, 2, PAIRS>(),
                3 => self.cut::<V, 3, PAIRS>(),
                _ if const { V::MANY_REGISTERS } => self.cut::<V, 4, PAIRS>(),
                _ => unreachable!("the panel is too wide"),
            }
        }
    }

    /// Cuts the rows into tiles. A short rest is evened out with the tile before it, to hide FMA latency.
    #[inline(always)]
    unsafe fn cut<V: Vector, const W: usize, const PAIRS: bool>(&self) {
        let (tall, rows) = (tallest::<V>(W).max(1), self.rows.count);
        let (mut whole, mut rest) = (rows / tall, [rows % tall, 0]);
        if whole > 0 && (1..tall / 2 + 1).contains(&rest[0]) {
            (whole, rest) = (whole - 1, [(tall + rest[0]).div_ceil(2), (tall + rest[0]) / 2]);
        } else if rest[0] == 7 {
            rest = [4, 3];
        }
        // A tile fetches at every fourth step in depth, and all tiles together walk over the weights once.
        let step = (4 * self.upcoming_width).div_ceil(rows.div_ceil(tall).max(1)).min(2 * W * V::LANES);
        let lines = step.div_ceil(MAX_LANES);
        let (mut row, mut ahead) = (0, Ahead { address: self.upcoming, step, lines });
        for (height, count) in [(tall, whole), (rest[0], 1), (rest[1], 1)] {
            macro_rules! by_height {
                ($($height:literal)+) => {
                    $(if const { $height <= tallest::<V>(W) } && height == $height && count > 0 {
                        // SAFETY: these rows are among the strip's.
                        ahead = outline!(V, unsafe { self.tiles::<V, $height, W, PAIRS>(row, count, ahead) });
                    })+
                };
            }
            // Each height is a copy of the loop for each width and instruction set. Seven rows are cut as four and
            // three instead.
            by_height!(1 2 3 4 5 6 8);
            row += height * count;
        }
    }

    /// Computes `count` tiles of `H` rows and `W` vectors, from row `first` on.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn tiles<V: Vector, const H: usize, const W: usize, const PAIRS: bool>(
        &self,
        first: usize,
        count: usize,
        mut ahead: Ahead,
    ) -> Ahead {
        let last_lanes = self.panel.columns - (W - 1) * V::LANES;
        let lanes = |vector: usize| if vector == W - 1 { last_lanes } else { V::LANES };
        for tile in 0..count {
            let (row, rows) = (first + tile * H, &self.rows);
            let mut sums = [[V::zero(); W]; H];
            // SAFETY: the caller of `run` vouches for every row, and `lanes` keeps within the columns.
            unsafe {
                let mut initial = self.initial.add(row * self.initial_stride);
                for sums in &mut sums {
                    for w in 0..W {
                        sums[w] = V::load_first(initial.add(w * V::LANES), lanes(w));
                    }
                    initial = initial.wrapping_add(self.initial_stride);
                }

                if self.far_output {
                    self.fetch_tile::<V, H, W>(self.output.add(row * self.output_stride));
                }
                if !self.residual.is_null() {
                    self.fetch_tile::<V, H, W>(self.residual.add(row * self.output_stride));
                }

                // A pointer for each row lets one loop serve strides, tables of offsets and windows.
                let mut left = [rows.start; H];
                for h in 0..H {
                    left[h] = rows.row(row + h);
                }
                let mut right = self.weights;
                for segment in 0..rows.segments {
                    if !PAIRS && !rows.taps.is_null() {
                        for tap in 0..rows.len {
                            ahead.creep();
                            step::<V, H, W, PAIRS>(&mut sums, &left, *rows.taps.add(tap), &mut right);
                        }
                        break;
                    }
                    let start = segment * rows.segment_stride;
                    steps::run::<V, H, W, PAIRS>(&mut sums, &left, start, rows.len, &mut right, &mut ahead);
                }

                let (stride, at) = (self.output_stride, row * self.output_stride);
                if !self.residual.is_null() {
                    let mut residual = self.residual.add(at);
                    for sums in &mut sums {
                        for w in 0..W {
                            sums[w] = sums[w] + V::load_first(residual.add(w * V::LANES), lanes(w));
                        }
                        residual = residual.wrapping_add(stride);
                    }
                }
                self.finish.apply(sums.as_flattened_mut());
                let mut output = self.output.add(at);
                for sums in &sums {
                    for w in 0..W {
                        sums[w].store_first(output.add(w * V::LANES), lanes(w));
                    }
                    output = output.wrapping_add(stride);
                }
            }
        }
        ahead
    }

    /// Fetches a tile of something that is laid out like the output, for when the sums are done.
    #[inline(always)]
    fn fetch_tile<V: Vector, const H: usize, const W: usize>(&self, mut row: *const f32) {
        for _ in 0..H {
            for line in 0..(W * V::LANES).div_ceil(MAX_LANES) {
                prefetch(row.wrapping_add(line * MAX_LANES));
            }
            row = row.wrapping_add(self.output_stride);
        }
    }
}
