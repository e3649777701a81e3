// Stores each row, each image or the whole input after its prelude, for a product whose tiles would repeat that.

fn work(token: u32, t: u32) {
    let prelude = prelude_of(t, p.x_offset + token * p.len, p.len);
    for (var j = t; j < p.len; j += THREADS) {
        prepared[token * p.len + j] = prepared_one(prelude, j);
    }
#if QUANTIZES
    if t == 0u {
        scales[token] = prelude.range.z;
    }
#end
}
