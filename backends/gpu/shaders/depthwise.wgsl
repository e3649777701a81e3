// A convolution whose groups have too few outputs to fill a tile. Each invocation makes a quartet of one pixel.

fn element(i: u32) {
    let pixel = i / p.quartets;
    let quartet = i % p.quartets;
    let terms = mat2x4(number_of(quartet, 0u), number_of(quartet, 1u));
    let outputs = p.first_row + min(4u * quartet + vec4(0u, 1u, 2u, 3u), vec4(p.rows - 1u));
    let image = image_of(pixel);
    let corner = corner_of(pixel);
    var sum = vec4(0.0);
    var k = 0u;
    for (var down = 0; down < window_taps().x; down++) {
        for (var across = 0; across < window_taps().y; across++) {
            let spot = corner + vec2(down, across) * window_dilation();
            let is_hit = is_inside(spot);
            // No load waits for a branch.
            let start = select(0u, image + offset_of(spot), is_hit);
#if CHANNELWISE
            sum = select(sum, fma(x_fours[(start + outputs.x) / 4u], weights_at(quartet, k), sum), is_hit);
            k++;
#else
            for (var c = 0u; c < p.run; c++) {
                let at = start + outputs / p.group_outputs * p.run + c;
                sum = select(sum, fma(vec4(x_at(at.x), x_at(at.y), x_at(at.z), x_at(at.w)), weights_at(quartet, k), sum), is_hit);
                k++;
            }
#end
        }
    }
    sum = sum * terms[0] + terms[1];
    // It loops, so that the chain is compiled once.
    for (var output = outputs.x; output <= outputs.w; output++) {
        emit(pixel * p.result_pitch + output, sum.x);
        sum = sum.yzww;
    }
}
