//! Makes rows of transformed filters from the packed filter.
#![allow(clippy::needless_range_loop)]

use super::transforms;
use crate::simd::{MAX_LANES, Vector, outline, prefetch_near};

/// `len` floats of each of the nine taps, and where their transforms go.
#[derive(Clone, Copy)]
pub(super) struct Filters {
    pub from: *const f32,
    pub tap_stride: usize,
    pub len: usize,
    pub to: *mut f32,
    /// The distance between positions.
    pub stride: usize,
}

impl Filters {
    /// Makes row `i` of the positions. Between the first and the last, also the next: that of the opposite point.
    #[inline(always)]
    pub(super) unsafe fn make<V: Vector, const N: usize>(self, i: usize) {
        // SAFETY: the caller vouches for both ends.
        unsafe {
            match i {
                // At 0 and at infinity, the vertical transform just picks a row of taps.
                0 => outline!(V, self.rows::<V, N, 1>(0.0)),
                _ if i == N - 1 => outline!(
                    V,
                    Self { from: self.from.add(6 * self.tap_stride), ..self }.rows::<V, N, 1>(0.0)
                ),
                _ => outline!(V, self.rows::<V, N, 2>(transforms::point::<N>(i))),
            }
        }
    }

    #[inline(always)]
    unsafe fn rows<V: Vector, const N: usize, const ROWS: usize>(self, point: f32) {
        let Self { from, tap_stride, len, to, stride } = self;
        for at in (0..len).step_by(V::LANES) {
            let mut rows = [[V::zero(); 3]; 2];
            // SAFETY: the caller vouches for both ends.
            unsafe {
                for x in 0..3 {
                    let from = from.add(x * tap_stride + at);
                    rows[0][x] = V::load(from);
                    if ROWS == 2 {
                        let even =
                            V::load(from.add(6 * tap_stride)).mul_add(V::splat(point * point), rows[0][x]);
                        let odd = V::load(from.add(3 * tap_stride));
                        (rows[0][x], rows[1][x]) =
                            (odd.mul_add(V::splat(point), even), odd.mul_add(V::splat(-point), even));
                    }
                }
                for row in 0..ROWS {
                    for (j, value) in transforms::filter::<V, N>(rows[row])[..N].iter().enumerate() {
                        prefetch_near(to.wrapping_add((row * N + j) * stride + at + 4 * MAX_LANES));
                        value.store(to.add((row * N + j) * stride + at));
                    }
                }
            }
        }
    }
}
