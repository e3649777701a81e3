//! Dense layers on operands that are first widened to 16 bits, for processors that multiply only those exactly.
//!
//! Each window and each panel is then widened once, and not again for every tile. That also allows Winograd's inner
//! product, `a·v + b·w = (a + w)(b + v) − a·b − v·w`: the last two terms belong to a window and to a column alone, so half
//! of the multiplications become additions, for which a core has more units.

use core::ops::Range;

use pteron_compute::prefetch;
use pteron_compute::tasks::share;

use super::order::FEW_PIXELS;
use super::results::Results;
use super::tile::Windows;
use super::{Conv, HEADER, Job, Pass};
use crate::simd::{MAX_BYTES, Register, broadcast, load_row, outline, unroll, with_register};

const ROWS: usize = 4;
/// A block's even pairs take up to this, and its odd ones lie this much later: in other sets of the cache.
const PLANE: usize = 34 << 10;
const MOST_WINDOWS: usize = 256;
/// A deeper window gets no room, which [`Risks`](super::risks::Risks) also use.
const MOST_STEPS: usize = 512;
/// A deeper panel does not stay in the first-level cache.
const DEEP: usize = 128;
/// Shallower panels are faster widened, however mild they are.
const FEW_STEPS: usize = 48;

/// Widened windows, one after another, and room for a widened panel.
#[derive(Clone, Copy)]
struct Block {
    pairs: *mut u8,
    /// Each window's `a·b`.
    terms: *mut u8,
    weights: *mut u8,
    count: usize,
    steps: usize,
}

const fn is_for<V: Register>() -> bool {
    V::WIDENS && V::HAS_PAIRS && V::WIDTH == 2
}

impl Conv {
    /// The room for a block, or 0 if the pass is never widened.
    pub(super) fn widened_len(&self, pass: &Pass) -> usize {
        let fits = self.shape.groups == 1
            && pass.is_dense()
            && pass.runs[1] == 1
            && (1..=MOST_STEPS).contains(&pass.steps());
        let len = || 2 * PLANE + 4 * MOST_WINDOWS + pass.steps() * 16 * self.lanes;
        if fits && with_register!(bytes self.isa, V => is_for::<V>()) { len() } else { 0 }
    }

    /// Whether bands of so many pixels are faster widened. The first panel speaks for all.
    ///
    /// # Safety
    /// The job must have been checked.
    pub(super) unsafe fn widening_pays(&self, pass: &Pass, job: &Job<'_>, pixels: usize) -> bool {
        // Widening a window costs about what it saves in three panels, and more if its runs fill few lanes.
        let loaded = pass.run_len.next_multiple_of(4 * self.lanes);
        let is_shared = self.shape.outputs.saturating_mul(pass.run_len) >= 5 * self.lanes * loaded;
        if pixels < FEW_PIXELS || self.widened_len(pass) == 0 || !is_shared || pass.steps() > DEEP {
            return false;
        }
        let (steps, mut mild) = (pass.steps(), 0);
        with_register!(bytes self.isa, V => if const { V::HAS_MILD_STEPS } && steps >= FEW_STEPS {
            let weights = job.packed[HEADER * 2 * V::BYTES..].as_ptr();
            mild = outline!(V, {
                let mut mild = 0;
                for step in 0..steps {
                    // SAFETY: with so many outputs, the panel is two registers wide.
                    let [left, right] = unsafe { load_row::<V, 2>(weights.add(step * 2 * V::BYTES)) };
                    mild += usize::from(left.is_mild() & right.is_mild());
                }
                mild
            });
        });
        2 * mild < steps
    }

    /// Computes some panels for the windows of `pixels` pixels. `results` takes a first pixel and a panel.
    ///
    /// # Safety
    /// The windows must lie in `source`, the results be accessible, and the room be that of `widened_len`.
    pub(super) unsafe fn widened(
        &self,
        (windows, source): (Windows, &[u8]),
        pixels: usize,
        panels: Range<usize>,
        results: &dyn Fn(usize, usize) -> Results,
        room: &mut [u8],
    ) {
        let (steps, tiles, pairs) =
            (windows.runs[0] * windows.steps, pixels.div_ceil(ROWS), room.as_mut_ptr());
        let blocks = tiles.div_ceil(((PLANE - MAX_BYTES) / (4 * steps)).min(MOST_WINDOWS) / ROWS);
        let terms = pairs.wrapping_add(2 * PLANE);
        for tiles in (0..blocks).map(|block| share(tiles, blocks, block)) {
            let (first, end) = (tiles.start * ROWS, pixels.min(tiles.end * ROWS));
            let block = Block {
                pairs,
                terms,
                weights: terms.wrapping_add(4 * MOST_WINDOWS),
                count: end - first,
                steps,
            };
            // SAFETY: the caller's contract, and the block fits the room.
            with_register!(bytes self.isa, V => if const { is_for::<V>() } { unsafe {
                outline!(V, block.fill::<V>(windows, source, first));
                for results in panels.clone().map(|panel| results(first, panel)) {
                    if results.columns > V::LANES {
                        outline!(V, block.multiply::<V, 2>(results));
                    } else {
                        outline!(V, block.multiply::<V, 1>(results));
                    }
                }
            }});
        }
    }
}

