// A product, in which each invocation sums `ROWS` rows by four columns in its registers. A workgroup's invocations are
// `p.across` by `p.down`, and the rest of them are slices that share the depth. The host chooses those for each size, so
// that a small result still fills the device. The operands come through the cache, with no barrier until the end.

var<workgroup> sums: array<vec4<f32>, HELD * THREADS>;

fn work(group: u32, t: u32) {
    // The starts of this matrix in the left operand, the right one and the result.
    let base = walk(0u, group / (p.tiles_down * p.tiles_across));
    let top = group / p.tiles_across % p.tiles_down * ROWS * p.down;
    let side = group % p.tiles_across * p.across;
    let lanes = p.across * p.down;
    let slice = over(t, lanes);
    let right = right_of(base.y, min(side + (t & (p.across - 1u)), (p.columns - 1u) / 4u));
    let row$ = min(top + $u * p.down + over(t & (lanes - 1u), p.across), p.rows - 1u);
    let column = 4u * side + (t & (4u * p.across - 1u));
#if PACKED
    // They are needed last, and so have arrived by then.
    let quartet = base.y + min(column, p.columns - 1u) / 4u;
    let terms = mat2x4(number_of(quartet, 0u), number_of(quartet, 1u));
#else
    let terms = mat2x4(vec4(1.0), vec4(-0.0));
#end
#if OWN_PRELUDE
    let prelude = prelude_of(t, base.x + top * p.left_row, p.run);
#end

    var sum$ = vec4(0.0);
#if IMAGES
    let image$ = base.x + image_of(row$);
#if TRANSPOSED
    let corner$ = spot_of(row$) + window_padding();
#else
    let corner$ = corner_of(row$);
#end
    var first = 0u;
    for (var down = 0; down < window_taps().x; down++) {
    for (var across = 0; across < window_taps().y; across++) {
        let tap$ = tap_of(corner$, vec2(down, across) * window_dilation());
        let is_hit$ = tap$.y != 0u;
        let start$ = select(0u, image$ + tap$.x, is_hit$);
#else
        const first = 0u;
        const is_hit$ = true;
        let start$ = base.x + row$ * p.left_row;
#end
        for (var k = slice * STEP; k < p.run; k += over(THREADS, lanes) * STEP) {
#if FOURS
            let near = right_four(right, first + k, 0u);
#if OWN_PRELUDE
            let left0 = prepared_four(prelude, k / 4u);
            let next0 = prepared_four(prelude, k / 4u + STEP / 8u);
#else
            let left$ = select(vec4(0.0), x_fours[start$ / 4u + k / 4u], is_hit$);
            let next$ = select(vec4(0.0), x_fours[start$ / 4u + k / 4u + STEP / 8u], is_hit$);
#end
#if EIGHTS
            let far = right_four(right, first + k, 4u);
            sum$ = multiply_add(far, next$, multiply_add(near, left$, sum$));
#else
            sum$ = multiply_add(near, left$, sum$);
#end
#else
            let weights = right_one(right, first + k);
#if OWN_PRELUDE
            let left0 = prepared_one(prelude, k);
#else
            let left$ = select(0.0, x_at(start$ + k * p.left_step), is_hit$);
#end
            sum$ = fma(weights, vec4(left$), sum$);
#end
        }
#if IMAGES
        first += p.run;
    }
    }
#end

    // The results go through workgroup memory, `HELD` rows at a time, so that neighbours emit neighbouring ones.
    for (var turn = 0u; turn < ROWS / HELD; turn++) {
        if turn == $u / HELD { sums[$u % HELD * THREADS + t] = sum$; }
        workgroupBarrier();
        let span = add_slices(t, lanes);
        for (var line = over(t, 4u * p.across); line < HELD * p.down; line += over(THREADS, 4u * p.across)) {
            let row = top + turn * HELD * p.down + line;
            if row < p.rows && column < p.columns {
                let at = over(line, p.down) * THREADS + (line & (p.down - 1u)) * p.across + column / 4u - side;
                let start = base.z + row * p.result_pitch;
#if OWN_PRELUDE
                let factor = prelude.range.z;
#else
                let factor = scale_of(row);
#end
                let own = finished(at, span, column % 4u, factor, terms);
#if GATED
                // The weights of each gate lie just before those of the value that it multiplies.
                if column % 2u == 0u {
                    emit(start + column / 2u, gate(own) * finished(at, span, column % 4u + 1u, factor, terms));
                }
#else
                emit(start + column, own);
#end
            }
        }
        workgroupBarrier();
    }
}

// Adds the slices by eights until at most eight are left, and returns how many invocations those have.
fn add_slices(t: u32, lanes: u32) -> u32 {
    var span = THREADS;
    while span > 8u * lanes {
        span /= 8u;
        for (var i = t; i < HELD * span; i += THREADS) {
            let at = over(i, span) * THREADS + (i & (span - 1u));
            var sum = sums[at];
            for (var other = 1u; other < 8u; other++) {
                sum += sums[at + other * span];
            }
            sums[at] = sum;
        }
        workgroupBarrier();
    }
    return span;
}

fn finished(first: u32, span: u32, lane: u32, factor: f32, terms: mat2x4<f32>) -> f32 {
    var sum = sums[first][lane];
    for (var other = p.across * p.down; other < span; other += p.across * p.down) {
        sum += sums[first + other][lane];
    }
    return sum * factor * lane_of(terms[0], lane) + lane_of(terms[1], lane);
}

fn scale_of(row: u32) -> f32 {
#if STORED_SCALES
    return scales[row / p.token_rows];
#else
    return 1.0;
#end
}

#if IMAGES
// Where a tap is in its image, and whether it is on it.
fn tap_of(corner: vec2<i32>, tap: vec2<i32>) -> vec2<u32> {
#if TRANSPOSED
    let spot = max(corner - tap, vec2(0)) / window_stride();
    let is_hit = all(spot * window_stride() == corner - tap) && is_inside(spot);
#else
    let spot = corner + tap;
    let is_hit = is_inside(spot);
#end
    return vec2(offset_of(spot), u32(is_hit));
}
#end
