//! Products with a third fewer multiplications, for processors whose adders idle beside their multipliers.
//!
//! By Winograd's identity, `a₁b₁ + a₂b₂ = (a₁ + b₂)(a₂ + b₁) − a₁a₂ − b₁b₂`, and the last two terms are summed once for
//! each row and each column. Of every three depths, two are crossed like this and one is not, which keeps both kinds of
//! unit busy.
//!
//! The sums round well only if both operands are about equally large. So each row of the input is scaled by a power of
//! two, and the weights are [balanced](balance). No row's result depends on another row.

mod balance;
mod columns;
mod rows;
mod tile;

use pteron_parallel::{Parallel, Serial};

pub(crate) use self::balance::Balance;
use self::rows::Notes;
use self::tile::Strip;
use super::Product;
use super::panels::{Panels, Weights};
use super::tile::Rows;
use crate::buffer::{Scratch, whole_lines};
use crate::epilogue::Target;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch};
use crate::tasks::{self, ELEMENT_WORK, Pointers, Shared, for_ranges, share, task_count};

/// The most depth in one pass: three times a whole number of vectors.
const DEPTH: usize = 384;
/// The vectors in a tile's row.
const WIDTH: usize = 2;
/// A crossed tile issues more instructions, so it gains nothing while the core's other thread is busy. It is used only
/// where it otherwise takes at most this share of the time.
const MOST_SHARE: f32 = 0.81;
/// The rows of a tile.
const LOWEST: usize = 7;
const TALLEST: usize = 10;
/// The floats of a tile's rows for each vector of steps.
const GROUP: usize = 3 * TALLEST * MAX_LANES;
/// The most rows in a block, which stays in the second-level cache while the columns go by.
const BLOCK: usize = 300;
/// The fewest rows that pay well for balancing the weights.
const OWN_ROWS: usize = 120;

/// Whether a product with so many rows would be faster crossed. If it is, so is one with more.
fn pays(weights: &Weights, rows: usize) -> bool {
    let panels = &weights.panels;
    if weights.balance.is_none() || panels.pairs.is_some() {
        return false;
    }
    // Shares of the plain product's time: the tiles, and then what is done for each weight, input and output.
    let padding = panels.columns.next_multiple_of(WIDTH * panels.isa.lanes()) as f32 / panels.width() as f32;
    let each = [(7.0, rows), (10.0, panels.columns), (8.0, weights.depth)];
    each.iter().fold(0.69 * padding, |share, &(cost, count)| share + cost / count as f32) < MOST_SHARE
}

/// The depth of each pass but the last.
fn pass_depth(weights: &Weights) -> usize {
    weights.depth.div_ceil(weights.depth.div_ceil(DEPTH)).next_multiple_of(3 * MAX_LANES)
}

/// The floats of each of the [`Buffers`], in order.
fn buffer_lens(weights: &Weights, rows: usize) -> [usize; 5] {
    let (depth, rows) = (pass_depth(weights), rows.min(BLOCK).next_multiple_of(TALLEST) + TALLEST);
    let strip = depth * WIDTH * MAX_LANES;
    let widened = if weights.is_compressed() { strip } else { 0 };
    [strip, widened, 2 * depth, rows * size_of::<Notes>() / 4, rows * depth].map(whole_lines)
}

#[derive(Clone, Copy)]
struct Buffers {
    /// `[step][third][column]`: a strip of balanced weights.
    right: *mut f32,
    /// `[vector][depth][column]`: that strip as it is, if the weights are compressed.
    widened: *mut f32,
    /// The sizes of a pass's depths, and then their reciprocals.
    sizes: *mut f32,
    notes: *mut Notes,
    /// `[tile][vector of steps][third][row][step]`: a block of scaled rows.
    left: *mut f32,
}

/// The floats that a worker needs for products of up to `rows`.
pub(crate) fn room_len(weights: &Weights, rows: usize) -> usize {
    if pays(weights, rows) { buffer_lens(weights, rows).iter().sum() } else { 0 }
}

/// Weights that are to be multiplied crossed.
#[derive(Clone, Copy)]
pub(crate) struct Crossed<'a> {
    weights: &'a Weights,
    balance: &'a Balance,
    /// The most rows of a product.
    most: usize,
}

/// One pass of a block of rows: some depths, and the steps that take three each, one from each third.
#[derive(Clone, Copy)]
struct Pass<'a> {
    layer: Crossed<'a>,
    rows: Rows,
    target: Target,
    start: usize,
    len: usize,
    steps: usize,
    buffers: Buffers,
}

// SAFETY: it holds sizes, shared references and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Pass<'_> {}

impl<'a> Crossed<'a> {
    /// `None` if a layer with this many rows is better multiplied plainly. The two round differently, so `rows` must be
    /// all of the layer's, however they are shared out.
    pub(crate) fn of(weights: &'a Weights, rows: usize, threads: &dyn Parallel) -> Option<Self> {
        let balance = weights.balance.as_ref().filter(|_| pays(weights, rows))?;
        balance.holds(weights, threads).then_some(Self { weights, balance, most: rows })
    }

