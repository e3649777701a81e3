//! The register tile of a crossed product.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;
use core::ptr::null;

use super::columns::{Columns, upcoming};
use super::rows::heights;
use super::{Buffers, GROUP, LOWEST, Pass, TALLEST, WIDTH};
use crate::Isa;
use crate::epilogue::{Finish, Target};
use crate::simd::{MAX_LANES, Vector, outline, prefetch, prefetch_near, unroll};

/// One pass of a block of rows times a strip of columns.
pub(super) struct Strip<V> {
    isa: Isa,
    columns: Columns<V>,
    /// How many rows and columns there are.
    rows: usize,
    count: usize,
    steps: usize,
    /// What the pass's sums are added to: a bias, with a stride of 0, or the output so far.
    initial: *const f32,
    initial_stride: usize,
    target: Target,
    /// Weights to fetch little by little, and their number. The tiles take turns with the two.
    upcoming: [(*const f32, usize); WIDTH],
    buffers: Buffers,
}

/// How far a strip has got.
#[derive(Clone, Copy)]
struct Cursor<V> {
    row: usize,
    left: *const f32,
    upcoming: [*const f32; WIDTH],
    /// How far to move through them in a step.
    pace: usize,
    /// Each column's sum of `b₁b₂`.
    terms: [V; WIDTH],
}

impl<V: Vector> Strip<V> {
    /// The strip from column `first`, which is among those that this thread expects to `take`.
    ///
    /// # Safety
    /// The pass's rows must have been packed, and its target must have them and these columns.
    #[inline(always)]
    pub(super) unsafe fn new(pass: &Pass<'_>, first: usize, take: &Range<usize>) -> Self {
        let (weights, mut target) = (pass.layer.weights, pass.target.at(0, first));
        if pass.start + pass.len < weights.depth {
            target = Target { residual: null(), finish: Finish::Nothing, late: None, ..target };
        }
        let (initial, initial_stride) = match pass.start {
            0 => (weights.bias(0).wrapping_add(first), 0),
            _ => (target.output.cast_const(), target.stride),
        };
        Self {
            isa: weights.panels.isa,
            // SAFETY: the caller's contract.
            columns: unsafe { Columns::new(pass, first) },
            rows: pass.rows.count,
            count: (WIDTH * V::LANES).min(weights.panels.columns - first),
            steps: pass.steps,
            initial,
            initial_stride,
            target,
            upcoming: [first, first + V::LANES].map(|column| upcoming(pass, column, take)),
            buffers: pass.buffers,
        }
    }

    /// # Safety
    /// As [`new`](Self::new).
    #[inline(always)]
    pub(super) unsafe fn run(&self) {
        let [(first, _), rest @ ..] = heights(self.rows);
        let turns = (rest[0].1 + rest[1].1 + 1) / WIDTH;
        let pace = self.upcoming[0].1.div_ceil(self.steps * turns.max(1)).min(MAX_LANES);
        let (left, upcoming) = (self.buffers.left.cast_const(), self.upcoming.map(|(start, _)| start));
        let cursor = &mut Cursor { row: 0, left, upcoming, pace, terms: [V::zero(); WIDTH] };
        macro_rules! tiles {
            ($tallest:tt, $is_first:literal, $height:expr, $count:expr) => {
                // SAFETY: the caller's contract.
                outline!(V, unsafe { self.tiles::<$tallest, $is_first>(cursor, $height, $count) })
            };
        }
        tiles!(LOWEST, true, first, 1);
        for (height, count) in rest.into_iter().filter(|&(_, count)| count > 0) {
            match height {
                0..=LOWEST => tiles!(LOWEST, false, height, count),
                8 => tiles!(8, false, height, count),
                9 => tiles!(9, false, height, count),
                _ => tiles!(TALLEST, false, height, count),
            }
        }
        // SAFETY: the caller's contract.
        unsafe { self.target.activate_late(self.isa, self.rows, self.count) }
    }

