// Attention with a running softmax, so that no scores are stored. A workgroup has four rows of queries that share their
// keys: several tokens, or when decoding the heads of one group. An invocation scores one key of each block, and then
// sums `COLUMNS` columns of the values.

var<workgroup> weights: array<vec4<f32>, THREADS>;

fn exponentials(x: vec4<f32>) -> vec4<f32> {
    return vec4(exp_f(x.x), exp_f(x.y), exp_f(x.z), exp_f(x.w));
}

fn work(group: u32, t: u32) {
    let split = group % p.splits;
    let column = group / p.splits % p.chunks * COLUMNS * THREADS + t;
    let block = group / (p.splits * p.chunks);
    let first_row = block % p.blocks * 4u;
    let shared_head = block / p.blocks % p.shared_heads;
    let batch = block / (p.blocks * p.shared_heads);
    let rows = min(first_row + vec4(0u, 1u, 2u, 3u), vec4(p.queries * p.sharing - 1u));
    let tokens = rows / p.sharing;
    let heads = shared_head * p.sharing + rows % p.sharing;
    let queries = p.q_offset + batch * p.q_batch + heads * p.q_head + tokens * p.q_row;
    let keys = p.k_offset + batch * p.k_batch + shared_head * p.k_head;
    let values = p.v_offset + batch * p.v_batch + shared_head * p.v_head;
    let seen = select(vec4(p.keys), p.keys - p.queries + tokens + 1u, p.is_causal != 0u);
    let end = min(seen.w, (split + 1u) * p.split_keys);

    let lowest = vec4(-infinity());
    var top = lowest;
    var weight = vec4(0.0);
    var sums = array<vec4<f32>, COLUMNS>();
    for (var first = split * p.split_keys; first < end; first += THREADS) {
        let key = first + t;
        var scores = lowest;
        if key < end {
            var dots = vec4(0.0);
            for (var d = 0u; d < p.depth; d++) {
                let at = queries + d * p.q_column;
                dots += vec4(q[at.x], q[at.y], q[at.z], q[at.w]) * k[keys + d * p.k_row + key * p.k_column];
            }
            dots *= real(p.scale);
#if MASKED
            let at = p.m_offset + batch * p.m_batch + heads * p.m_head + tokens * p.m_row + key * p.m_column;
            let terms = vec4(mask[at.x], mask[at.y], mask[at.z], mask[at.w]);
            dots = select(dots + terms, terms, (terms != vec4(0.0)) & vec4(p.mask_replaces != 0u));
#end
            scores = select(lowest, dots, vec4(key) < seen);
        }
        let new_top = max(top, largest(t, scores));
        // While all is masked, the weights are zeros and not NaN.
        let base = select(new_top, vec4(0.0), new_top == lowest);
        let fade = exponentials(top - base);
        top = new_top;
        weights[t] = exponentials(scores - base);
        workgroupBarrier();
        weight *= fade;
        for (var c = 0u; c < COLUMNS; c++) {
            sums[c] *= fade;
        }
        for (var j = 0u; j < min(THREADS, end - first); j++) {
            weight += weights[j];
            for (var c = 0u; c < COLUMNS; c++) {
                let own = min(column + c * THREADS, p.value_depth - 1u);
                sums[c] += weights[j] * v[values + (first + j) * p.v_row + own * p.v_column];
            }
        }
    }

    let results = batch * p.out_batch + heads * p.out_head + tokens * p.out_row;
    for (var row = 0u; row < min(4u, p.queries * p.sharing - first_row); row++) {
        for (var c = 0u; c < COLUMNS && column + c * THREADS < p.value_depth; c++) {
#if SPLITS
            let start = (results[row] * p.splits + split) * (p.value_depth + 2u);
            partials[start + 2u + column + c * THREADS] = sums[c][row];
            if column + c == 0u {
                partials[start] = top[row];
                partials[start + 1u] = weight[row];
            }
#else
            let is_zero = p.zeroes_masked_rows != 0u && magnitude_bits(weight[row]) == 0u;
            emit(results[row] * p.value_depth + column + c * THREADS, select(sums[c][row] / weight[row], 0.0, is_zero));
#end
        }
    }
}
