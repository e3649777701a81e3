// Maximum and average pools, and the position of a maximum.

// How many taps lie before an edge.
fn taps_before(edge: vec2<i32>, corner: vec2<i32>) -> vec2<i32> {
    return min((max(edge - corner, vec2(0)) + window_dilation() - 1) / window_dilation(), window_taps());
}

fn element(i: u32) {
    let pixel = i / p.channels;
    let corner = corner_of(pixel);
    // Only the taps on the image are visited, so a huge window costs no more than the image.
    let first = taps_before(vec2(0), corner);
    let end = taps_before(image_size(), corner);
#if AVERAGE
    var found = 0.0;
#else
    var found = -infinity();
    var position = -1;
#end
    for (var across = first.y; across < end.y; across++) {
        for (var down = first.x; down < end.x; down++) {
            let value = x[image_of(pixel) + offset_of(corner + vec2(down, across) * window_dilation()) + i % p.channels];
#if AVERAGE
            found += value;
#else
#if POSITION
            if position < 0 || less_f(found, value) != 0 {
                found = value;
                position = across * window_taps().x + down;
            }
#else
            found = maximum_f(found, value);
#end
#end
        }
    }
#if AVERAGE
    let taps = vec2<f32>(select(max(end - first, vec2(1)), window_taps(), p.counts_padding != 0u));
    emit(i, found / (taps.x * taps.y));
#else
#if POSITION
    emit(i, max(position, 0));
#else
    emit(i, found);
#end
#end
}
