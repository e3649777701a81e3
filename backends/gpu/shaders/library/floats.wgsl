// Arithmetic on f32 that means what it does in PyTorch. WGSL lets a driver assume that there is no NaN or infinity, so
// those are told by their bits.

fn real(bits: u32) -> f32 { return bitcast<f32>(bits); }

fn nan() -> f32 { return real(0x7fc00000u); }

fn infinity() -> f32 { return real(0x7f800000u); }

fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }

fn is_nan(x: f32) -> bool { return magnitude_bits(x) > 0x7f800000u; }

fn is_finite(x: f32) -> bool { return magnitude_bits(x) < 0x7f800000u; }

fn has_sign(x: f32) -> bool { return bitcast<i32>(x) < 0; }

fn with_sign(x: f32, source: f32) -> f32 { return real(magnitude_bits(x) | (bitcast<u32>(source) & 0x80000000u)); }

fn are_ordered(a: f32, b: f32) -> bool { return !is_nan(a) && !is_nan(b); }

// Drivers take `x - x` for 0 and `x / x` for 1, whatever `x` is.
fn cancel_to_nan(a: f32, b: f32) -> bool { return bitcast<u32>(a) == bitcast<u32>(b) && !is_finite(a); }

fn add_f(a: f32, b: f32) -> f32 { return select(a + b, nan(), cancel_to_nan(a, negate_f(b))); }

fn subtract_f(a: f32, b: f32) -> f32 { return select(a - b, nan(), cancel_to_nan(a, b)); }

fn multiply_f(a: f32, b: f32) -> f32 { return a * b; }

fn divide_f(a: f32, b: f32) -> f32 {
    return select(a / b, nan(), cancel_to_nan(a, b) || (magnitude_bits(a) | magnitude_bits(b)) == 0u);
}

fn minimum_f(a: f32, b: f32) -> f32 { return select(nan(), min(a, b), are_ordered(a, b)); }

fn maximum_f(a: f32, b: f32) -> f32 { return select(nan(), max(a, b), are_ordered(a, b)); }

fn prelu_f(x: f32, slope: f32) -> f32 { return select(x, x * slope, x < 0.0); }

fn abs_f(x: f32) -> f32 { return real(magnitude_bits(x)); }

fn negate_f(x: f32) -> f32 { return real(bitcast<u32>(x) ^ 0x80000000u); }

fn square_f(x: f32) -> f32 { return x * x; }

fn reciprocal_f(x: f32) -> f32 { return 1.0 / x; }

fn sqrt_f(x: f32) -> f32 { return select(sqrt(x), nan(), x < 0.0); }

fn rsqrt_f(x: f32) -> f32 { return select(1.0 / sqrt_f(x), with_sign(infinity(), x), magnitude_bits(x) == 0u); }

fn floor_f(x: f32) -> f32 { return floor(x); }

fn ceil_f(x: f32) -> f32 { return ceil(x); }

fn round_f(x: f32) -> f32 { return round(x); }

fn trunc_f(x: f32) -> f32 { return trunc(x); }

fn sign_f(x: f32) -> f32 { return select(with_sign(1.0, x), 0.0, is_nan(x) || magnitude_bits(x) == 0u); }

// A zero that is in range keeps its sign, which `min` and `max` do not promise.
fn clamp_f(x: f32, low: f32, high: f32) -> f32 {
    let raised = select(bitcast<u32>(x), bitcast<u32>(low), less_f(x, low) != 0);
    return real(select(raised, bitcast<u32>(high), less_f(high, real(raised)) != 0));
}

fn equal_f(a: f32, b: f32) -> i32 { return i32(are_ordered(a, b) && ordinal(a) == ordinal(b)); }

fn unequal_f(a: f32, b: f32) -> i32 { return 1 - equal_f(a, b); }

fn less_f(a: f32, b: f32) -> i32 { return i32(are_ordered(a, b) && ordinal(a) < ordinal(b)); }

fn at_most_f(a: f32, b: f32) -> i32 { return i32(are_ordered(a, b) && ordinal(a) <= ordinal(b)); }

// Counts floats up from zero, so that comparisons also hold for the tiny ones that a GPU's arithmetic drops.
fn ordinal(x: f32) -> i32 { return select(i32(magnitude_bits(x)), -i32(magnitude_bits(x)), has_sign(x)); }

fn select_f(condition: i32, a: f32, b: f32) -> f32 { return select(b, a, condition != 0); }

fn truth_f(x: f32) -> i32 { return i32(magnitude_bits(x) != 0u); }

// The 24 bits of a finite number's significand, and its exponent's field.
fn float_parts(x: f32) -> vec2<u32> {
    let field = magnitude_bits(x) >> 23u;
    return vec2((magnitude_bits(x) & 0x7fffffu) | select(0u, 0x800000u, field > 0u), max(field, 1u));
}

// By long division, since `%` rounds the quotient.
fn fmod_f(a: f32, b: f32) -> f32 {
    if !is_finite(a) || is_nan(b) || magnitude_bits(b) == 0u { return nan(); }
    if magnitude_bits(a) < magnitude_bits(b) { return a; }
    let top = float_parts(a);
    let bottom = float_parts(b);
    var rest = top.x % bottom.x;
    for (var shift = top.y - bottom.y; shift > 0u; shift -= min(shift, 8u)) {
        rest = (rest << min(shift, 8u)) % bottom.x;
    }
    return with_sign(f32(rest) * real(0x34000000u) * real(bottom.y << 23u), a);
}

fn remainder_f(a: f32, b: f32) -> f32 {
    let rest = fmod_f(a, b);
    return select(rest, rest + b, magnitude_bits(rest) != 0u && has_sign(rest) != has_sign(b));
}

fn trunc_divide_f(a: f32, b: f32) -> f32 { return trunc(a / b); }

fn floor_divide_f(a: f32, b: f32) -> f32 {
    if magnitude_bits(b) == 0u { return a / b; }
    let rest = fmod_f(a, b);
    let whole = round((a - rest) / b) - f32(magnitude_bits(rest) != 0u && has_sign(rest) != has_sign(b));
    return select(whole, with_sign(0.0, a / b), magnitude_bits(whole) == 0u);
}

// To the nearest f16, with ties to even. `pack2x16float` may round either way.
fn as_float16(x: f32) -> f32 {
    let bits = magnitude_bits(x);
    if bits >= 0x477ff000u { return select(with_sign(infinity(), x), x, is_nan(x)); }
    if bits < 0x38800000u { return with_sign(round(real(bits) * 16777216.0) * real(0x33800000u), x); }
    return with_sign(real((bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u), x);
}

fn as_bfloat16(x: f32) -> f32 {
    let bits = bitcast<u32>(x);
    return select(real((bits + 0x7fffu + ((bits >> 16u) & 1u)) & 0xffff0000u), x, is_nan(x));
}

// `scaled` has been divided by the scale.
fn quantize_f(scaled: f32, offset: f32, low: f32, high: f32) -> i32 {
    return i32(select(clamp(round(scaled) + offset, low, high), low, is_nan(scaled)));
}
