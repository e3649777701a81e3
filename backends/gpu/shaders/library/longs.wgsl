// Arithmetic on i64, which WGSL lacks. Each is its low and its high word, so no number is out of range.

fn add_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a + b + vec2(0u, u32(a.x + b.x < a.x)); }

fn subtract_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a - b - vec2(0u, u32(a.x < b.x)); }

fn multiply_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = vec2(a.x, b.x) & vec2(0xffffu);
    let high = vec2(a.x, b.x) >> vec2(16u);
    let middle = high.x * low.y + ((low.x * low.y) >> 16u);
    let carry = high.x * high.y + (middle >> 16u) + ((low.x * high.y + (middle & 0xffffu)) >> 16u);
    return vec2(a.x * b.x, carry + a.x * b.y + a.y * b.x);
}

fn is_negative(x: vec2<u32>) -> bool { return x.y >= 0x80000000u; }

fn minimum_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select_l(less_l(a, b), a, b); }

fn maximum_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select_l(less_l(a, b), b, a); }

fn negate_l(x: vec2<u32>) -> vec2<u32> { return subtract_l(vec2(0u), x); }

fn abs_l(x: vec2<u32>) -> vec2<u32> { return select(x, negate_l(x), is_negative(x)); }

fn square_l(x: vec2<u32>) -> vec2<u32> { return multiply_l(x, x); }

fn sign_l(x: vec2<u32>) -> vec2<u32> { return long_i(select(truth_l(x), -1, is_negative(x))); }

fn not_l(x: vec2<u32>) -> vec2<u32> { return ~x; }

fn and_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a & b; }

fn or_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a | b; }

fn xor_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return a ^ b; }

// A divisor is always a positive constant of at most 31 bits.
fn trunc_divide_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let size = abs_l(a);
    var quotient = vec2(0u, size.y / b.x);
    var rest = size.y % b.x;
    for (var bit = 32u; bit > 0u; bit--) {
        rest = (rest << 1u) | ((size.x >> (bit - 1u)) & 1u);
        quotient.x = (quotient.x << 1u) | u32(rest >= b.x);
        rest -= select(0u, b.x, rest >= b.x);
    }
    return select(quotient, negate_l(quotient), is_negative(a));
}

fn fmod_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return subtract_l(a, multiply_l(trunc_divide_l(a, b), b)); }

fn floor_divide_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return subtract_l(trunc_divide_l(a, b), vec2(u32(is_negative(fmod_l(a, b))), 0u));
}

fn remainder_l(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let rest = fmod_l(a, b);
    return select(rest, add_l(rest, b), is_negative(rest));
}

fn equal_l(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(all(a == b)); }

fn unequal_l(a: vec2<u32>, b: vec2<u32>) -> i32 { return i32(any(a != b)); }

fn less_l(a: vec2<u32>, b: vec2<u32>) -> i32 {
    return i32(select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y));
}

fn at_most_l(a: vec2<u32>, b: vec2<u32>) -> i32 { return 1 - less_l(b, a); }

fn select_l(condition: i32, a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return select(b, a, condition != 0); }

fn truth_l(x: vec2<u32>) -> i32 { return i32((x.x | x.y) != 0u); }

fn whole_l(x: vec2<u32>) -> i32 { return bitcast<i32>(x.x); }

fn real_l(x: vec2<u32>) -> f32 {
    let size = abs_l(x);
    var found = f32(size.x);
    if size.y != 0u {
        // The top 32 bits, the last of which says whether any were cut off, so that it is rounded only once.
        let spare = countLeadingZeros(size.y);
        let top = (size.y << spare) | ((size.x >> 1u) >> (31u - spare)) | u32((size.x << spare) != 0u);
        found = f32(top) * real((159u - spare) << 23u);
    }
    return select(found, -found, is_negative(x));
}

// It saturates, and NaN gives 0.
fn long_f(x: f32) -> vec2<u32> {
    let parts = float_parts(x);
    if is_nan(x) || parts.y < 127u { return vec2(0u); }
    if parts.y >= 190u { return select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), has_sign(x)); }
    let top = parts.x << 8u;
    let shift = 190u - parts.y;
    let size = select(vec2(top << (32u - shift), top >> shift), vec2(top >> (shift - 32u), 0u), shift >= 32u);
    return select(size, negate_l(size), has_sign(x));
}
