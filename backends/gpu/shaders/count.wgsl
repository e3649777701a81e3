// Counts in i64.

fn element(i: u32) {
    emit(i, add_l(vec2(p.start_low, p.start_high), multiply_l(vec2(p.step_low, p.step_high), vec2(i, 0u))));
}
