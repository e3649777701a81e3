// How a product reads its right operand. A quartet is four neighbouring columns.

#if PACKED
fn right_of(base: u32, quartet: u32) -> u32 {
    return base + quartet;
}

fn right_one(quartet: u32, k: u32) -> vec4<f32> {
    return weights_at(quartet, k);
}

// Four steps of one group, from `k + later` on. Both are multiples of 4, and `later` is a constant below `STEP`, so that
// the compiler sees which steps share a word.
fn right_four(quartet: u32, k: u32, later: u32) -> mat4x4<f32> {
    let record = record_of(quartet, k);
    let word = k / PER_WORD;
    let place = select(0u, k % PER_WORD, PER_WORD > STEP) + later;
    return mat4x4(
        decoded(code_in(word_of(quartet, word + later / PER_WORD), place % PER_WORD), record),
        decoded(code_in(word_of(quartet, word + (later + 1u) / PER_WORD), (place + 1u) % PER_WORD), record),
        decoded(code_in(word_of(quartet, word + (later + 2u) / PER_WORD), (place + 2u) % PER_WORD), record),
        decoded(code_in(word_of(quartet, word + (later + 3u) / PER_WORD), (place + 3u) % PER_WORD), record),
    );
}
#else
fn right_of(base: u32, quartet: u32) -> vec4<u32> {
    return base + min(4u * quartet + vec4(0u, 1u, 2u, 3u), vec4(p.columns - 1u)) * p.right_column;
}

fn right_one(starts: vec4<u32>, k: u32) -> vec4<f32> {
    let at = starts + k * p.right_step;
    return vec4(y[at.x], y[at.y], y[at.z], y[at.w]);
}

fn right_four(starts: vec4<u32>, k: u32, later: u32) -> mat4x4<f32> {
    let at = k + later;
    return mat4x4(right_one(starts, at), right_one(starts, at + 1u), right_one(starts, at + 2u), right_one(starts, at + 3u));
}
#end
