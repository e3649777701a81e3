// For a kernel with one invocation for each element.

fn work(group: u32, t: u32) {
    let i = group * THREADS + t;
    if i < p.count {
        element(i);
    }
}