    /// Computes `target = rows × weights + bias`, on several threads if it is large.
    ///
    /// # Safety
    /// The rows must be readable, each one run, and the target must have as many.
    pub(crate) unsafe fn spread(
        self,
        rows: Rows,
        target: Target,
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let (count, columns) = (threads.threads(), self.weights.panels.columns);
        let scratch = Scratch::new(scratch, 0, room_len(self.weights, self.most), count);
        // With rows enough, each task has its own. Otherwise they pack a block together, and share out its columns.
        let tasks = task_count(threads, volume(&[rows.count, columns, self.weights.depth]));
        let tasks = tasks.min(rows.count / OWN_ROWS / count * count).max(count);
        // SAFETY: the caller's contract; tasks have disjoint rows, and each worker its own scratch.
        unsafe {
            if count == 1 || tasks < 2 * count && columns >= 2 * count * WIDTH * MAX_LANES {
                return self.run_with(rows, target, &|worker| scratch.of(worker), threads);
            }
            let ends = Shared::new((rows, target));
            threads.run(tasks, &|index, worker| {
                let ((all, target), part) = (ends.get(), share(ends.get().0.count, tasks, index));
                self.run(all.slice(part.clone()), target.at(part.start, 0), scratch.of(worker));
            });
        }
    }

    /// The same, on this thread.
    ///
    /// # Safety
    /// Also `room` must start on a cache line, and have the [`room_len`] of the rows that it was made for.
    pub(crate) unsafe fn run(self, rows: Rows, target: Target, room: *mut f32) {
        let room = Shared::new(room);
        // SAFETY: the caller's contract.
        unsafe { self.run_with(rows, target, &|_| room.get(), &Serial) }
    }

    /// Each worker has a room. The rows are packed into the first.
    unsafe fn run_with(
        self,
        all: Rows,
        target: Target,
        rooms: &(dyn Fn(usize) -> *mut f32 + Sync),
        threads: &dyn Parallel,
    ) {
        let (weights, lens, mut room) = (self.weights, buffer_lens(self.weights, self.most), rooms(0));
        let [right, widened, sizes, notes, left] = lens.map(|len| {
            room = room.wrapping_add(len);
            room.wrapping_sub(len)
        });
        let buffers = Buffers { right, widened, sizes, notes: notes.cast(), left };
        let (depth, blocks) = (pass_depth(weights), all.count.div_ceil(BLOCK));
        for block in (0..blocks).map(|index| share(all.count, blocks, index)) {
            let (rows, target) = (all.slice(block.clone()), target.at(block.start, 0));
            // SAFETY: the caller vouches for the block, and the buffers have the layouts that their fields describe.
            unsafe {
                for start in (0..weights.depth).step_by(depth) {
                    let len = depth.min(weights.depth - start);
                    Pass { layer: self, rows, target, start, len, steps: len.div_ceil(3), buffers }
                        .spread(rooms, threads);
                }
                for row in (0..rows.count).filter(|&row| (*buffers.notes.add(row)).failures > 0) {
                    Product::with_weights(rows.slice(row..row + 1), weights, 0, target.at(row, 0))
                        .spread(threads);
                }
            }
        }
    }
}

impl Pass<'_> {
    unsafe fn spread(&self, rooms: &(dyn Fn(usize) -> *mut f32 + Sync), threads: &dyn Parallel) {
        let (Self { layer, rows, start, len, steps, buffers, .. }, this) = (*self, Shared::new(self));
        let (Panels { isa, columns, .. }, wide) = (layer.weights.panels, WIDTH * MAX_LANES);
        let strips = columns.div_ceil(wide);
        let tasks = task_count(threads, volume(&[rows.count, columns, len])).min(strips);
        let (workers, right_len) = (threads.threads().min(tasks), buffer_lens(layer.weights, 0)[0]);
        // SAFETY: the caller's contract; tasks have disjoint tiles or strips, and each worker its own strip of weights.
        unsafe {
            layer.balance.of_depths(start..start + len, 3 * steps, buffers.sizes);
            for_ranges(threads, rows::tiles(rows.count), TALLEST * len * ELEMENT_WORK, &|tiles, _| {
                dispatch!(isa, V => if const { V::CROSSES } { rows::pack::<V>(this.get(), tiles) });
            });
            tasks::run(threads, true, tasks, &|index, worker| {
                let mut pass = *this.get();
                (pass.buffers.right, pass.buffers.widened) = (rooms(worker), rooms(worker).add(right_len));
                // Each thread starts on a run of neighbouring tasks, and fetches ahead within that.
                let run = share(tasks, workers, ((index + 1) * workers - 1) / tasks);
                let [first, last] = [run.start, run.end - 1].map(|task| share(strips, tasks, task));
                let take = first.start * wide..columns.min(last.end * wide);
                for first in share(strips, tasks, index).map(|strip| strip * wide) {
                    dispatch!(isa, V => if const { V::CROSSES } { Strip::<V>::new(&pass, first, &take).run() });
                }
            });
        }
    }
}
