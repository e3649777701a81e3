//! Matrix products: blocking for the caches, and the cut into tasks.
#![allow(unsafe_code)]

pub(crate) mod compressed;
pub(crate) mod crossed;
pub(crate) mod doubles;
mod few_columns;
pub(crate) mod linear;
pub(crate) mod matmul;
pub(crate) mod panels;
mod single_row;
mod steps;
pub(crate) mod tile;
pub(crate) mod unpacked;

use core::ops::Range;
use core::ptr::null;

use pteron_parallel::Parallel;

use self::compressed::{ROOM, Stored};
use self::crossed::Crossed;
use self::panels::{Panels, Weights};
use self::tile::{Rows, Strip, ZEROS};
use crate::buffer::Scratch;
use crate::epilogue::{Finish, Target};
use crate::shape::volume;
use crate::simd::with_vector;
use crate::tasks::{self, Pointers, Shared, share, task_count};

/// The most depth in one pass, so that a panel's part stays near the core while the rows go by.
pub(crate) const DEPTH: usize = 512;
/// The floats of the left-hand side that stay in the second-level cache while the panels go by.
const LEFT_BLOCK: usize = 72 << 10;
/// Weights of up to this many floats stay in cache anyway, so short blocks of rows cost nothing.
const SMALL_WEIGHTS: usize = 16 << 10;
/// So many outputs are still near the core when the last of them has been stored.
const NEAR_OUTPUTS: usize = 16 << 10;
/// Rows that the usual tile heights divide.
pub(crate) const ROW_UNIT: usize = 24;

impl Weights {
    /// The scratch that [`multiply`](Self::multiply) needs for up to `rows`.
    pub(crate) fn scratch_len(&self, rows: usize, threads: usize) -> usize {
        Scratch::len(0, crossed::room_len(self, rows), threads)
    }

    /// Computes a whole layer whose rows are each one run, crossed if that pays.
    ///
    /// # Safety
    /// The rows must be readable, and the target must have as many.
    pub(crate) unsafe fn multiply(
        &self,
        rows: Rows,
        target: Target,
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            match Crossed::of(self, rows.count, threads) {
                Some(crossed) => crossed.spread(rows, target, scratch, threads),
                None => Product::with_weights(rows, self, 0, target).spread(threads),
            }
        }
    }
}

/// `target = rows × weights + bias`.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub rows: Rows,
    /// The rows' segments repeat this many times, `pass_stride` apart.
    pub passes: usize,
    pub pass_stride: usize,
    pub panels: Panels,
    pub weights: *const f32,
    /// What stands for `weights`, if those are not floats.
    pub stored: Option<Stored>,
    /// The rows of a panel; the product may use fewer.
    pub panel_depth: usize,
    /// The rows of a panel before those that are used.
    pub skip: usize,
    /// Null for none.
    pub bias: *const f32,
    /// Whether to start from the output rather than the bias.
    pub accumulate: bool,
    /// Whether a single row takes its last panels first.
    pub backwards: bool,
    pub target: Target,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Product {}

impl Product {
    pub(crate) fn new(rows: Rows, panels: Panels, weights: *const f32, target: Target) -> Self {
        let panel_depth = rows.segments * rows.len;
        Self {
            rows,
            passes: 1,
            pass_stride: 0,
            panels,
            weights,
            stored: None,
            panel_depth,
            skip: 0,
            bias: null(),
            accumulate: false,
            backwards: false,
            target,
        }
    }

    pub(crate) fn with_weights(rows: Rows, weights: &Weights, group: usize, target: Target) -> Self {
        let product = Self::new(rows, weights.panels, weights.data(group), target);
        Self {
            bias: weights.bias(group),
            stored: weights.stored(group),
            panel_depth: weights.depth,
            ..product
        }
    }

    /// Computes everything, on several threads if it is large.
    ///
    /// # Safety
    /// Every pointer must be valid for the rows, columns and depth described.
    pub(crate) unsafe fn spread(&self, threads: &dyn Parallel) {
        let (rows, panels) = (self.rows.count, self.panels);
        // Few rows are bound by reading the weights, which takes as long as several rows' arithmetic.
        let tasks = task_count(threads, volume(&[rows.max(4), panels.width(), self.panel_depth + 8]));
        let units = rows.div_ceil(6);
        // A task reads all of the operand that is not cut: cut the larger, but keep the pieces worth their reads.
        let down = if rows >= panels.columns { tasks.min(rows / ROW_UNIT) } else { 1 };
        // Rounded down to whole threads, so that none is left with a piece more than the others.
        let down = if down < tasks { (down / threads.threads() * threads.threads()).max(1) } else { down };
        // One row reads several panels side by side, so each thread keeps as many as it can.
        let across = if self.is_single_row() { tasks.min(threads.threads()) } else { tasks / down };
        let across = across.min(panels.count);
        let this = Shared::new(self);
        tasks::run(threads, true, down * across, &|index, _| {
            let part = share(units, down, index / across);
            // SAFETY: the caller's contract; tasks have disjoint parts of the output.
            unsafe {
                this.get()
                    .run(part.start * 6..rows.min(part.end * 6), share(panels.count, across, index % across))
            }
        });
    }

