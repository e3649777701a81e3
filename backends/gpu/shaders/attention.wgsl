// Attention with a running softmax, so that no scores are stored. A workgroup has `p.down` quartets of rows of queries
// that share their keys: several tokens, or when decoding the heads of one group. In each block of keys an invocation
// scores four keys for its quartet, and then sums four columns of the values over its slice of the block.

var<workgroup> weights: array<vec4<f32>, 4u * THREADS>;
var<workgroup> shares: array<vec4<f32>, THREADS>;

fn exponentials(x: vec4<f32>) -> vec4<f32> {
    return vec4(exp_f(x.x), exp_f(x.y), exp_f(x.z), exp_f(x.w));
}

// The largest among the invocations that have the same quartet. It may or may not keep a NaN.
fn largest_of_quartet(t: u32, own: vec4<f32>) -> vec4<f32> {
    shares[t] = own;
    workgroupBarrier();
    if t < 8u * p.down {
        var share = own;
        for (var other = t + 8u * p.down; other < THREADS; other += 8u * p.down) {
            share = max(share, shares[other]);
        }
        shares[t] = share;
    }
    workgroupBarrier();
    var found = own;
    for (var other = 0u; other < 8u; other++) {
        found = max(found, shares[other * p.down + (t & (p.down - 1u))]);
    }
    return found;
}

fn query_fours(at: vec4<u32>) -> mat4x4<f32> {
    return transpose(mat4x4(q_fours[at.x], q_fours[at.y], q_fours[at.z], q_fours[at.w]));
}

// For each of four keys, its products with four queries.
fn dots_of(queries: vec4<u32>, keys: vec4<u32>) -> mat4x4<f32> {
    var dots$ = vec4(0.0);
    if p.are_keys_aligned != 0u {
        for (var d = 0u; d < p.depth / 4u; d += 2u) {
            let near = query_fours(queries / 4u + d);
            let far = query_fours(queries / 4u + d + 1u);
            let key$ = mat2x4(k_fours[keys[$] / 4u + d], k_fours[keys[$] / 4u + d + 1u]);
            dots$ = multiply_add(far, key$[1], multiply_add(near, key$[0], dots$));
        }
    } else {
        for (var d = 0u; d < p.depth; d++) {
            let at = queries + d * p.q_column;
            let query = vec4(q_at(at.x), q_at(at.y), q_at(at.z), q_at(at.w));
            dots$ = fma(query, vec4(k_at(keys[$] + d * p.k_row)), dots$);
        }
    }
    return mat4x4(dots0, dots1, dots2, dots3);
}

fn masked(dots: vec4<f32>, rows: vec4<u32>, key: u32) -> vec4<f32> {
#if MASKED
    let at = rows + key * p.m_column;
    let terms = vec4(mask[at.x], mask[at.y], mask[at.z], mask[at.w]);
    return select(dots + terms, terms, (terms != vec4(0.0)) & vec4(p.mask_replaces != 0u));
#else
    return dots;
#end
}

// For each of four keys, four columns of its value.
fn values_of(keys: vec4<u32>, column: u32) -> mat4x4<f32> {
    if p.are_values_aligned != 0u {
        let at = (keys + min(column, p.value_depth - 4u)) / 4u;
        return mat4x4(v_fours[at.x], v_fours[at.y], v_fours[at.z], v_fours[at.w]);
    }
    let at$ = keys[$] + min(column + vec4(0u, 1u, 2u, 3u), vec4(p.value_depth - 1u)) * p.v_column;
    let value$ = vec4(v_at(at$.x), v_at(at$.y), v_at(at$.z), v_at(at$.w));
    return mat4x4(value0, value1, value2, value3);
}

// How many keys some tokens see.
fn seen_by(tokens: vec4<u32>) -> vec4<u32> {
    return select(vec4(p.keys), p.keys - p.queries + tokens + 1u, p.is_causal != 0u);
}

