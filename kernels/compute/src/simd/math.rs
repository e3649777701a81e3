//! Elementary functions on vectors. The polynomials are minimax fits, highest power first.

use core::f32::consts::{FRAC_2_PI, LOG2_E, SQRT_2};

use super::{MAX_LANES, Vector};

/// Adding this rounds to an integer, and leaves that integer plus the exponent bias in the low bits.
/// The first term is 1.5 × 2²³, around which floats are 1 apart. Shifting those bits left by 23 then gives 2^n, with no
/// conversion to integers.
const ROUNDER: f32 = 12_582_912.0 + 127.0;
/// The factor in [`raised_exp_of_negative`].
pub(crate) const RAISED: f32 = 16_777_216.0;
/// ln 2 in two parts; the first is short, so that its multiples are exact.
const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

#[inline(always)]
pub(crate) fn polynomial<V: Vector, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, V::splat(coefficient));
    }
    sum
}

#[inline(always)]
fn with_sign_of<V: Vector>(magnitude: V, x: V) -> V {
    magnitude | (x & V::splat(-0.0))
}

/// Splits e^x into 2^n × (1 + p), and returns `n + shift + ROUNDER` and `p`.
/// Keeping the 1 apart lets `elu` subtract it without cancellation.
#[inline(always)]
fn split_exp<V: Vector>(x: V, shift: f32) -> (V, V) {
    let rounded = x.mul_add(V::splat(LOG2_E), V::splat(ROUNDER + shift));
    let n = rounded - V::splat(ROUNDER + shift);
    let r = n.mul_add(V::splat(-LN_2[1]), n.mul_add(V::splat(-LN_2[0]), x));
    let rest = polynomial(r, [0.001_394_658_1, 0.008_366_659, 0.041_666_28, 0.166_665_42, 0.5]);
    (rounded, rest.mul_add(r * r, r))
}

#[inline(always)]
pub(crate) fn exp<V: Vector>(x: V) -> V {
    let (rounded, p) = split_exp(x.at_least(V::splat(-105.0)).at_most(V::splat(89.0)), 0.0);
    // 2^n in two factors reaches the denormals and infinity.
    let half = (rounded - V::splat(ROUNDER)).mul_add(V::splat(0.5), V::splat(ROUNDER));
    let other_half = rounded - half + V::splat(ROUNDER);
    (p + V::splat(1.0)) * half.shift_left(23) * other_half.shift_left(23)
}

/// 2^24 × e^x for x ≤ 0. The factor makes normal numbers of what would be denormals.
///
/// Below those it is an exact zero, and no underflow, which some processors take a hundred cycles over.
#[inline(always)]
pub(crate) fn raised_exp_of_negative<V: Vector>(x: V) -> V {
    let (rounded, p) = split_exp(x.at_least(V::splat(-104.6)), 24.0);
    let scale = rounded.shift_left(23);
    p.mul_add(scale, scale)
}

/// 2^x for x ≤ 0, to three ULP; results under 1e-38 may be zero.
#[inline(always)]
#[allow(clippy::approx_constant)]
pub(crate) fn exp2_of_negative<V: Vector>(x: V) -> V {
    let x = x.at_least(V::splat(-127.0));
    let rounded = x + V::splat(ROUNDER);
    let r = x - (rounded - V::splat(ROUNDER));
    let p = polynomial(r, [0.001_326_472_7, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0]);
    p * rounded.shift_left(23)
}

#[inline(always)]
pub(crate) fn log<V: Vector>(x: V) -> V {
    let (zero, one, tiny) = (V::zero(), V::splat(1.0), V::splat(f32::MIN_POSITIVE));
    let two_23 = V::splat(8_388_608.0);
    // A denormal has no exponent to read, so it is scaled by 2²³ first, and 23 more are taken off below.
    let normal = x * x.if_less(tiny, two_23, one);
    // An integer in the low bits of 2²³ adds itself to it, which converts it to a float.
    let exponent = (normal.shift_right(23) | two_23) - two_23;
    let exponent = exponent - x.if_less(tiny, V::splat(150.0), V::splat(127.0));
    let mantissa = (normal & V::from_bits(0x007f_ffff)) | one;
    // A mantissa between 1/√2 and √2 keeps the exponent 0 on both sides of 1, where the two terms would cancel.
    let exponent = mantissa.if_less(V::splat(SQRT_2), exponent, exponent + one);
    let f = mantissa.if_less(V::splat(SQRT_2), mantissa, mantissa * V::splat(0.5)) - one;
    let high = polynomial(f, [-0.078_616_23, 0.128_838_21, -0.131_290_11, 0.141_809_08, -0.166_245_03]);
    let low = polynomial(f, [0.200_022_97, -0.250_008_1, 0.333_333_16, -0.5]);
    let square = f * f;
    let rest = high.mul_add(square * square, low).mul_add(square, exponent * V::splat(LN_2[1]));
    let result = exponent.mul_add(V::splat(LN_2[0]), rest + f);
    let result = x.if_less(V::splat(f32::INFINITY), result, x);
    x.if_less(zero, V::splat(f32::NAN), x.if_equal(zero, V::splat(f32::NEG_INFINITY), result))
}

#[inline(always)]
pub(crate) fn sigmoid<V: Vector>(x: V) -> V {
    V::splat(1.0) / logistic_divisor(x)
}