    /// Computes everything on this thread.
    ///
    /// # Safety
    /// As [`spread`](Self::spread).
    pub(crate) unsafe fn run_all(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.run(0..self.rows.count, 0..self.panels.count) }
    }

    /// Computes some rows of some panels.
    ///
    /// # Safety
    /// As [`spread`](Self::spread).
    pub(crate) unsafe fn run(&self, rows: Range<usize>, panels: Range<usize>) {
        if self.has_few_columns() && !panels.is_empty() {
            // SAFETY: the caller's contract.
            return unsafe { self.run_few_columns(rows) };
        }
        if self.is_single_row() && !rows.is_empty() {
            // SAFETY: the caller's contract.
            return unsafe {
                match &self.stored {
                    Some(stored) => (stored.layout.single_row)(self, stored, panels),
                    None => self.run_single_row(panels),
                }
            };
        }
        let Rows { segments, len, .. } = self.rows;
        // A pass takes part of one long segment, or several short ones.
        let run = len.div_ceil(len.div_ceil(DEPTH).max(1)).max(1);
        // Equal passes leave no short last one, and multiples of 16 floats keep each a whole number of cache lines.
        let run = if run < len { run.next_multiple_of(16) } else { run };
        let deepest = if self.stored.is_some() { ROOM / self.panels.get(0).width / 16 * 16 } else { DEPTH };
        let together = if run < len { 1 } else { (deepest / run).min(segments).max(1) };
        let depth = self.passes * segments * len;
        let most = if depth * self.panels.columns <= SMALL_WEIGHTS {
            2 * ROW_UNIT
        } else {
            LEFT_BLOCK / (run * together)
        };
        let block = rows.len().div_ceil(rows.len().div_ceil(most).max(1)).next_multiple_of(ROW_UNIT);
        for first in rows.clone().step_by(block.max(1)) {
            let (block, mut done) = (self.rows.slice(first..rows.end.min(first + block)), 0);
            for pass in 0..self.passes {
                for segment in (0..segments).step_by(together) {
                    for k in (0..len.max(1)).step_by(run) {
                        let offset = pass * self.pass_stride + segment * block.segment_stride + k;
                        let (segments, len) = (together.min(segments - segment), run.min(len - k));
                        let part = match block.taps.is_null() {
                            true => Rows { start: block.start.wrapping_add(offset), segments, len, ..block },
                            false => Rows { taps: block.taps.wrapping_add(k), len, ..block },
                        };
                        let end = done + segments * len;
                        // SAFETY: the caller's contract.
                        unsafe {
                            let (panels, last) = (panels.clone(), end == depth);
                            match &self.stored {
                                Some(stored) => {
                                    (stored.layout.sweep)(self, stored, part, first, panels, done..end, last)
                                }
                                None => self.sweep(part, first, panels, done..end, last),
                            }
                        }
                        done = end;
                    }
                }
            }
        }
    }

    /// Multiplies a block of rows by the part `depths` of each panel.
    unsafe fn sweep(
        &self,
        rows: Rows,
        first_row: usize,
        panels: Range<usize>,
        depths: Range<usize>,
        last: bool,
    ) {
        let weights_at = |index: usize, depth: usize| {
            let panel = self.panels.get(index);
            self.weights.wrapping_add(panel.first * self.panel_depth + (self.skip + depth) * panel.width)
        };
        // A late activation is fastest on one long run, which the rows of all panels make.
        let is_one_run = panels.len() == self.panels.count
            && self.target.stride == self.panels.columns
            && rows.count * self.panels.columns <= NEAR_OUTPUTS;
        for index in panels.clone() {
            let panel = self.panels.get(index);
            let target = self.target.at(first_row, panel.first);
            // A later pass goes on from the stored sums, and does not add a sum of its own. So the cut changes no bit.
            let (initial, initial_stride) = match self.bias {
                _ if self.accumulate || depths.start > 0 => (target.output.cast_const(), target.stride),
                bias if bias.is_null() => (ZEROS.as_ptr(), 0),
                bias => (bias.wrapping_add(panel.first), 0),
            };
            let mut strip = Strip {
                rows,
                panel,
                weights: weights_at(index, depths.start),
                initial,
                initial_stride,
                output: target.output,
                output_stride: target.stride,
                far_output: target.far && depths.start == 0,
                residual: if last { target.residual } else { null() },
                finish: if last { target.finish } else { Finish::Nothing },
                upcoming_width: panel.width,
                // What this task reads next: the following panel, else its first one deeper down, else the start of
                // other work.
                upcoming: match index + 1 {
                    next if next < panels.end => weights_at(next, depths.start),
                    _ if !last => weights_at(panels.start, depths.end),
                    next => weights_at(if next < self.panels.count { next } else { 0 }, 0),
                },
            };
            if strip.far_output
                && target.stride == self.panels.columns
                && self.panel_depth * self.panels.columns <= SMALL_WEIGHTS
            {
                // Small weights stay in cache, so each panel's strip fetches a part of the next rows' outputs.
                let part = rows.count * target.stride / self.panels.count;
                strip.upcoming = self.target.at(first_row + rows.count, index * part).output;
                (strip.upcoming_width, strip.far_output) = (part.div_ceil(depths.len().max(1)), false);
            }
            // SAFETY: the strip lies within the product, for which the caller vouches.
            unsafe {
                match self.panels.pairs {
                    Some(run) => run(&strip, self.panels.isa),
                    None => with_vector!(self.panels.isa, V => strip.run::<V>()),
                }
                if last && (!is_one_run || index + 1 == panels.end) {
                    let first = if is_one_run { 0 } else { panel.first };
                    let columns = panel.first + panel.columns - first;
                    self.target.at(first_row, first).activate_late(self.panels.isa, rows.count, columns);
                }
            }
        }
    }
}
