// What the two kernels for products share: how they read their operands and finish their sums. Both operands are read
// four steps of the depth at a time. `base` has a matrix's start in the left one, the right one and the result.

#if IMAGES
// Where a pixel's window has step `k` of the depth, and whether that is on the image.
fn tap_of(pixel: u32, k: u32) -> vec2<u32> {
    let number = k / p.group_channels;
    let tap = vec2(i32(number / p.taps_across), i32(number % p.taps_across)) * window_dilation();
#if TRANSPOSED
    let spread = spot_of(pixel) + window_padding() - tap;
    let spot = max(spread, vec2(0)) / window_stride();
    let is_hit = all(spot * window_stride() == spread) && is_inside(spot);
#else
    let spot = corner_of(pixel) + tap;
    let is_hit = is_inside(spot);
#end
    return vec2(source_of(pixel, spot) + k % p.group_channels, u32(is_hit));
}
#end

fn raw_left(base: u32, row: u32, quad: u32) -> vec4<f32> {
    var four = vec4(0.0);
#if WHOLE_QUADS
    let tap = tap_of(row, 4u * quad);
    if tap.y != 0u {
        let at = base + tap.x;
        four = vec4(x[at], x[at + 1u], x[at + 2u], x[at + 3u]);
    }
#else
#if IMAGES
    for (var lane = 0u; lane < 4u; lane++) {
        let tap = tap_of(row, 4u * quad + lane);
        if tap.y != 0u && 4u * quad + lane < p.depth {
            four[lane] = x[base + tap.x];
        }
    }
#else
    let steps = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let at = base + row * p.left_row + min(steps, vec4(p.depth - 1u)) * p.left_step;
    four = select(four, vec4(x[at.x], x[at.y], x[at.z], x[at.w]), steps < vec4(p.depth));
#end
#end
    return four;
}

fn stored_range(row: u32) -> vec4<f32> {
#if STORED_RANGES
    return ranges[row / p.token_rows];
#else
    return vec4(0.0);
#end
}

fn left(base: u32, row: u32, quad: u32, range: vec4<f32>) -> vec4<f32> {
#if QUANTIZES
    // Whole numbers, whose products with the codes are exact.
    return clamp(round(raw_left(base, row, quad) * range.x), vec4(-range.y), vec4(255.0 - range.y));
#else
    return raw_left(base, row, quad);
#end
}

fn right(base: u32, column: u32, quad: u32) -> vec4<f32> {
#if PACKED
    return four_weights(base + column, quad);
#else
    let steps = 4u * quad + vec4(0u, 1u, 2u, 3u);
    let at = base + column * p.right_column + min(steps, vec4(p.depth - 1u)) * p.right_step;
    return select(vec4(0.0), vec4(y[at.x], y[at.y], y[at.z], y[at.w]), steps < vec4(p.depth));
#end
}

fn finished(sum: f32, row: u32, range: vec4<f32>) -> f32 {
#if QUANTIZES
    return scaled(sum * range.z, row);
#else
#if PACKED
    return scaled(sum, row);
#else
    return sum;
#end
#end
}

// Emits the sums of four neighbouring columns. It loops, so that the chain is compiled once.
fn finish(base: vec3<u32>, row: u32, first: u32, sums: vec4<f32>, range: vec4<f32>) {
    let start = base.z + row * p.result_pitch;
    var rest = sums;
#if GATED
    // The weights of each gate lie just before those of the value that it multiplies.
    for (var column = first; column < min(first + 4u, p.columns); column += 2u) {
        let opened = gate(finished(rest.x, base.y + column, range));
        emit(start + column / 2u, opened * finished(rest.y, base.y + column + 1u, range));
        rest = rest.zwzw;
    }
#else
    for (var column = first; column < min(first + 4u, p.columns); column++) {
        emit(start + column, finished(rest.x, base.y + column, range));
        rest = rest.yzww;
    }
#end
}
