// Packed weights. A quartet is four neighbouring outputs, which lie in the four lanes of each entry. `codes` has the first
// word of every quartet, then the second, and so on. `numbers` has the scales and the biases in the same way, then the
// fields of each group's records, then any palettes.

fn word_of(quartet: u32, word: u32) -> vec4<u32> {
    return codes[word * p.quartets + quartet];
}

fn number_of(quartet: u32, field: u32) -> vec4<f32> {
    return numbers[field * p.quartets + quartet];
}

fn code_in(word: vec4<u32>, place: u32) -> vec4<f32> {
#if F32
    return bitcast<vec4<f32>>(word);
#end
#if F16
    let low = word >> vec4(16u * place);
    return vec4(unpack2x16float(low.x).x, unpack2x16float(low.y).x, unpack2x16float(low.z).x, unpack2x16float(low.w).x);
#end
#if BF16
    return bitcast<vec4<f32>>((word >> vec4(16u * place)) << vec4(16u));
#end
#if BYTES
    return vec4<f32>(vec4<i32>((word >> vec4(8u * place)) & vec4(255u)));
#end
#if NIBBLES
    return vec4<f32>(vec4<i32>((word >> vec4(4u * place)) & vec4(15u)));
#end
}

// The scale, the offset, the term and the palette of the group that step `k` of the depth is in.
fn record_of(quartet: u32, k: u32) -> mat4x4<f32> {
    var record = mat4x4<f32>();
#if SCALES
    record[0] = number_of(quartet, 2u + k / p.group);
#end
#if RECORDS
    let first = 2u + k / p.group * 4u;
    record = mat4x4(
        number_of(quartet, first),
        number_of(quartet, first + 1u),
        number_of(quartet, first + 2u),
        number_of(quartet, first + 3u),
    );
#end
    return record;
}

fn decoded(code: vec4<f32>, record: mat4x4<f32>) -> vec4<f32> {
#if RECORDS
    var found = code;
#if PALETTES
    let entries = p.palettes + vec4<u32>(record[3]) * p.palette_len + vec4<u32>(code);
    found = vec4(entry_at(entries.x), entry_at(entries.y), entry_at(entries.z), entry_at(entries.w));
#end
    return (found - record[1]) * record[0] + record[2];
#else
#if CENTRED
    let centred = code - real(p.centre);
#else
    let centred = code;
#end
#if SCALES
    return centred * record[0];
#else
    return centred;
#end
#end
}

fn entry_at(at: u32) -> f32 {
    return numbers[at / 4u][at % 4u];
}

fn weights_at(quartet: u32, k: u32) -> vec4<f32> {
    return decoded(code_in(word_of(quartet, k / PER_WORD), k % PER_WORD), record_of(quartet, k));
}
