//! The rarer functions of floats.
//!
//! Logarithms, powers and arctangents are in [`vectors`](super::vectors). The others are written for one element without
//! branches, so that the compiler vectorises them, and compute in f64 to about 1e-10. Each gives NaN outside the range that
//! it is good for. Those elements are then done again by libm, which so decides every special case.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use pteron_parallel::Parallel;

use super::vectors;
use crate::rows::each_vector;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_rows};
use crate::{Isa, Math};

/// Adding 1.5 × 2⁵² rounds to an integer, and leaves it in the low bits.
pub(super) const ROUNDER: f64 = 6_755_399_441_055_744.0;
const TWO_23: f32 = 8_388_608.0;

/// Computes `y = function(a, b)`. `b` is ignored for a function of one operand. A base of 2 may be given once for all powers.
pub(super) fn apply(isa: Isa, function: Math, a: &[f32], b: &[f32], y: &mut [f32]) {
    let is_two = a == [2.0];
    let (a, b) = (&(if is_two && function == Math::Pow { b } else { a })[..y.len()], &b[..y.len()]);
    macro_rules! each {
        (|$a:ident, $b:tt| $fast:expr $(, $exact:expr)?) => {{
            // A flag from outside the loop's function would be stored for each element.
            let _is_spoilt = dispatch!(isa, V => {
                let mut is_spoilt = 0;
                for ((y, &$a), &$b) in y.iter_mut().zip(a).zip(b) {
                    let result = $fast as f32;
                    (*y, is_spoilt) = (result, is_spoilt | u32::from(result.is_nan()));
                }
                is_spoilt != 0
            });
            $(if _is_spoilt {
                redo(a, b, y, |$a, $b| $exact);
            })?
        }};
    }
    macro_rules! lanes {
        (|$a:tt, $b:tt| $fast:expr) => {
            dispatch!(isa, V => {
                let mut spoilt = V::zero();
                each_vector!(V, y.len(), part => {
                    let ($a, $b) = (V::read_or(&a[part()], V::splat(0.5)), V::read_or(&b[part()], V::splat(0.5)));
                    let result: V = $fast;
                    result.write(&mut y[part()]);
                    spoilt = result.if_equal(result, spoilt, V::splat(1.0));
                });
                spoilt.largest() > 0.0
            })
        };
    }
    #[allow(clippy::unnecessary_cast)]
    match function {
        Math::Round => each!(|x, _| round(x)),
        Math::Expm1 => each!(|x, _| if x == 0.0 { x.into() } else { exp_m1(x.into()) }),
        Math::Log1p if lanes!(|x, _| vectors::ln_1p(x)) => redo(a, b, y, |x, _| libm::log1pf(x)),
        Math::Log2 if lanes!(|x, _| vectors::log2(x)) => redo(a, b, y, |x, _| libm::log2f(x)),
        Math::Log10 if lanes!(|x, _| vectors::log10(x)) => redo(a, b, y, |x, _| libm::log10f(x)),
        Math::Atan => _ = lanes!(|x, _| vectors::atan2(x, V::splat(1.0))),
        Math::Atan2 if lanes!(|y, x| vectors::atan2(y, x)) => redo(a, b, y, libm::atan2f),
        Math::Pow if is_two => {
            if lanes!(|_, power| vectors::exp2(power)) {
                redo(a, b, y, |_, power| libm::powf(2.0, power));
            }
        }
        Math::Pow if lanes!(|x, power| vectors::pow(x, power)) => {
            let is_spoilt = dispatch!(isa, V => {
                let mut is_spoilt = 0;
                for ((y, &x), &power) in y.iter_mut().zip(a).zip(b) {
                    let (quick, precise) = (*y, pow(x, power) as f32);
                    let result = if quick.is_nan() { precise } else { quick };
                    (*y, is_spoilt) = (result, is_spoilt | u32::from(result.is_nan()));
                }
                is_spoilt != 0
            });
            if is_spoilt {
                redo(a, b, y, libm::powf);
            }
        }
        Math::Log1p | Math::Log2 | Math::Log10 | Math::Atan2 | Math::Pow => {}
        Math::Tan => each!(|x, _| tan(x.into()), libm::tanf(x)),
        Math::Asin | Math::Acos => each!(|x, _| arc(x.into(), function == Math::Asin)),
        Math::Sinh | Math::Cosh => each!(|x, _| hyperbolic(x.into(), function == Math::Sinh)),
        Math::Asinh => each!(|x, _| asinh(x.into()), libm::asinhf(x)),
        Math::Acosh => each!(|x, _| acosh(x.into()), if x < 1.0 { f32::NAN } else { x }),
        Math::Atanh => each!(|x, _| atanh(x.into()), libm::atanhf(x)),
        Math::TruncDiv => each!(|a, b| trunc(a / b)),
        Math::Fmod | Math::Remainder | Math::FloorDiv => {
            each!(|a, b| from_rest(function, a, b, rest(a, b)), from_rest(function, a, b, a % b))
        }
        Math::Trunc | Math::Sign | Math::Not | Math::And | Math::Or | Math::Xor => {
            unreachable!("it is an instruction")
        }
        Math::ShiftLeft | Math::ShiftRight => unreachable!("floats have no bits to shift"),
    }
}

