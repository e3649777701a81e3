//! The transforms along one axis, for the points 0, ±1, ±2 and infinity.
//!
//! The filter's has no fractions: they are left to the output's, whose results are therefore 24 times too large.

use crate::simd::Register;

/// The most input channels whose sums [`exact`] recovers. A tap of each adds up to 255 × 128.
pub(super) const MOST_CHANNELS: usize = (1 << 25) / (9 * 255 * 128);

#[inline(always)]
fn twice<V: Register>(pairs: V) -> V {
    pairs.add_pairs(pairs)
}

/// On pairs, which grow by a factor of at most 10.
#[inline(always)]
pub(super) fn input<V: Register>([a, b, c, d, e, f]: [V; 6]) -> [V; 6] {
    let (even, odd) = (e.sub_pairs(c), twice(d.sub_pairs(b)));
    let (near_even, near_odd) = (e.sub_pairs(twice(twice(c))), d.sub_pairs(twice(twice(b))));
    [
        twice(twice(a.sub_pairs(c))).add_pairs(even),
        near_even.add_pairs(near_odd),
        near_even.sub_pairs(near_odd),
        even.add_pairs(odd),
        even.sub_pairs(odd),
        f.sub_pairs(d).sub_pairs(twice(odd)),
    ]
}

/// On pairs, which grow by a factor of at most 7.
#[inline(always)]
pub(super) fn filter<V: Register>([a, b, c]: [V; 3]) -> [V; 6] {
    let (near, far) = (a.add_pairs(c), a.add_pairs(twice(twice(c))));
    [a, near.add_pairs(b), near.sub_pairs(b), far.add_pairs(twice(b)), far.sub_pairs(twice(b)), c]
}

/// On sums, which may wrap.
#[inline(always)]
pub(super) fn output<V: Register>([a, b, c, d, e, f]: [V; 6]) -> [V; 4] {
    let (near_even, near_odd) = (b.add(c).shift_left(2), b.sub(c).shift_left(2));
    let (even, odd) = (d.add(e), d.sub(e));
    [
        a.times(6).add(even).sub(near_even),
        odd.add(odd).sub(near_odd),
        even.shift_left(2).sub(near_even),
        f.add(f).add(f.add(odd)).shift_left(3).sub(near_odd),
    ]
}

/// A sum of under 2²⁵, from the low 32 bits of 24 × 24 times it. That is 9 × 64, and 9 has an inverse modulo 2³².
#[inline(always)]
pub(super) fn exact<V: Register>(scaled: V) -> V {
    scaled.times(954_437_177).shift_right(6)
}
