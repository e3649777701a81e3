//! The copy of the inputs under a block of windows, with their padding.

use super::{Dense, Images};
use crate::permute::Plane;
use crate::shape::volume;
use pteron_terms::{Slide, inside};

/// Up to this many floats of one channel are faster copied singly.
const SHORT_ROW: usize = 32;

/// One axis of a patch.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub len: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// Whether each window has its own copy of its taps, because most inputs in its span are not used.
    unrolled: bool,
}

impl Side {
    pub(super) fn new(slide: Slide, outputs: usize) -> Self {
        match (slide.span(outputs), volume(&[slide.kernel, outputs])) {
            (span, taps) if span <= taps => Self::whole(slide, span),
            (_, len) => Self { len, stride: slide.kernel, dilation: 1, unrolled: true },
        }
    }

    pub(super) fn whole(slide: Slide, len: usize) -> Self {
        Self { len, stride: slide.stride, dilation: slide.dilation, unrolled: false }
    }
}

impl Dense<'_> {
    /// Copies `inputs` channels of the windows from `first` on into `patch`.
    pub(super) unsafe fn fill(
        &self,
        source: *const f32,
        inputs: usize,
        first: [usize; 2],
        sides: [Side; 2],
        patch: *mut f32,
    ) {
        let Images { size, strides, .. } = self.images;
        let [down, across] = [0, 1].map(|axis| self.shape.window.slide(axis));
        // A row of the patch is one run of pixels, or an interleaved run for each tap.
        let (runs, step) = if sides[1].unrolled { (across.kernel, across.stride) } else { (1, 1) };
        let count = sides[1].len / runs;
        for row in 0..sides[0].len {
            let y = match sides[0].unrolled {
                true => down.input(first[0] + row / down.kernel, row % down.kernel),
                false => down.input(first[0], 0).wrapping_add(row),
            };
            for run in 0..runs {
                let start = first[1] * across.stride + run * across.dilation;
                let real = if y < size[0] { inside(start, step, count, across.pad, size[1]) } else { 0..0 };
                // SAFETY: `real` pixels lie in the image, and all `count` in the patch.
                unsafe {
                    let to = |pixel: usize| patch.add((row * sides[1].len + pixel * runs + run) * inputs);
                    if inputs == 1 && count <= SHORT_ROW {
                        let from = source.wrapping_add(self.images.stored(0, y).wrapping_mul(strides[1]));
                        for pixel in 0..count {
                            let x = || self.images.stored(1, start + pixel * step - across.pad);
                            *to(pixel) =
                                if real.contains(&pixel) { *from.add(x() * strides[2]) } else { 0.0 };
                        }
                        continue;
                    }
                    (0..real.start).chain(real.end..count).for_each(|pixel| to(pixel).write_bytes(0, inputs));
                    let mut pixel = real.start;
                    while pixel < real.end && inputs > 0 {
                        let x = start + pixel * step - across.pad;
                        let len = self.images.run(x, step, real.end - pixel);
                        let from = source.add(
                            self.images.stored(0, y) * strides[1] + self.images.stored(1, x) * strides[2],
                        );
                        let dense =
                            runs == 1 && step * strides[2] == inputs && (strides[3] == 1 || inputs == 1);
                        let (rows, columns) = if dense { (1, len * inputs) } else { (len, inputs) };
                        let (from_strides, to) =
                            ([step * strides[2], if dense { 1 } else { strides[3] }], to(pixel).cast());
                        Plane {
                            from: from.cast(),
                            from_strides,
                            to,
                            to_stride: runs * inputs,
                            rows,
                            columns,
                        }
                        .copy_floats(self.weights.panels.isa);
                        pixel += len;
                    }
                }
            }
        }
    }
}
