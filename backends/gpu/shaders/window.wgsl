// The geometry of a window that slides over images. Each pair is down, then across.

fn image_size() -> vec2<i32> { return vec2(i32(p.height), i32(p.width)); }
#if SQUARE
fn window_taps() -> vec2<i32> { return vec2(i32(SIDE)); }
#else
fn window_taps() -> vec2<i32> { return vec2(i32(p.taps_down), i32(p.taps_across)); }
#end
fn window_stride() -> vec2<i32> { return vec2(i32(p.stride_down), i32(p.stride_across)); }
fn window_dilation() -> vec2<i32> { return vec2(i32(p.dilation_down), i32(p.dilation_across)); }
fn window_padding() -> vec2<i32> { return vec2(i32(p.pad_down), i32(p.pad_across)); }

// Where a pixel of the result is in its image.
fn spot_of(pixel: u32) -> vec2<i32> {
    return vec2(i32(pixel / p.out_width % p.out_height), i32(pixel % p.out_width));
}

// The input under the first tap of that pixel's window.
fn corner_of(pixel: u32) -> vec2<i32> {
    return spot_of(pixel) * window_stride() - window_padding();
}

fn is_inside(spot: vec2<i32>) -> bool {
    return all(spot >= vec2(0)) && all(spot < image_size());
}

// Where the image starts that a pixel of the result comes from.
fn image_of(pixel: u32) -> u32 {
    return p.x_offset + pixel / (p.out_width * p.out_height) * p.height * p.width * p.channels;
}

// The first channel at a spot, from the start of its image.
fn offset_of(spot: vec2<i32>) -> u32 {
    return (u32(spot.x) * p.width + u32(spot.y)) * p.channels;
}
