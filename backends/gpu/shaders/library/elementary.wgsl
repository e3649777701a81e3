// Elementary functions. Vulkan promises only three digits of a sine or an arc tangent, and nothing of a logarithm
// near 1, so all but the exponential are series of our own.

const HALF_PI = 1.57079632679;

fn exp_f(x: f32) -> f32 {
    if is_nan(x) { return x; }
    if x > 88.7228 { return infinity(); }
    // A GPU's arithmetic drops subnormal numbers, whose logarithm a model may still take. They count in units of 2⁻¹⁴⁹.
    let bits = select(bitcast<u32>(exp(x)), u32(round(exp(clamp(x, -110.0, -87.0) + 103.27893))), x < -87.0);
    return real(bits);
}

fn expm1_f(x: f32) -> f32 {
    if magnitude_bits(x) > 0x3eb00000u { return exp_f(x) - 1.0; }
    let tail = 1.0 / 120.0 + x * (1.0 / 720.0 + x * (1.0 / 5040.0 + x / 40320.0));
    return x * (1.0 + x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * tail))));
}

// The logarithm of (1 + s) / (1 - s), for a small s.
fn log_of_ratio(s: f32) -> f32 {
    let z = s * s;
    return 2.0 * s * (1.0 + z * (1.0 / 3.0 + z * (0.2 + z * (1.0 / 7.0 + z / 9.0))));
}

// A whole power of two, and the natural logarithm of what is left.
fn log_parts(x: f32) -> vec2<f32> {
    if magnitude_bits(x) == 0u { return vec2(-infinity(), 0.0); }
    if has_sign(x) || is_nan(x) { return vec2(nan(), 0.0); }
    if !is_finite(x) { return vec2(x, 0.0); }
    let parts = float_parts(x);
    let shift = countLeadingZeros(parts.x) - 8u;
    let digits = parts.x << shift;
    let is_high = u32(digits > 0xb504f3u);
    let rest = real((digits & 0x7fffffu) | ((127u - is_high) << 23u));
    return vec2(f32(i32(parts.y + is_high) - i32(shift) - 127), log_of_ratio((rest - 1.0) / (rest + 1.0)));
}

fn log_f(x: f32) -> f32 { return dot(log_parts(x), vec2(0.69314718056, 1.0)); }

fn log2_f(x: f32) -> f32 { return dot(log_parts(x), vec2(1.0, 1.44269504089)); }

fn log10_f(x: f32) -> f32 { return dot(log_parts(x), vec2(0.30102999566, 0.4342944819)); }

fn log1p_f(x: f32) -> f32 {
    if magnitude_bits(x) > 0x3e900000u { return log_f(1.0 + x); }
    return log_of_ratio(x / (2.0 + x));
}

fn pow_f(x: f32, y: f32) -> f32 {
    if magnitude_bits(y) == 0u || bitcast<u32>(x) == 0x3f800000u { return 1.0; }
    let is_whole = floor(y) == y;
    if !are_ordered(x, y) || (x < 0.0 && is_finite(x) && !is_whole) { return nan(); }
    var power = 1.0;
    if is_whole && abs(y) <= 64.0 {
        // Exact, wherever the result is.
        var factor = select(abs_f(x), 1.0 / abs_f(x), y < 0.0);
        for (var count = u32(abs(y)); count > 0u; count >>= 1u) {
            power = select(power, power * factor, (count & 1u) == 1u);
            factor *= factor;
        }
    } else if abs(x) != 1.0 {
        power = exp_f(y * log_f(abs_f(x)));
    }
    return select(power, with_sign(power, x), is_whole && floor(0.5 * y) != 0.5 * y);
}

// The angle to the nearest quarter turn from |x|, and the number of that turn. The significand is multiplied by those 64
// bits of 2/π that matter at its exponent, in integers, which no compiler reorders.
fn quarter_turns(x: f32) -> vec2<f32> {
    if magnitude_bits(x) < 0x3f490fdbu { return vec2(abs(x), 0.0); }
    if !is_finite(x) { return vec2(nan(), 0.0); }
    var words = array(0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u);
    let parts = float_parts(x);
    let word = (parts.y - 120u) / 32u;
    let shift = vec2((parts.y - 120u) % 32u);
    let below = (vec2(words[word + 2u], words[word + 1u]) >> vec2(1u)) >> (31u - shift);
    let turns = multiply_l(vec2(parts.x, 0u), (vec2(words[word + 1u], words[word]) << shift) | below);
    let fraction = f32(bitcast<i32>((turns.y << 2u) | (turns.x >> 30u))) + f32(turns.x << 2u) / 4294967296.0;
    return vec2(fraction * (HALF_PI / 4294967296.0), f32((turns.y + 0x20000000u) >> 30u));
}

