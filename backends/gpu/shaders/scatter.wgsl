// Writes by an array of indices. One invocation has each line along the indexed axis, so that repeated indices take
// effect in order, as on the CPU.

fn element(i: u32) {
    if faults[0] != 0u {
        return;
    }
    let at = walk(0u, i);
    for (var j = 0u; j < p.len; j++) {
        let spot = at.x + position_of(first_index(at.y + j * p.index_stride), p.size, WRAPS) * p.out_stride;
        out[spot] = combine(out[spot], x[at.z + j * p.x_stride]);
    }
}