impl Block {
    /// Widens the windows from `first` on.
    #[inline(always)]
    unsafe fn fill<V: Register>(self, windows: Windows, source: &[u8], first: usize) {
        static EDGE: [[u8; MAX_BYTES]; 2] = [[0xff; MAX_BYTES], [0; MAX_BYTES]];
        let Windows { width, strides, runs, run_strides, steps, .. } = windows;
        let (whole, rest) = ((steps - 1) / V::LANES, (steps - 1) % V::LANES + 1);
        let mask = V::read(&EDGE.as_flattened()[MAX_BYTES - 4 * rest..]);
        let (mut y, mut x, mut to) = (first / width, first % width, self.pairs);
        // SAFETY: the windows lie in the source, and a register to spare follows the last in each plane.
        unsafe {
            for index in 0..self.count {
                let (window, mut term) = (y * strides[0] + x * strides[1], V::splat(0));
                for run in 0..runs[0] {
                    let mut at = window + run * run_strides[0];
                    let (last, mut len) = (at + whole * V::BYTES, V::BYTES);
                    while at <= last {
                        let mut bytes = V::read(source.get_unchecked(at..));
                        if at == last {
                            (bytes, len) = (bytes.and(mask), 4 * rest);
                        }
                        let [even, odd] = bytes.unsigned_pairs();
                        even.store(to);
                        odd.store(to.add(PLANE));
                        (term, at, to) = (term.add(even.pair_dot(odd)), at + V::BYTES, to.add(len));
                    }
                }
                let lanes = core::slice::from_raw_parts((&raw const term).cast::<i32>(), V::LANES);
                let term = lanes.iter().fold(0, |sum: i32, &lane| sum.wrapping_add(lane));
                self.terms.cast::<i32>().add(index).write_unaligned(term);
                (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
            }
        }
    }

    /// Widens a panel's weights, and takes each column's `v·w` from its initial sum.
    #[inline(always)]
    unsafe fn widen<V: Register, const N: usize>(self, weights: *const u8, mut initial: [V; N]) -> [V; N] {
        for step in 0..self.steps {
            // SAFETY: the caller vouches for the panel and for the room.
            unroll!(column < N => { unsafe {
                let [even, odd] = V::load(weights.add((step * N + column) * V::BYTES)).signed_pairs();
                even.store(self.weights.add((2 * step * N + column) * V::BYTES));
                odd.store(self.weights.add(((2 * step + 1) * N + column) * V::BYTES));
                initial[column] = initial[column].sub(even.pair_dot(odd));
            }});
        }
        initial
    }

    /// Multiplies the windows by a panel. Spare rows hold anything, and are not stored.
    #[inline(always)]
    unsafe fn multiply<V: Register, const N: usize>(self, results: Results) {
        let (step_len, row_len) = (N * V::BYTES, 4 * self.steps);
        // SAFETY: the caller vouches for the results and for the room.
        unsafe {
            let weights = results.panel.add(HEADER * step_len);
            let initial = outline!(V, self.widen(weights, results.initial::<V, N>()));
            let mut from = weights.add(self.steps * step_len);
            // The next panel follows, and is fetched at a pace that ends with the last tile.
            let pace = (ROWS * step_len).div_ceil(self.count).min(64);
            for pixel in (0..self.count).step_by(ROWS) {
                results.fetch::<V, ROWS, N>(pixel);
                let (mut sums, mut weights) = ([initial; ROWS], self.weights.cast_const());
                unroll!(row < ROWS => {
                    let term = broadcast::<V>(self.terms.add(4 * (pixel + row)));
                    unroll!(column < N => { sums[row][column] = sums[row][column].sub(term) });
                });
                let first = self.pairs.add(pixel * row_len);
                for step in 0..self.steps {
                    prefetch(from.cast());
                    let [even, odd] = [load_row::<V, N>(weights), load_row(weights.add(step_len))];
                    unroll!(row < ROWS => {
                        let at = first.add(row * row_len + 4 * step);
                        let (a, b) = (broadcast::<V>(at), broadcast::<V>(at.add(PLANE)));
                        unroll!(column < N => {
                            let product = a.add_pairs(odd[column]).pair_dot(b.add_pairs(even[column]));
                            sums[row][column] = sums[row][column].add(product);
                        });
                    });
                    (weights, from) = (weights.add(2 * step_len), from.wrapping_add(pace));
                }
                results.store::<V, ROWS, N, false>(sums, pixel, ROWS.min(self.count - pixel));
            }
        }
    }
}
