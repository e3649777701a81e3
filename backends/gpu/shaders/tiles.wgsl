// A product in tiles. Each invocation keeps 4 by 4 sums, and the workgroup shares `QUADS` fours of the depth at a time.

const ROWS = 4u * DOWN;
const COLUMNS = 4u * ACROSS;

var<workgroup> left_tile: array<vec4<f32>, ROWS * QUADS>;
var<workgroup> right_tile: array<vec4<f32>, COLUMNS * QUADS>;

fn work(group: u32, t: u32) {
    let base = walk(0u, group / (p.tiles_down * p.tiles_across));
    let top = group / p.tiles_across % p.tiles_down * ROWS;
    let side = group % p.tiles_across * COLUMNS;
    let own = vec2(t / ACROSS, t % ACROSS);
    let quads = (p.depth + 3u) / 4u;
    var sums = mat4x4<f32>();
    for (var first = 0u; first < quads; first += QUADS) {
        for (var i = t; i < ROWS * QUADS; i += THREADS) {
            let row = i / QUADS;
            var four = vec4(0.0);
            if top + row < p.rows && first + i % QUADS < quads {
                four = left(base.x, top + row, first + i % QUADS, stored_range(top + row));
            }
            left_tile[i % QUADS * ROWS + row] = four;
        }
        for (var i = t; i < COLUMNS * QUADS; i += THREADS) {
            let column = i / QUADS;
            var four = vec4(0.0);
            if side + column < p.columns && first + i % QUADS < quads {
                four = right(base.y, side + column, first + i % QUADS);
            }
            // Neighbouring invocations then read neighbouring entries.
            right_tile[i % QUADS * COLUMNS + column % 4u * ACROSS + column / 4u] = four;
        }
        workgroupBarrier();
        for (var quad = 0u; quad < QUADS; quad++) {
            let a = quad * ROWS + 4u * own.x;
            let b = quad * COLUMNS + own.y;
            let columns = mat4x4(right_tile[b], right_tile[b + ACROSS], right_tile[b + 2u * ACROSS], right_tile[b + 3u * ACROSS]);
            sums[0] += left_tile[a] * columns;
            sums[1] += left_tile[a + 1u] * columns;
            sums[2] += left_tile[a + 2u] * columns;
            sums[3] += left_tile[a + 3u] * columns;
        }
        workgroupBarrier();
    }
    for (var row = top + 4u * own.x; row < min(top + 4u * own.x + 4u, p.rows); row++) {
        finish(base, row, side + 4u * own.y, sums[0], stored_range(row));
        // An index that varies would take the sums out of their registers.
        sums = mat4x4(sums[1], sums[2], sums[3], sums[3]);
    }
}
