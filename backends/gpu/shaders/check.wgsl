// Looks for the first index that is out of range. A shader cannot fail, so it leaves a note, which is read with the
// results. There is one workgroup.

var<workgroup> first_bad: atomic<u32>;

fn work(group: u32, t: u32) {
    if t == 0u {
        atomicStore(&first_bad, p.count);
    }
    workgroupBarrier();
    for (var i = t; i < p.count; i += THREADS) {
        if position_of(first_index(walk(0u, i).x), p.size, WRAPS) >= p.size {
            atomicMin(&first_bad, i);
            break;
        }
    }
    workgroupBarrier();
    let found = atomicLoad(&first_bad);
    if t == 0u && found < p.count && faults[0] == 0u {
        let index = first_index(walk(0u, found).x);
        faults[0] = p.check + 1u;
        faults[1] = p.size;
        faults[2] = index.x;
        faults[3] = index.y;
    }
}
