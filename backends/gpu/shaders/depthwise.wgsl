// A convolution whose groups have too few outputs to fill a tile. Each invocation makes one result.

fn element(i: u32) {
    let pixel = i / p.rows;
    let row = i % p.rows;
    let channel = (p.first_row + row) / p.group_outputs * p.group_channels;
    let corner = corner_of(pixel);
    var sum = 0.0;
    var k = 0u;
    var four = vec4(0.0);
    for (var down = 0; down < window_taps().x; down++) {
        for (var across = 0; across < window_taps().y; across++) {
            let spot = corner + vec2(down, across) * window_dilation();
            let start = source_of(pixel, spot) + channel;
            for (var c = 0u; c < p.group_channels; c++) {
                if k % 4u == 0u {
                    four = four_weights(row, k / 4u);
                }
                if is_inside(spot) {
                    sum += x[start + c] * four.x;
                }
                four = four.yzww;
                k++;
            }
        }
    }
    emit(pixel * p.result_pitch + p.first_row + row, scaled(sum, row));
}
