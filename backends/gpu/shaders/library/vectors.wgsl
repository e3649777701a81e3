// Arithmetic on four numbers at a time.

// `columns * factors + sum`, in one operation fewer.
fn multiply_add(columns: mat4x4<f32>, factors: vec4<f32>, sum: vec4<f32>) -> vec4<f32> {
    let part = fma(columns[1], factors.yyyy, fma(columns[0], factors.xxxx, sum));
    return fma(columns[3], factors.wwww, fma(columns[2], factors.zzzz, part));
}

// An index that varies would take the vector out of its registers.
fn lane_of(four: vec4<f32>, lane: u32) -> f32 {
    let pair = select(four.xy, four.zw, lane >= 2u);
    return select(pair.x, pair.y, lane % 2u == 1u);
}
