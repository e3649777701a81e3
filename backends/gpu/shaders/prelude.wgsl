// What is done to a row of a layer's input before the product: a norm, quantisation, or both.

struct Prelude {
    start: u32,
    mean: f32,
    factor: f32,
    // A factor, a zero point and a scale.
    range: vec3<f32>,
}

fn prelude_of(t: u32, start: u32, len: u32) -> Prelude {
    var prelude = Prelude(start, 0.0, 1.0, vec3(1.0));
#if NORMS
#if CENTRES
    var sum = 0.0;
    for (var j = t; j < len; j += THREADS) {
        sum += x_at(start + j);
    }
    prelude.mean = total(t, vec4(sum)).x / f32(len);
#end
    var squares = 0.0;
    for (var j = t; j < len; j += THREADS) {
        squares += square_f(x_at(start + j) - prelude.mean);
    }
    prelude.factor = rsqrt_f(total(t, vec4(squares)).x / f32(len) + real(p.epsilon));
#end
#if QUANTIZES
    var found = vec4(0.0);
    for (var j = t; j < len; j += THREADS) {
        let value = normed_one(prelude, j);
        found = max(found, select(vec4(0.0, 0.0, 1.0, 0.0), vec4(-value, value, 0.0, 0.0), is_finite(value)));
    }
    prelude.range = range_of(largest(t, found));
#end
    return prelude;
}

// `norm` has the factors, and then from `p.terms` on the terms.
fn normed_one(prelude: Prelude, j: u32) -> f32 {
#if NORMS
    return (x_at(prelude.start + j) - prelude.mean) * prelude.factor * norm_at(j) + norm_at(p.terms + j);
#else
    return x_at(prelude.start + j);
#end
}

fn prepared_one(prelude: Prelude, j: u32) -> f32 {
    return levels_of(vec4(normed_one(prelude, j)), prelude.range).x;
}

fn prepared_four(prelude: Prelude, quad: u32) -> vec4<f32> {
    var four = x_fours[prelude.start / 4u + quad];
#if NORMS
    four = (four - prelude.mean) * prelude.factor * norm_fours[quad] + norm_fours[p.terms / 4u + quad];
#end
    return levels_of(four, prelude.range);
}

fn levels_of(four: vec4<f32>, range: vec3<f32>) -> vec4<f32> {
#if QUANTIZES
    // Whole numbers, whose products with the codes are exact.
    return clamp(round(four * range.x), vec4(-range.y), vec4(255.0 - range.y));
#else
    return four;
#end
}

// As the CPU chooses it, from how far the numbers reach down and up, and whether any is not finite.
fn range_of(found: vec4<f32>) -> vec3<f32> {
    let span = found.x + found.y;
#if AT_ONCE
    let scale = max(span / 255.0, real(p.least_scale));
    let factor = 1.0 / scale;
    let zero = round(found.x / scale);
#else
    let factor = select(min(255.0 / span, real(0x7f7fffffu)), 1.0, span == 0.0);
    let scale = 1.0 / factor;
    let zero = round(select(255.0 - found.y * factor, found.x * factor, (found.y - found.x) * factor > 1.0));
#end
    // A number that is not finite shows in every result.
    return vec3(factor, clamp(zero, 0.0, 255.0), select(scale, nan(), found.z > 0.0));
}
