// Rotary position embedding. An element's partner is half the last axis away.

fn element(i: u32) {
    let at = walk(0u, i);
    let is_first = i / p.distance % 2u == 0u;
    let partner = x[select(at.x - p.partner, at.x + p.partner, is_first)];
    emit(i, x[at.x] * cosines[at.y] + select(partner, -partner, is_first) * sines[at.z]);
}