/// 1 + e^-x.
#[inline(always)]
pub(crate) fn logistic_divisor<V: Vector>(x: V) -> V {
    // As in PyTorch, a sigmoid is zero only once e^-x overflows. Half of that always has an exponent that fits.
    let (rounded, p) = split_exp(x.negate().at_least(V::splat(-30.0)).at_most(V::splat(89.0)), -1.0);
    let (scale, one) = (rounded.shift_left(23), V::splat(1.0));
    p.mul_add(scale, scale).mul_add(V::splat(2.0), one)
}

#[inline(always)]
pub(crate) fn tanh<V: Vector>(x: V) -> V {
    let (a, square, one) = (x.abs(), x * x, V::splat(1.0));
    let p =
        polynomial(square, [-0.005_714_780_7, 0.020_648_655, -0.053_742_938, 0.133_314_85, -0.333_332_84]);
    let e = raised_exp_of_negative(a * V::splat(-2.0));
    // This form cancels near 0, where the polynomial takes over.
    let far = one - (e + e) / (V::splat(RAISED) + e);
    with_sign_of(a.if_less(V::splat(0.625), (p * square).mul_add(a, a), far), x)
}

/// The normal distribution's mass beyond `a ≥ 0`, as 2 to the power of a polynomial.
#[inline(always)]
fn normal_tail<V: Vector>(a: V) -> V {
    #[rustfmt::skip]
    const LOG2: [f32; 9] = [
        -9.869_453e-7, 1.638_273_2e-5, -7.302_733e-5, -4.183_823e-4, 0.007_438_277_4, -0.052_756_168,
        -0.459_124_95, -1.151_114, -1.0,
    ];
    polynomial(a, LOG2).exp2_of_negative()
}

#[inline(always)]
pub(crate) fn erf<V: Vector>(x: V) -> V {
    #[rustfmt::skip]
    const NEAR_ZERO: [f32; 7] =
        [7.889_123e-5, -8.020_842e-4, 0.005_189_535_7, -0.026_854_444, 0.112_836, -0.376_126_26, 0.128_379_17];
    let (a, one) = (x.abs(), V::splat(1.0));
    let far = normal_tail(a * V::splat(SQRT_2)).mul_add(V::splat(-2.0), one);
    with_sign_of(a.if_less(one, polynomial(a * a, NEAR_ZERO).mul_add(a, a), far), x)
}

#[inline(always)]
pub(crate) fn gelu<V: Vector>(x: V) -> V {
    // For a negative `x` the tail itself is the factor. Going through 1 + erf would lose its digits.
    let tail = normal_tail(x.abs());
    x * x.if_less(V::zero(), tail, V::splat(1.0) - tail)
}

#[inline(always)]
pub(crate) fn gelu_tanh<V: Vector>(x: V) -> V {
    // (1 + tanh u) / 2 is the sigmoid of 2u.
    x / logistic_divisor(x * polynomial(x * x, [0.071_354_814, 1.595_769_2]))
}

#[inline(always)]
pub(crate) fn hard_sigmoid<V: Vector>(x: V) -> V {
    (x + V::splat(3.0)).at_least(V::zero()).at_most(V::splat(6.0)) * V::splat(1.0 / 6.0)
}

#[inline(always)]
pub(crate) fn elu<V: Vector>(x: V, alpha: V) -> V {
    let (rounded, p) = split_exp(x.at_least(V::splat(-30.0)).at_most(V::zero()), 0.0);
    let scale = rounded.shift_left(23);
    x.if_less(V::zero(), alpha * p.mul_add(scale, scale - V::splat(1.0)), x)
}

/// The sine of `x`, or with `COSINE` its cosine.
#[inline(always)]
pub(crate) fn sine<V: Vector, const COSINE: bool>(x: V) -> V {
    /// π/2 in parts of 11 bits and a rest, whose multiples are exact up to `LIMIT`.
    const HALF_PI: [f32; 4] = [1.570_312_5, 4.837_513e-4, 7.549_533_6e-8, 2.563_344e-12];
    const LIMIT: f32 = 12_000.0;
    let a = x.abs();
    let n = a.mul_add(V::splat(FRAC_2_PI), V::splat(ROUNDER)) - V::splat(ROUNDER);
    let mut r = a;
    for part in HALF_PI {
        r = n.mul_add(V::splat(-part), r);
    }
    let square = r * r;
    let sin = (polynomial(square, [-1.951_565_8e-4, 0.008_332_167, -0.166_666_55]) * square).mul_add(r, r);
    let cos = polynomial(square, [2.443_661_1e-5, -0.001_388_735_3, 0.041_666_646, -0.5, 1.0]);
    // The low bits of this count quadrants. Shifted, bit 0 is the lowest of the exponent, and bit 1 the next.
    let quadrant = (n + V::splat(if COSINE { 12_582_913.0 } else { 12_582_912.0 })).shift_left(23);
    let y = (quadrant & V::from_bits(1 << 23)).if_equal(V::zero(), sin, cos);
    let y = (quadrant & V::from_bits(1 << 24)).if_equal(V::zero(), y, y.negate());
    let y = if COSINE { y } else { y ^ (x & V::splat(-0.0)) };
    if V::splat(LIMIT).if_less(a, a, V::zero()).largest() == 0.0 {
        return y;
    }
    // Beyond the limit the reduction loses digits. Only those lanes take libm's result, so that none depends on its
    // neighbours.
    let mut lanes = [0.0; MAX_LANES];
    x.write(&mut lanes);
    for lane in &mut lanes[..V::LANES] {
        *lane = if COSINE { libm::cosf(*lane) } else { libm::sinf(*lane) };
    }
    V::splat(LIMIT).if_less(a, V::read(&lanes), y)
}
