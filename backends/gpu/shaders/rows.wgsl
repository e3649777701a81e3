// Takes rows of a packed table. A dispatch has `p.rows` of them, and leaves the indices of others to other dispatches.

fn element(i: u32) {
    let line = i / p.depth;
    let column = i % p.depth;
    let index = min(position_of(first_index(walk(0u, line / p.lines).x), p.size, false), p.size - 1u);
    let row = index * p.lines + line % p.lines - p.first_row;
    if row < p.rows {
        emit(i, lane_of(weights_at(row / 4u, column), row % 4u));
    }
}