#[inline(never)]
fn redo(a: &[f32], b: &[f32], y: &mut [f32], exact: impl Fn(f32, f32) -> f32) {
    y.iter_mut().zip(a.iter().zip(b)).filter(|(y, _)| y.is_nan()).for_each(|(y, (&a, &b))| *y = exact(a, b));
}

/// Computes the absolute value of each complex number.
///
/// # Panics
/// If the lengths differ.
pub fn magnitudes(isa: Isa, input: &[[f32; 2]], output: &mut [f32], threads: &dyn Parallel) {
    assert_eq!(input.len(), output.len(), "input and output differ in length");
    for_rows(threads, output, 1, 2 * ELEMENT_WORK, &|first, output| {
        dispatch!(isa, V => for (y, &[re, im]) in output.iter_mut().zip(&input[first..]) {
            let length = sqrt(f64::from(re) * f64::from(re) + f64::from(im) * f64::from(im)) as f32;
            // An infinite part wins even over a NaN.
            *y = if re.is_infinite() | im.is_infinite() { f32::INFINITY } else { length };
        })
    });
}

#[inline(always)]
fn sqrt(x: f64) -> f64 {
    #[cfg(feature = "std")]
    return x.sqrt();
    #[cfg(not(feature = "std"))]
    libm::sqrt(x)
}

#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    // Two chains, since each step waits for the one before.
    let (mut sums, square) = ([coefficients[0], coefficients[1]], x * x);
    for coefficient in &coefficients[2..] {
        sums = [sums[1], sums[0] * square + coefficient];
    }
    sums[0] * x + sums[1]
}

/// The last `N` terms of a Taylor series, whose `k`th is `sign^k / (first + step k)`, or that factorial's inverse.
const fn series<const N: usize>(sign: f64, [first, step]: [usize; 2], is_factorial: bool) -> [f64; N] {
    let (mut terms, mut k, mut factor) = ([0.0; N], 0, 1.0);
    while k < N {
        let (mut n, mut divisor) = (first + step * k, 1.0);
        while n > 0 {
            divisor *= n as f64;
            n = if is_factorial { n - 1 } else { 0 };
        }
        (terms[N - 1 - k], factor, k) = (factor / divisor, factor * sign, k + 1);
    }
    terms
}

#[inline(always)]
fn round(x: f32) -> f32 {
    if x.abs() < TWO_23 { (x.abs() + TWO_23 - TWO_23).copysign(x) } else { x }
}

#[inline(always)]
pub(super) fn trunc(x: f32) -> f32 {
    let nearest = round(x.abs());
    (nearest - f32::from(nearest > x.abs())).copysign(x)
}

#[inline(always)]
fn ln(x: f64) -> f64 {
    // Moving the exponent's step to 1/√2 keeps it 0 on both sides of 1, where the two terms would cancel.
    let shifted = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = f64::from_bits(ROUNDER.to_bits() | shifted >> 52) - (ROUNDER + 1023.0);
    let mantissa = f64::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let result = (s + s) * polynomial(s * s, const { series::<7>(1.0, [1, 2], false) }) + exponent * LN_2;
    if (x > 0.0) & (x < f64::INFINITY) { result } else { f64::NAN }
}

#[inline(always)]
fn ln_1p(x: f64) -> f64 {
    if x.abs() < 1e-8 { x } else { ln(1.0 + x) }
}

/// Splits e^x into `scale × (1 + rest)`.
#[inline(always)]
fn split_exp(x: f64) -> (f64, f64) {
    // Beyond these, every f32 result is 0 or infinite.
    let x = x.clamp(-200.0, 200.0);
    let rounded = x * LOG2_E + (ROUNDER + 1023.0);
    let r = x - (rounded - (ROUNDER + 1023.0)) * LN_2;
    (f64::from_bits(rounded.to_bits() << 52), r * polynomial(r, const { series::<9>(1.0, [1, 1], true) }))
}

