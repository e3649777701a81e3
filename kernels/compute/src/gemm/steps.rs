//! The register tile's walk along the depth.
#![allow(clippy::needless_range_loop)]

use crate::simd::{MAX_LANES, Steps, Vector, prefetch};

/// A prefetch that creeps through memory.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    pub address: *const f32,
    pub step: usize,
    pub lines: usize,
}

impl Ahead {
    /// Advances by a quarter of a step, for loops that are not unrolled.
    #[inline(always)]
    pub(super) fn creep(&mut self) {
        prefetch(self.address);
        self.address = self.address.wrapping_add(self.step / 4);
    }

    /// Advances by a step. Prefetches compete with loads, so there are no more than that takes.
    #[inline(always)]
    fn fetch(&mut self) {
        prefetch(self.address);
        if self.lines > 1 {
            prefetch(self.address.wrapping_add(MAX_LANES));
            if self.lines > 2 {
                (2..4).for_each(|line| prefetch(self.address.wrapping_add(line * MAX_LANES)));
                if self.lines > 4 {
                    (4..8).for_each(|line| prefetch(self.address.wrapping_add(line * MAX_LANES)));
                }
            }
        }
        self.address = self.address.wrapping_add(self.step);
    }

    /// Advances by a step of at most `floats`, which are so few that a branch would cost more than it saves.
    #[inline(always)]
    fn fetch_all(&mut self, floats: usize) {
        (0..floats.div_ceil(MAX_LANES))
            .for_each(|line| prefetch(self.address.wrapping_add(line * MAX_LANES)));
        self.address = self.address.wrapping_add(self.step);
    }
}

/// Adds the outer products at the `len` depths from `k` on to the sums.
///
/// # Safety
/// Those depths must be within the rows, and as many rows of weights within the panel.
#[inline(always)]
pub(super) unsafe fn run<V: Vector, const H: usize, const W: usize, const PAIRS: bool>(
    sums: &mut [[V; W]; H],
    left: &[*const f32; H],
    mut k: usize,
    len: usize,
    right: &mut *const f32,
    ahead: &mut Ahead,
) {
    let (fours, rest) =
        if const { matches!(V::TUNING.steps, Steps::Single) } { (0, len) } else { (len / 4, len % 4) };
    // SAFETY: the caller's contract.
    unsafe {
        for _ in 0..fours {
            if const { matches!(V::TUNING.steps, Steps::ByLane) } {
                ahead.fetch_all(2 * W * V::LANES);
                steps_by_lane::<V, H, W, PAIRS>(sums, left, k, right);
            } else {
                ahead.fetch();
                step::<V, H, W, PAIRS>(sums, left, k, right);
                step::<V, H, W, PAIRS>(sums, left, k + 1, right);
                step::<V, H, W, PAIRS>(sums, left, k + 2, right);
                step::<V, H, W, PAIRS>(sums, left, k + 3, right);
            }
            k += 4;
        }
        for k in k..k + rest {
            step::<V, H, W, PAIRS>(sums, left, k, right);
        }
    }
}

/// Adds the outer product at depth `k` to the sums.
///
/// # Safety
/// `k` must be within the rows, and `right` within the panel.
#[inline(always)]
pub(super) unsafe fn step<V: Vector, const H: usize, const W: usize, const PAIRS: bool>(
    sums: &mut [[V; W]; H],
    left: &[*const f32; H],
    k: usize,
    right: &mut *const f32,
) {
    let mut weights = [V::zero(); W];
    // SAFETY: the caller's contract.
    unsafe {
        for w in 0..W {
            weights[w] = V::load(right.add(w * V::LANES));
        }
        *right = right.add(W * V::LANES);
        for h in 0..H {
            let x = V::splat(*left[h].add(k));
            for w in 0..W {
                sums[h][w] = if PAIRS {
                    weights[w].dot_pairs(x, sums[h][w])
                } else {
                    weights[w].mul_add(x, sums[h][w])
                };
            }
        }
    }
}

/// Four steps from one vector of each row. Each vector of weights is loaded while the one before it is used.
#[inline(always)]
unsafe fn steps_by_lane<V: Vector, const H: usize, const W: usize, const PAIRS: bool>(
    sums: &mut [[V; W]; H],
    left: &[*const f32; H],
    k: usize,
    right: &mut *const f32,
) {
    // SAFETY: the caller vouches for four floats of each row, and four rows of weights.
    unsafe {
        let (mut next, mut inputs) = (V::load_early(*right), [V::zero(); H]);
        for h in 0..H {
            inputs[h] = V::load_first(left[h].add(k), 4);
        }
        macro_rules! lanes {
            ($($lane:literal)+) => {$(for w in 0..W {
                let weights = next;
                *right = right.add(V::LANES);
                if $lane < 3 || w + 1 < W {
                    next = V::load_early(*right);
                }
                let weights = weights.settled();
                for h in 0..H {
                    let sum = match PAIRS {
                        true => weights.dot_pairs_by_lane::<$lane>(inputs[h], sums[h][w]),
                        false => weights.mul_add(inputs[h].lane::<$lane>(), sums[h][w]),
                    };
                    sums[h][w] = sum.settled();
                }
            })+};
        }
        lanes!(0 1 2 3);
    }
}
