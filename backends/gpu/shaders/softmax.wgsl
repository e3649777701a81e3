// Softmax, or its logarithm.

fn work(line: u32, t: u32) {
    var top = -infinity();
    for (var j = t; j < p.len; j += THREADS) {
        top = max(top, member(line, j));
    }
    top = largest(t, vec4(top)).x;
    var sum = 0.0;
    for (var j = t; j < p.len; j += THREADS) {
        sum += exp_f(member(line, j) - top);
    }
    sum = total(t, vec4(sum)).x;
    for (var j = t; j < p.len; j += THREADS) {
#if LOGARITHM
        emit(place(line, j), member(line, j) - top - log_f(sum));
#else
        // Dividing would drop a subnormal result.
        let below = member(line, j) - top;
        emit(place(line, j), select(exp_f(below) / sum, exp_f(below - log_f(sum)), below < -60.0));
#end
    }
}
