// Bilinear resizing.

fn blend(a: f32, b: f32, weight: f32) -> f32 {
    return a * (1.0 - weight) + b * weight;
}

fn element(i: u32) {
    let pixel = i / p.channels;
    let last = vec2(p.height, p.width) - 1u;
    let spot = vec2<f32>(vec2(pixel / p.out_width % p.out_height, pixel % p.out_width));
    let centre = real(p.centre);
    let exact = max((spot + centre) * vec2(real(p.factor_down), real(p.factor_across)) - centre, vec2(0.0));
    let near = min(vec2<u32>(exact), last);
    let far = min(near + 1u, last);
    let weights = min(exact - vec2<f32>(near), vec2(1.0));
    let rows = pixel / (p.out_width * p.out_height) * p.height + vec4(near.xx, far.xx);
    let at = p.x_offset + (rows * p.width + vec4(near.y, far.y, near.y, far.y)) * p.channels + i % p.channels;
    emit(i, blend(blend(x[at.x], x[at.y], weights.y), blend(x[at.z], x[at.w], weights.y), weights.x));
}