#[inline(always)]
fn exp_m1(x: f64) -> f64 {
    let (scale, rest) = split_exp(x);
    scale * rest + (scale - 1.0)
}

#[inline(always)]
fn pow(x: f32, power: f32) -> f64 {
    let (scale, rest) = split_exp(f64::from(power) * ln(x.abs().into()));
    let magnitude = scale * rest + scale;
    let (is_whole, is_even) = (round(power) == power, round(power * 0.5) == power * 0.5);
    let of_negative = if is_even { magnitude } else { -magnitude };
    let result = if is_whole { of_negative } else { f64::NAN };
    let result = if x > 0.0 { magnitude } else { result };
    if (x.to_bits() == 0) & (power > 0.0) { 0.0 } else { result }
}

#[inline(always)]
fn tan(x: f64) -> f64 {
    /// π/2 in two parts; the first is short, so that its multiples are exact.
    const HALF_PI: [f64; 2] = [1.570_796_326_734_125_6, 6.077_100_506_506_192e-11];
    let rounded = x * FRAC_2_PI + ROUNDER;
    let r = x - (rounded - ROUNDER) * HALF_PI[0] - (rounded - ROUNDER) * HALF_PI[1];
    let sin = r * polynomial(r * r, const { series::<6>(-1.0, [1, 2], true) });
    let cos = polynomial(r * r, const { series::<7>(-1.0, [0, 2], true) });
    let (above, below) = if rounded.to_bits() & 1 == 0 { (sin, cos) } else { (-cos, sin) };
    if x.abs() < 1e5 { above / below } else { f64::NAN }
}

#[inline(always)]
fn atan2(y: f64, x: f64) -> f64 {
    let is_steep = y.abs() > x.abs();
    let (short, long) = if is_steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    // From tan(π/8) on, the angle is measured from the diagonal.
    let is_far = short > long * (SQRT_2 - 1.0);
    let (above, below, base) =
        if is_far { (short - long, short + long, FRAC_PI_4) } else { (short, long, 0.0) };
    let z = above / below;
    let angle = z * polynomial(z * z, const { series::<11>(-1.0, [1, 2], false) }) + base;
    let angle = if is_steep { FRAC_PI_2 - angle } else { angle };
    (if x < 0.0 { PI - angle } else { angle }).copysign(y)
}

#[inline(always)]
fn arc(x: f64, is_sine: bool) -> f64 {
    let other = sqrt(1.0 - x * x);
    let (y, x) = if is_sine { (x, other) } else { (other, x) };
    atan2(y, x)
}

#[inline(always)]
fn hyperbolic(x: f64, is_sine: bool) -> f64 {
    let grown = exp_m1(x.abs());
    let shrunk = grown / (grown + 1.0);
    if is_sine { (0.5 * (grown + shrunk)).copysign(x) } else { 0.5 * (grown - shrunk) + 1.0 }
}

#[inline(always)]
fn asinh(x: f64) -> f64 {
    ln_1p(x.abs() + x * x / (1.0 + sqrt(1.0 + x * x))).copysign(x)
}

#[inline(always)]
fn acosh(x: f64) -> f64 {
    if x >= 1.0 { ln(x + sqrt(x * x - 1.0)) } else { f64::NAN }
}

#[inline(always)]
fn atanh(x: f64) -> f64 {
    (0.5 * ln_1p(2.0 * x.abs() / (1.0 - x.abs()))).copysign(x)
}

/// `a % b`, which is exact in f64 while the quotient has no more digits than an f32.
#[inline(always)]
fn rest(a: f32, b: f32) -> f32 {
    let (dividend, divisor) = (f64::from(a.abs()), f64::from(b.abs()));
    let nearest = dividend / divisor + ROUNDER - ROUNDER;
    let rest = dividend - nearest * divisor;
    let rest = if rest < 0.0 { rest + divisor } else { rest };
    if nearest < TWO_23.into() { (rest as f32).copysign(a) } else { f32::NAN }
}

/// What follows from `rest = a % b`, as in Python: the quotient agrees with the remainder even where `a / b` rounds up.
#[inline(always)]
fn from_rest(function: Math, a: f32, b: f32, rest: f32) -> f32 {
    let is_behind = (rest != 0.0) & ((rest < 0.0) != (b < 0.0));
    if function == Math::FloorDiv {
        let quotient = (a - rest) / b - f32::from(is_behind);
        let whole = if quotient == 0.0 { 0f32.copysign(a / b) } else { round(quotient) };
        return if b == 0.0 { a / b } else { whole };
    }
    if is_behind & (function == Math::Remainder) { rest + b } else { rest }
}
