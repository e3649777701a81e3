// Arithmetic on bools and on integers of up to 32 bits, all of which are held as i32.

fn add_i(a: i32, b: i32) -> i32 { return a + b; }

fn subtract_i(a: i32, b: i32) -> i32 { return a - b; }

fn multiply_i(a: i32, b: i32) -> i32 { return a * b; }

fn minimum_i(a: i32, b: i32) -> i32 { return min(a, b); }

fn maximum_i(a: i32, b: i32) -> i32 { return max(a, b); }

fn abs_i(x: i32) -> i32 { return abs(x); }

fn negate_i(x: i32) -> i32 { return -x; }

fn square_i(x: i32) -> i32 { return x * x; }

fn sign_i(x: i32) -> i32 { return sign(x); }

fn not_i(x: i32) -> i32 { return ~x; }

fn and_i(a: i32, b: i32) -> i32 { return a & b; }

fn or_i(a: i32, b: i32) -> i32 { return a | b; }

fn xor_i(a: i32, b: i32) -> i32 { return a ^ b; }

fn shift_left_i(x: i32, count: i32) -> i32 { return select(0, x << u32(count), u32(count) < 32u); }

fn shift_right_i(x: i32, count: i32) -> i32 { return x >> min(u32(count), 31u); }

// A divisor is always a positive constant.
fn trunc_divide_i(a: i32, b: i32) -> i32 { return a / b; }

fn fmod_i(a: i32, b: i32) -> i32 { return a - a / b * b; }

fn floor_divide_i(a: i32, b: i32) -> i32 { return a / b - i32(fmod_i(a, b) < 0); }

fn remainder_i(a: i32, b: i32) -> i32 { return a - floor_divide_i(a, b) * b; }

fn equal_i(a: i32, b: i32) -> i32 { return i32(a == b); }

fn unequal_i(a: i32, b: i32) -> i32 { return i32(a != b); }

fn less_i(a: i32, b: i32) -> i32 { return i32(a < b); }

fn at_most_i(a: i32, b: i32) -> i32 { return i32(a <= b); }

fn select_i(condition: i32, a: i32, b: i32) -> i32 { return select(b, a, condition != 0); }

fn truth_i(x: i32) -> i32 { return i32(x != 0); }

fn real_i(x: i32) -> f32 { return f32(x); }

fn long_i(x: i32) -> vec2<u32> { return bitcast<vec2<u32>>(vec2(x, x >> 31u)); }

fn as_uint8(x: i32) -> i32 { return x & 0xff; }

fn as_int8(x: i32) -> i32 { return (x << 24u) >> 24u; }

fn as_uint16(x: i32) -> i32 { return x & 0xffff; }

fn as_int16(x: i32) -> i32 { return (x << 16u) >> 16u; }
