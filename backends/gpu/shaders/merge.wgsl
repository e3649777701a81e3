// Merges attention over several stretches of the keys. For a row, each has its largest score, its weight and its sums.

fn element(i: u32) {
    let len = p.value_depth + 2u;
    let start = i / p.value_depth * p.splits * len;
    var top = -infinity();
    for (var split = 0u; split < p.splits; split++) {
        top = max(top, partials[start + split * len]);
    }
    let base = select(top, 0.0, top == -infinity());
    var found = vec2(0.0);
    for (var at = start; at < start + p.splits * len; at += len) {
        found += exp_f(partials[at] - base) * vec2(partials[at + 1u], partials[at + 2u + i % p.value_depth]);
    }
    emit(i, select(found.y / found.x, 0.0, p.zeroes_masked_rows != 0u && magnitude_bits(found.x) == 0u));
}
