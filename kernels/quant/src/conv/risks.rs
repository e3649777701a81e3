//! Notes the steps whose inputs are not just small distances above their zero point.
//!
//! After a ReLU few are risky in that way, and on such distances [`mild_dot`](Register::mild_dot) is exact with any
//! weights. A tile then takes every step so, and does the risky ones again.

use pteron_compute::prefetch;

use super::tile::Windows;
use crate::simd::{Register, Sums, broadcast, load_row, unroll};

/// It pays if at most one in this many of a window's steps is risky, since a tile repeats those of all its windows.
const RARE: usize = 32;

/// Whether looking for the risks of windows of so many steps, for so many panels, costs less than it can save.
pub(super) fn pays(steps: usize, panels: usize) -> bool {
    steps >= 32 && steps.saturating_mul(panels) >= 96
}

/// For each window of one run, words with a bit for each step.
#[derive(Clone, Copy)]
pub(super) struct Risks<'a> {
    words: &'a [[u8; 8]],
    steps: usize,
    zero: u8,
}

impl<'a> Risks<'a> {
    /// For `pixels` windows in `source`. `None` if they do not fit the room, or too many steps are risky.
    #[inline(always)]
    pub(super) fn new<V: Register>(
        windows: Windows,
        (source, zero): (&[u8], u8),
        pixels: usize,
        room: &'a mut [u8],
    ) -> Option<Self> {
        let Windows { width, strides, steps, .. } = windows;
        let words = room.as_chunks_mut().0.get_mut(..pixels * steps.div_ceil(64))?;
        let (mut y, mut x, mut spare) = (0, 0, pixels * steps / RARE);
        for words in words.chunks_exact_mut(steps.div_ceil(64)) {
            let window = &source[y * strides[0] + x * strides[1]..];
            for (first, word) in (0..).step_by(64).zip(words) {
                let (count, mut bits) = (64.min(steps - first), 0);
                for step in (0..count).step_by(V::LANES) {
                    bits |= V::read(&window[4 * (first + step)..]).risky_inputs(V::bytes(zero)) << step;
                }
                bits &= u64::MAX >> (64 - count);
                if bits != 0 {
                    spare = spare.checked_sub(bits.count_ones() as usize)?;
                }
                *word = bits.to_ne_bytes();
            }
            (y, x) = if x + 1 == width { (y + 1, 0) } else { (y, x + 1) };
        }
        Some(Self { words, steps, zero })
    }

    /// Sums the products of all steps, less the zero point, for the `count` windows from `pixel` on, and
    /// fetches `pace` bytes of `upcoming` for each.
    ///
    /// # Safety
    /// The rows must be those windows, and the weights have their steps.
    #[inline(always)]
    pub(super) unsafe fn sum<V: Register, const R: usize, const N: usize>(
        self,
        (rows, [pixel, count]): ([*const u8; R], [usize; 2]),
        weights: *const u8,
        (mut upcoming, pace): (*const u8, usize),
    ) -> Sums<V, R, N> {
        let (mut sums, zero) = ([[V::splat(0); N]; R], V::bytes(self.zero));
        let len = self.steps.div_ceil(64);
        // SAFETY: the caller's contract, and no bit is set beyond the steps.
        unsafe {
            for step in 0..self.steps {
                prefetch(upcoming.cast());
                upcoming = upcoming.wrapping_add(pace);
                let factors = load_row::<V, N>(weights.add(step * N * V::BYTES));
                unroll!(row < R => {
                    let inputs = broadcast::<V>(rows[row].add(4 * step)).sub_bytes(zero);
                    unroll!(column < N => { sums[row][column] = sums[row][column].mild_dot(inputs, factors[column]) });
                });
            }
            for word in 0..len {
                let mut bits = 0;
                unroll!(row < R => {
                    bits |= u64::from_ne_bytes(*self.words.get_unchecked((pixel + row.min(count - 1)) * len + word));
                });
                while bits != 0 {
                    let step = 64 * word + bits.trailing_zeros() as usize;
                    let factors = load_row::<V, N>(weights.add(step * N * V::BYTES));
                    unroll!(row < R => {
                        let inputs = broadcast::<V>(rows[row].add(4 * step));
                        let ([even, odd], [zeros, _]) = (inputs.unsigned_pairs(), zero.unsigned_pairs());
                        let distances = [even.sub_pairs(zeros), odd.sub_pairs(zeros)];
                        unroll!(column < N => {
                            let rough = V::splat(0).mild_dot(inputs.sub_bytes(zero), factors[column]);
                            let exact = sums[row][column].sub(rough).dot(distances, factors[column].weights());
                            sums[row][column] = exact.settled();
                        });
                    });
                    bits &= bits - 1;
                }
            }
        }
        sums
    }
}
