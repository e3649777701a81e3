// A product for few rows, whose time is that of reading its weights. A workgroup makes eight results of one row, and its
// invocations share the depth.

fn four_columns(base: u32, first: u32, quad: u32) -> mat4x4<f32> {
    let at = min(first + vec4(0u, 1u, 2u, 3u), vec4(p.columns - 1u));
    return mat4x4(right(base, at.x, quad), right(base, at.y, quad), right(base, at.z, quad), right(base, at.w, quad));
}

fn work(group: u32, t: u32) {
    let base = walk(0u, group / (p.rows * p.tiles_across));
    let row = group / p.tiles_across % p.rows;
    let first = group % p.tiles_across * 8u;
#if OWN_RANGE
    // Reading the row twice costs less than a dispatch.
    let range = range_of(t, base.x + row * p.left_row, p.depth);
#else
    let range = stored_range(row);
#end
    var low = vec4(0.0);
    var high = vec4(0.0);
    for (var quad = t; 4u * quad < p.depth; quad += THREADS) {
        let four = left(base.x, row, quad, range);
        low += four * four_columns(base.y, first, quad);
        high += four * four_columns(base.y, first + 4u, quad);
    }
    low = total(t, low);
    high = total(t, high);
    if t < 2u {
        finish(base, row, first + 4u * t, select(low, high, t == 1u), range);
    }
}