    /// Computes `count` tiles of `height <= H` rows. Spare rows multiply whatever the buffer holds, and are not stored.
    ///
    /// The `FIRST` tile balances the weights as it goes, which hides the time that they take to come, and leaves them for
    /// the others.
    #[inline(always)]
    unsafe fn tiles<const H: usize, const FIRST: bool>(
        &self,
        cursor: &mut Cursor<V>,
        height: usize,
        count: usize,
    ) {
        let (Cursor { mut row, mut left, mut upcoming, pace, .. }, target, columns) =
            (*cursor, &self.target, self.columns);
        for _ in 0..count {
            let (notes, mut sums) = (self.buffers.notes.wrapping_add(row), [[V::zero(); WIDTH]; H]);
            // SAFETY: the caller's contract; the buffers have room for a whole last tile.
            unsafe {
                let mut at = row * target.stride;
                for _ in 0..height {
                    for line in (0..WIDTH * V::LANES).step_by(MAX_LANES) {
                        prefetch(target.output.wrapping_add(at + line));
                        if !target.residual.is_null() {
                            prefetch(target.residual.wrapping_add(at + line));
                        }
                    }
                    at += target.stride;
                }
                unroll!(h < H => { sums[h] = [V::splat(-(*notes.add(h)).term); WIDTH] });
                let (mut right, mut terms) = (self.buffers.right, [V::zero(); WIDTH]);
                for first in (0..self.steps).step_by(V::LANES) {
                    let mut ahead = left.wrapping_add(GROUP).cast_mut();
                    for lane in 0..V::LANES.min(self.steps - first) {
                        prefetch(upcoming[0]);
                        upcoming[0] = upcoming[0].wrapping_add(pace);
                        for _ in 0..2 {
                            prefetch_near(ahead);
                            ahead = ahead.wrapping_add(MAX_LANES);
                        }
                        let [one, two] = step(
                            &mut sums,
                            left.add(lane),
                            #[inline(always)]
                            |third| {
                                let staged = right.add(third * WIDTH * V::LANES).cast::<[V; WIDTH]>();
                                if FIRST {
                                    staged.write_unaligned(columns.balanced(first + lane, third));
                                }
                                staged.read_unaligned()
                            },
                        );
                        for w in 0..if FIRST { WIDTH } else { 0 } {
                            terms[w] = terms[w].add_product(one[w], two[w]);
                        }
                        right = right.add(3 * WIDTH * V::LANES);
                    }
                    left = left.add(GROUP);
                }
                if FIRST {
                    cursor.terms = terms;
                }
                self.store(sums, &cursor.terms, row, height);
            }
            (row, upcoming) = (row + height, [upcoming[1], upcoming[0]]);
        }
        (cursor.row, cursor.left, cursor.upcoming) = (row, left, upcoming);
    }

    #[inline(always)]
    unsafe fn store<const H: usize>(
        &self,
        mut sums: [[V; WIDTH]; H],
        terms: &[V; WIDTH],
        row: usize,
        height: usize,
    ) {
        let (target, mut lanes) = (self.target.at(row, 0), [0; WIDTH]);
        for w in 0..WIDTH {
            lanes[w] = self.count.saturating_sub(w * V::LANES).min(V::LANES);
        }
        // Only the lowest tile can have spare rows.
        let is_real = |h: usize| h < height || H > LOWEST;
        // SAFETY: the caller vouches for the rows, and `lanes` keeps within the columns.
        unsafe {
            let (mut initial, mut residual) = (self.initial.add(row * self.initial_stride), target.residual);
            unroll!(h < H => {
                if is_real(h) {
                    let size = V::splat((*self.buffers.notes.add(row + h)).size);
                    for w in 0..WIDTH {
                        let before = V::load_first(initial.wrapping_add(w * V::LANES), lanes[w]);
                        sums[h][w] = ((sums[h][w] - terms[w]) * size).mul_add(self.columns.sizes[w], before);
                    }
                    initial = initial.wrapping_add(self.initial_stride);
                }
            });
            if !residual.is_null() {
                unroll!(h < H => {
                    if is_real(h) {
                        for w in 0..WIDTH {
                            sums[h][w] = sums[h][w] + V::load_first(residual.wrapping_add(w * V::LANES), lanes[w]);
                        }
                        residual = residual.wrapping_add(target.stride);
                    }
                });
            }
            target.finish.apply(sums.as_flattened_mut());
            let mut output = target.output;
            unroll!(h < H => {
                if is_real(h) {
                    for w in 0..WIDTH {
                        sums[h][w].store_first(output.wrapping_add(w * V::LANES), lanes[w]);
                    }
                    output = output.wrapping_add(target.stride);
                }
            });
            let _ = (initial, residual, output);
        }
    }
}

/// Adds three depths to the sums, and returns the weights of the two that are crossed.
///
/// # Safety
/// `left` must be at a step of a tile's rows.
#[inline(always)]
unsafe fn step<V: Vector, const H: usize>(
    sums: &mut [[V; WIDTH]; H],
    left: *const f32,
    weights: impl Fn(usize) -> [V; WIDTH],
) -> [[V; WIDTH]; 2] {
    macro_rules! input {
        ($third:expr, $h:expr) => {
            // SAFETY: the caller's contract.
            V::splat(unsafe { *left.add($third * GROUP / 3 + $h * V::LANES) })
        };
    }
    let [one, two, three] = [weights(0), weights(1), weights(2)];
    // Each row's plain depth comes after the next row's crossed ones, so that neither kind of unit waits.
    unroll!(h < H + 1 => {
        if h < H {
            let inputs = [input!(0, h), input!(1, h)];
            for w in 0..WIDTH {
                sums[h][w] = sums[h][w].add_crossed(inputs, [one[w], two[w]]);
            }
        }
        if let Some(h) = h.checked_sub(1) {
            let input = input!(2, h);
            for w in 0..WIDTH {
                sums[h][w] = sums[h][w].add_product(input, three[w]);
            }
        }
    });
    [one, two]
}