// The sine of |x| plus some quarter turns.
fn turned_sine(x: f32, more: u32) -> f32 {
    let reduced = quarter_turns(x);
    let turn = u32(reduced.y) + more;
    let z = reduced.x * reduced.x;
    let sine = reduced.x * (1.0 - z * (1.0 / 6.0 - z * (1.0 / 120.0 - z * (1.0 / 5040.0 - z / 362880.0))));
    let cosine = 1.0 - z * (0.5 - z * (1.0 / 24.0 - z * (1.0 / 720.0 - z * (1.0 / 40320.0 - z / 3628800.0))));
    let y = select(sine, cosine, (turn & 1u) == 1u);
    return select(y, -y, (turn & 2u) == 2u);
}

fn sin_f(x: f32) -> f32 { return real(bitcast<u32>(turned_sine(x, 0u)) ^ (bitcast<u32>(x) & 0x80000000u)); }

fn cos_f(x: f32) -> f32 { return turned_sine(x, 1u); }

fn tan_f(x: f32) -> f32 { return sin_f(x) / cos_f(x); }

fn atan_f(x: f32) -> f32 {
    var s = abs_f(x);
    var start = 0.0;
    if s > 2.41421356 {
        s = -1.0 / s;
        start = HALF_PI;
    } else if s > 0.41421356 {
        s = (s - 1.0) / (s + 1.0);
        start = 0.5 * HALF_PI;
    }
    let z = s * s;
    let tail = 1.0 / 9.0 - z * (1.0 / 11.0 - z * (1.0 / 13.0 - z * (1.0 / 15.0 - z / 17.0)));
    return with_sign(start + s * (1.0 - z * (1.0 / 3.0 - z * (0.2 - z * (1.0 / 7.0 - z * tail)))), x);
}

fn atan2_f(y: f32, x: f32) -> f32 {
    if !are_ordered(y, x) { return nan(); }
    let slope = select(abs_f(y) / abs_f(x), 1.0, magnitude_bits(y) == magnitude_bits(x));
    let angle = select(atan_f(slope), 0.0, magnitude_bits(y) == 0u);
    return with_sign(select(angle, 2.0 * HALF_PI - angle, has_sign(x)), y);
}

fn asin_f(x: f32) -> f32 { return atan2_f(x, abs_f(sqrt_f((1.0 - x) * (1.0 + x)))); }

fn acos_f(x: f32) -> f32 { return atan2_f(abs_f(sqrt_f((1.0 - x) * (1.0 + x))), x); }

fn cosh_f(x: f32) -> f32 {
    // In two factors, since the exponential overflows before its half does.
    let root = exp_f(0.5 * abs_f(x));
    return select(0.5 * root * root + 0.5 / (root * root), nan(), is_nan(x));
}

fn sinh_f(x: f32) -> f32 {
    if magnitude_bits(x) > 0x41200000u { return with_sign(cosh_f(x), x); }
    let grown = expm1_f(abs(x));
    return with_sign(0.5 * (grown + grown / (grown + 1.0)), x);
}

fn tanh_f(x: f32) -> f32 {
    let grown = expm1_f(2.0 * min(abs(x), 20.0));
    return select(with_sign(grown / (grown + 2.0), x), x, is_nan(x));
}

fn asinh_f(x: f32) -> f32 {
    let a = abs_f(x);
    if magnitude_bits(x) > 0x46000000u { return with_sign(log_f(a) + 0.69314718056, x); }
    return with_sign(log1p_f(a + a * a / (1.0 + sqrt(1.0 + a * a))), x);
}

fn acosh_f(x: f32) -> f32 {
    if is_nan(x) || x < 1.0 { return nan(); }
    if x > 8192.0 { return log_f(x) + 0.69314718056; }
    return log1p_f(x - 1.0 + sqrt((x - 1.0) * (x + 1.0)));
}

fn atanh_f(x: f32) -> f32 {
    if magnitude_bits(x) > 0x3f800000u { return nan(); }
    return with_sign(0.5 * log1p_f(2.0 * abs(x) / (1.0 - abs(x))), x);
}

// Taylor's series near zero, and beyond it formula 7.1.26 of Abramowitz and Stegun.
fn erf_f(x: f32) -> f32 {
    let z = x * x;
    if magnitude_bits(x) < 0x3f000000u {
        let tail = 1.0 / 42.0 - z * (1.0 / 216.0 - z / 1320.0);
        return 1.1283791671 * x * (1.0 - z * (1.0 / 3.0 - z * (0.1 - z * tail)));
    }
    let t = 1.0 / (1.0 + 0.3275911 * abs_f(x));
    let series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return with_sign(1.0 - series * exp_f(-z), x);
}
