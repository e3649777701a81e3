// Layer, RMS, group and instance norms. Their weights are the start of the chain.

fn work(line: u32, t: u32) {
    var mean = 0.0;
#if CENTRES
    // The variance is taken in a second pass, since a large mean would cancel it.
    for (var j = t; j < p.len; j += THREADS) {
        mean += member(line, j);
    }
    mean = total(t, vec4(mean)).x / f32(p.len);
#end
    var squares = 0.0;
    for (var j = t; j < p.len; j += THREADS) {
        squares += square_f(member(line, j) - mean);
    }
    let factor = rsqrt_f(total(t, vec4(squares)).x / f32(p.len) + real(p.epsilon));
    for (var j = t; j < p.len; j += THREADS) {
        emit(place(line, j), (member(line, j) - mean) * factor);
    }
}
