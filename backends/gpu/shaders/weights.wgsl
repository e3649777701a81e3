// Packed weights: a row of codes for each output, read four at a time. `numbers` has each row's scale and bias, then a
// record for each group of a row, then any palettes.

fn four_codes(row: u32, quad: u32) -> vec4<f32> {
    let at = row * p.code_pitch + quad;
#if FLOATS
    return vec4<f32>(codes[at]);
#end
#if PACKED_F16
    return vec4(unpack2x16float(codes[at].x), unpack2x16float(codes[at].y));
#end
#if BF16
    return bitcast<vec4<f32>>((codes[at].xxyy << vec4(16u, 0u, 16u, 0u)) & vec4(0xffff0000u));
#end
#if BYTES
    return vec4<f32>((vec4(codes[at]) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u));
#end
#if NIBBLES
    return vec4<f32>((vec4(codes[at / 2u] >> (at % 2u * 16u)) >> vec4(0u, 4u, 8u, 12u)) & vec4(15u));
#end
}

// What codes mean in the group that a column is in.
fn decoded(four: vec4<f32>, row: u32, column: u32) -> vec4<f32> {
#if SCALES
    return (four - real(p.centre)) * numbers[p.records + row * p.groups + column / p.group];
#else
#if RECORDS
    let at = p.records + 4u * (row * p.groups + column / p.group);
#if PALETTES
    let entries = p.palettes + u32(numbers[at + 3u]) * p.palette_len + vec4<u32>(four);
    let found = vec4(numbers[entries.x], numbers[entries.y], numbers[entries.z], numbers[entries.w]);
#else
    let found = four;
#end
    return (found - numbers[at + 1u]) * numbers[at] + numbers[at + 2u];
#else
    return four - real(p.centre);
#end
#end
}

// Columns `4 quad` and on. Past the last there is some finite number.
fn four_weights(row: u32, quad: u32) -> vec4<f32> {
    var four = four_codes(row, quad);
#if ODD_GROUPS
    for (var lane = 0u; lane < 4u; lane++) {
        four[lane] = decoded(vec4(four[lane]), row, min(4u * quad + lane, p.depth - 1u)).x;
    }
    return four;
#else
    return decoded(four, row, 4u * quad);
#end
}

fn scaled(sum: f32, row: u32) -> f32 {
    return sum * numbers[2u * row] + numbers[2u * row + 1u];
}
