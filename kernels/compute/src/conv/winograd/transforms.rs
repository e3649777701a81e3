//! Winograd's transforms for F(N - 2, 3) along one axis, with N = 4 or 6.
//!
//! F(2, 3) interpolates at 0, ±1 and ∞. F(4, 3) does at 0, ±1/√2, ±√2 and ∞, which loses fewer bits than the
//! usual ±1 and ±2. All divisors are in the output transform, since the filter's runs most often.

use core::f32::consts::{FRAC_1_SQRT_2 as A, SQRT_2 as B};

use crate::simd::Vector;

/// The finite points, in the order of the transforms' outputs.
#[inline(always)]
pub(super) fn point<const N: usize>(index: usize) -> f32 {
    if N == 4 { [0.0, 1.0, -1.0][index] } else { [0.0, A, -A, B, -B][index] }
}

/// `base + factor × x`.
#[inline(always)]
fn plus<V: Vector>(base: V, factor: f32, x: V) -> V {
    x.mul_add(V::splat(factor), base)
}

/// The values of the filter, as a polynomial, at the points. Only the first `N` count.
#[inline(always)]
pub(super) fn filter<V: Vector, const N: usize>([g0, g1, g2]: [V; 3]) -> [V; 6] {
    if N == 4 {
        return [g0, g0 + g2 + g1, g0 + g2 - g1, g2, g2, g2];
    }
    let (a, b) = (plus(g0, 0.5, g2), g0 + g2 + g2);
    [g0, plus(a, A, g1), plus(a, -A, g1), plus(b, B, g1), plus(b, -B, g1), g2]
}

/// Turns `N` inputs into `N` factors.
#[inline(always)]
pub(super) fn input<V: Vector, const N: usize>(d: [V; 6]) -> [V; 6] {
    if N == 4 {
        return [d[0] - d[2], d[2] + d[1], d[2] - d[1], d[3] - d[1], d[4], d[5]];
    }
    let (even_a, odd_a) = (plus(d[4], -2.0, d[2]), plus(d[3], -2.0, d[1]));
    let (even_b, odd_b) = (plus(d[4], -0.5, d[2]), plus(d[3], -0.5, d[1]));
    [
        plus(d[0] + d[4], -2.5, d[2]),
        plus(even_a, A, odd_a),
        plus(even_a, -A, odd_a),
        plus(even_b, B, odd_b),
        plus(even_b, -B, odd_b),
        plus(d[1] + d[5], -2.5, d[3]),
    ]
}

/// Turns `N` products into `N - 2` outputs.
#[inline(always)]
pub(super) fn output<V: Vector, const N: usize>(m: [V; 6]) -> [V; 4] {
    let (sum_a, difference_a) = (m[1] + m[2], m[1] - m[2]);
    if N == 4 {
        return [plus(m[0], 0.5, sum_a), plus(m[3], 0.5, difference_a), m[4], m[5]];
    }
    let (sum_b, difference_b) = (m[3] + m[4], m[3] - m[4]);
    [
        plus(plus(m[0], -2.0 / 3.0, sum_a), 1.0 / 6.0, sum_b),
        plus(difference_a * V::splat(-B / 3.0), B / 6.0, difference_b),
        (sum_b - sum_a) * V::splat(1.0 / 3.0),
        plus(plus(m[5], -B / 6.0, difference_a), B / 3.0, difference_b),
    ]
}
