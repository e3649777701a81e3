//! Pooling and resizing.

use pteron_compute::{self as compute, Isa, Pool, Unary, Window};

use super::Body;

pub(super) fn pool(isa: Isa, kind: Pool, window: Window, then: Option<Unary>) -> Body {
    Box::new(move |cx, operands, out| {
        let images = (operands.floats(0)?, operands.shape(0)?);
        compute::pool(isa, kind, &window, images, then, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

pub(super) fn resize(isa: Isa, size: [usize; 2], align_corners: bool) -> Body {
    Box::new(move |cx, operands, out| {
        let images = (operands.floats(0)?, operands.shape(0)?);
        compute::resize_bilinear(isa, images, size, align_corners, out.cast_mut()?, cx.threads());
        Ok(())
    })
}

/// Only old exporters delegate this, so it is not tuned.
pub(super) fn argmax_pool(window: Window) -> Body {
    Box::new(move |_, operands, out| {
        let (x, [_, height, width, channels]) = (operands.floats(0)?, operands.shape(0)?);
        let (rows, columns) = (out.shape()[1], out.shape()[2]);
        // The taps of a window that fall inside an axis, each with its position there.
        let taps = |axis: usize, index: usize, size: usize| {
            let (start, pad) = (index * window.stride[axis], window.pad_before[axis]);
            let inside = start.max(pad)..(start + window.kernel[axis]).min(pad + size);
            inside.map(move |padded| (padded - start, padded - pad))
        };
        for (index, position) in out.cast_mut::<i32>()?.iter_mut().enumerate() {
            let (pixel, channel) = (index / channels, index % channels);
            let (image, row, column) = (pixel / columns / rows, pixel / columns % rows, pixel % columns);
            let mut best: Option<(f32, usize)> = None;
            for (across, j) in taps(1, column, width) {
                for (down, i) in taps(0, row, height) {
                    let value = x[((image * height + i) * width + j) * channels + channel];
                    if best.is_none_or(|(largest, _)| value > largest) {
                        best = Some((value, across * window.kernel[0] + down));
                    }
                }
            }
            *position = best.map_or(0, |(_, tap)| tap as i32);
        }
        Ok(())
    })
}
