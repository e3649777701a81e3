//! The more common of the rarer functions, in f32 to a few units in the last place. Each gives NaN for what it leaves to a
//! slower form. The polynomials are fits, highest power first.

use core::f32::consts::{FRAC_PI_2, LOG2_E, LOG10_E, PI, SQRT_2};

use crate::simd::Vector;
use crate::simd::math::polynomial;

/// Adding this rounds to an integer, and leaves that plus the exponent's bias in the low bits.
const ROUNDER: f32 = 12_582_912.0 + 127.0;

/// `result` where `x` is a positive, normal number.
#[inline(always)]
fn if_normal<V: Vector>(x: V, result: V) -> V {
    let nan = V::splat(f32::NAN);
    x.if_less(V::splat(f32::MIN_POSITIVE), nan, x.if_less(V::splat(f32::INFINITY), result, nan))
}

/// Splits a normal `x` into a power of two and a factor between 1/√2 and √2, and gives the exponent and the factor's
/// logarithm.
#[inline(always)]
fn split_ln<V: Vector>(x: V) -> (V, V) {
    let (one, two_23) = (V::splat(1.0), V::splat(8_388_608.0));
    let mantissa = (x & V::from_bits(0x007f_ffff)) | one;
    let is_high = mantissa.if_less(V::splat(SQRT_2), V::zero(), one);
    let exponent = (x.shift_right(23) | two_23) - (V::splat(8_388_608.0 + 127.0) - is_high);
    let f = mantissa * is_high.mul_add(V::splat(-0.5), one) - one;
    let high = polynomial(f, [-0.078_616_23, 0.128_838_21, -0.131_290_11, 0.141_809_08, -0.166_245_03]);
    let (low, square) = (polynomial(f, [0.200_022_97, -0.250_008_1, 0.333_333_16, -0.5]), f * f);
    (exponent, high.mul_add(square * square, low).mul_add(square, f))
}

/// A logarithm from the natural one's factor, and that of 2 in a short part and a rest. Zero gives -∞.
#[inline(always)]
fn logarithm<V: Vector>(x: V, factor: f32, of_two: [f32; 2], extra: V) -> V {
    let (exponent, ln) = split_ln(x);
    let small = ln.mul_add(V::splat(factor), exponent.mul_add(V::splat(of_two[1]), extra));
    x.if_equal(
        V::zero(),
        V::splat(f32::NEG_INFINITY),
        if_normal(x, exponent.mul_add(V::splat(of_two[0]), small)),
    )
}

#[inline(always)]
pub(super) fn log2<V: Vector>(x: V) -> V {
    logarithm(x, LOG2_E, [1.0, 0.0], V::zero())
}

#[inline(always)]
pub(super) fn log10<V: Vector>(x: V) -> V {
    logarithm(x, LOG10_E, [0.301_025_4, 4.605_039e-6], V::zero())
}

#[inline(always)]
pub(super) fn ln_1p<V: Vector>(x: V) -> V {
    let sum = x + V::splat(1.0);
    // The last term is what rounding the sum has lost.
    let result = logarithm(sum, 1.0, [0.693_359_4, -2.121_944_4e-4], (x - (sum - V::splat(1.0))) / sum);
    x.if_equal(V::zero(), x, result)
}

/// For sums whose result is a normal number. It is exact at whole ones.
#[inline(always)]
fn exp2_of_sum<V: Vector>(large: V, small: V) -> V {
    let rounded = large + small + V::splat(ROUNDER);
    let r = large - (rounded - V::splat(ROUNDER)) + small;
    #[allow(clippy::approx_constant)]
    let rest =
        polynomial(r, [1.546_144_5e-4, 0.001_340_043, 0.009_618_057, 0.055_503_27, 0.240_226_5, 0.693_147_2]);
    rest.mul_add(r, V::splat(1.0)) * rounded.shift_left(23)
}

#[inline(always)]
pub(super) fn exp2<V: Vector>(x: V) -> V {
    let beyond = x.if_less(V::splat(-151.0), V::zero(), V::splat(f32::NAN));
    x.abs().if_less(V::splat(126.0), exp2_of_sum(x, V::splat(-0.0)), beyond)
}

/// The error grows with the power, and whole powers should be exact, so this takes only small fractions.
#[inline(always)]
pub(super) fn pow<V: Vector>(x: V, power: V) -> V {
    let ((exponent, ln), nan) = (split_ln(x), V::splat(f32::NAN));
    // The exponent's product with the power's first bits is exact.
    let short = power & V::from_bits(0xffff_f000);
    let (large, small) = (exponent * short, ln.mul_add(power * V::splat(LOG2_E), exponent * (power - short)));
    let result = exp2_of_sum(large, small);
    let result = if_normal(x, large.abs().if_less(V::splat(120.0), result, nan));
    let result = x.if_equal(V::zero(), V::zero().if_less(power, V::zero(), nan), result);
    power.abs().if_less(V::splat(3.0), power.floor().if_equal(power, nan, result), nan)
}

#[inline(always)]
pub(super) fn atan2<V: Vector>(y: V, x: V) -> V {
    #[rustfmt::skip]
    const TERMS: [f32; 8] = [
        0.002_920_629_7, -0.016_367_69, 0.043_211_497, -0.075_521_864, 0.106_659_93, -0.142_110_53, 0.199_937_73, -0.333_331_53,
    ];
    let (height, width) = (y.abs(), x.abs());
    let z = width.if_less(height, width, height) / width.if_less(height, height, width);
    let angle = (polynomial(z * z, TERMS) * (z * z)).mul_add(z, z);
    let angle = width.if_less(height, V::splat(FRAC_PI_2) - angle, angle);
    x.if_less(V::zero(), V::splat(PI) - angle, angle) | (y & V::splat(-0.0))
}