fn work(group: u32, t: u32) {
    let split = group % p.splits;
    let first_column = group / p.splits % p.chunks * 4u * p.across;
    let block = group / (p.splits * p.chunks);
    let first_row = block % p.blocks * 4u * p.down;
    let last_row = min(first_row + 4u * p.down, p.queries * p.sharing) - 1u;
    let shared_head = block / p.blocks % p.shared_heads;
    let batch = block / (p.blocks * p.shared_heads);
    let quartet = t & (p.down - 1u);
    let lane = over(t, p.down);
    let lanes = over(THREADS, p.down);
    let rows = min(first_row + 4u * quartet + vec4(0u, 1u, 2u, 3u), vec4(last_row));
    let tokens = rows / p.sharing;
    let heads = shared_head * p.sharing + rows % p.sharing;
    let queries = p.q_offset + batch * p.q_batch + heads * p.q_head + tokens * p.q_row;
    let keys = p.k_offset + batch * p.k_batch + shared_head * p.k_head;
    let values = p.v_offset + batch * p.v_batch + shared_head * p.v_head;
    let masks = p.m_offset + batch * p.m_batch + heads * p.m_head + tokens * p.m_row;
    let end = min(seen_by(vec4(last_row / p.sharing)).x, (split + 1u) * p.split_keys);
    let seen = min(seen_by(tokens), vec4(end));

    let lowest = vec4(-infinity());
    var top = lowest;
    var weight = vec4(0.0);
    var sum$ = vec4(0.0);
    for (var first = split * p.split_keys; first < end; first += 4u * lanes) {
        let own = first + lane + vec4(0u, 1u, 2u, 3u) * lanes;
        let held = min(own, vec4(end - 1u));
        let dots = dots_of(queries, keys + held * p.k_column);
        let scores$ = select(lowest, masked(dots[$] * real(p.scale), masks, held[$]), vec4(own[$]) < seen);
        let new_top = max(top, largest_of_quartet(t, max(max(scores0, scores1), max(scores2, scores3))));
        // While all is masked, the weights are zeros and not NaN.
        let base = select(new_top, vec4(0.0), new_top == lowest);
        let fade = exponentials(top - base);
        top = new_top;
        weights[$u * THREADS + t] = exponentials(scores$ - base);
        workgroupBarrier();
        weight *= fade;
        sum$ *= fade[$];
        for (var j = 4u * over(lane, p.across); j < min(4u * lanes, end - first); j += 4u * over(lanes, p.across)) {
            let four = first + j + vec4(0u, 1u, 2u, 3u);
            let found = values_of(values + min(four, vec4(end - 1u)) * p.v_row, first_column + 4u * (lane & (p.across - 1u)));
            let value$ = select(vec4(0.0), found[$], four[$] < end);
            let share$ = weights[(j + $u) * p.down + quartet];
            weight += (share0 + share1) + (share2 + share3);
            sum$ = multiply_add(mat4x4(value0, value1, value2, value3), vec4(share0[$], share1[$], share2[$], share3[$]), sum$);
        }
    }

    // The slices are added in workgroup memory. The first two invocations of a slice and a quartet have the same weights,
    // so the second leaves the largest scores in their place.
    workgroupBarrier();
    weights[$u * THREADS + t] = sum$;
    shares[t] = select(weight, top, lane == 1u);
    workgroupBarrier();
    let column = t & (4u * p.across - 1u);
    for (var line = over(t, 4u * p.across); first_row + line <= last_row; line += over(THREADS, 4u * p.across)) {
        var total = vec2(0.0);
        for (var at = line / 4u; at < THREADS; at += p.across * p.down) {
            total += vec2(weights[line % 4u * THREADS + at + column / 4u * p.down][column % 4u], shares[at][line % 4u]);
        }
        let row = first_row + line;
        let result = batch * p.out_batch + (shared_head * p.sharing + row % p.sharing) * p.out_head + row / p.sharing * p.out_row;
        if first_column + column < p.value_depth {
#if SPLITS
            let start = (result * p.splits + split) * (p.value_depth + 2u);
            partials[start + 2u + first_column + column] = total.x;
            if first_column + column == 0u {
                partials[start] = shares[line / 4u + p.down][line % 4u];
                partials[start + 1u] = total.y;
            }
#else
            let is_zero = p.zeroes_masked_rows != 0u && magnitude_bits(total.y) == 0u;
            emit(result * p.value_depth + first_column + column, select(total.x / total.y, 0.0, is_zero));
#end
        }
    }
}
