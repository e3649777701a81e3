// Finds the range of each row, each image or the whole input, before a product that quantises it.

fn work(token: u32, t: u32) {
    let found = range_of(t, p.x_offset + token * p.len, p.len);
    if t == 0u {
        ranges[token] = found;
    }
}
