//! The transforms of F(4, 4) and F(4, 5), from the points at which they interpolate.

use crate::simd::Vector;

/// The most positions.
pub(super) const MOST: usize = 8;
/// The points after position 0, which is at infinity. F(4, 4) does without the last.
const FINITE: [f64; MOST - 1] = [1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 0.0];
/// The position whose product is added as it is to all four outputs, so that it can carry the bias.
pub(super) const AT_ONE: usize = 1;

/// What one position takes of each input row and of each tap.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub inputs: [f32; MOST],
    pub taps: [f32; MOST],
}

/// The `taps + 3` positions of F(4, `taps`).
pub(super) fn positions(taps: usize) -> [Position; MOST] {
    let points = &FINITE[..taps + 2];
    core::array::from_fn(|position| {
        let own = position.checked_sub(1).map(|index| FINITE[index]);
        // The polynomial that is zero at all other points, and its value at this one.
        let (mut polynomial, mut value) = ([0.0; MOST], 1.0);
        polynomial[0] = 1.0;
        for &point in points.iter().filter(|&&point| Some(point) != own) {
            let mut lower = 0.0;
            for coefficient in &mut polynomial {
                (*coefficient, lower) = (lower - point * *coefficient, *coefficient);
            }
            value *= own.map_or(1.0, |own| own - point);
        }
        let taps = core::array::from_fn(|tap| match own {
            Some(own) => ((0..tap).map(|_| own).product::<f64>() / value) as f32,
            None => f32::from(tap + 1 == taps),
        });
        Position { inputs: polynomial.map(|coefficient| coefficient as f32), taps }
    })
}

/// Turns the products into four outputs.
#[inline(always)]
pub(super) fn outputs<V: Vector>(m: [V; MOST]) -> [V; 4] {
    let (sums, differences) =
        ([m[1] + m[2], m[3] + m[4], m[5] + m[6]], [m[1] - m[2], m[3] - m[4], m[5] - m[6]]);
    [
        sums[0] + sums[1] + (sums[2] + m[7]),
        mix(differences, 2.0),
        mix(sums, 4.0),
        mix(differences, 8.0) + m[0],
    ]
}

#[inline(always)]
fn mix<V: Vector>([one, two, half]: [V; 3], power: f32) -> V {
    half.mul_add(V::splat(1.0 / power), two.mul_add(V::splat(power), one))
}
