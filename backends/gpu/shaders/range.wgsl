// Chooses how a layer quantises some of its input, as the CPU does: a factor, a zero point and a scale.

fn range_of(t: u32, start: u32, len: u32) -> vec4<f32> {
    var found = vec4(0.0);
    for (var j = t; j < len; j += THREADS) {
        let value = x[start + j];
        found = max(found, select(vec4(0.0, 0.0, 1.0, 0.0), vec4(-value, value, 0.0, 0.0), is_finite(value)));
    }
    found = largest(t, found);
    let span = found.x + found.y;
#if AT_ONCE
    let scale = max(span / 255.0, real(p.least_scale));
    let factor = 1.0 / scale;
    let zero = round(found.x / scale);
#else
    let factor = select(min(255.0 / span, real(0x7f7fffffu)), 1.0, span == 0.0);
    let scale = 1.0 / factor;
    let zero = round(select(255.0 - found.y * factor, found.x * factor, (found.y - found.x) * factor > 1.0));
#end
    // A number that is not finite shows in every result.
    return vec4(factor, clamp(zero, 0.0, 255.0), select(scale, nan(), found.z > 0.0), 0.0);
}
