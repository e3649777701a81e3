//! Bilinear resizing of NHWC images.

use pteron_parallel::Parallel;

use crate::Isa;
use crate::rows::each_vector;
use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_rows};

/// Resizes images of shape `[batch, height, width, channels]` to `size`.
///
/// With `align_corners` the centres of the corner pixels coincide; without, the images' outer edges do.
///
/// # Panics
/// If a length does not match, or the input has no pixel and the output has.
pub fn resize_bilinear(
    isa: Isa,
    (input, shape): (&[f32], [usize; 4]),
    size: [usize; 2],
    align_corners: bool,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let [batch, height, width, channels] = shape;
    assert_eq!(input.len(), volume(&shape), "the input does not match its shape");
    assert_eq!(
        output.len(),
        volume(&[batch, size[0], size[1], channels]),
        "the output does not match its shape"
    );
    assert!(output.is_empty() || !input.is_empty(), "the input has no pixel");
    let (down, across) =
        (Scale::new(height, size[0], align_corners), Scale::new(width, size[1], align_corners));
    for_rows(threads, output, volume(&[size[1], channels]), 2 * ELEMENT_WORK, &|first, rows| {
        for (row, output) in (first..).zip(rows.chunks_exact_mut(size[1] * channels)) {
            let (ys, y_weight) = down.neighbours(row % size[0]);
            let [top, bottom] = ys.map(|y| &input[(row / size[0] * height + y) * width * channels..]);
            dispatch!(isa, V => for (x, output) in output.chunks_exact_mut(channels).enumerate() {
                let ([left, right], x_weight) = across.neighbours(x);
                let [a, b, c, d] = [(top, left), (top, right), (bottom, left), (bottom, right)]
                    .map(|(row, x)| &row[x * channels..][..channels]);
                each_vector!(V, channels, part => {
                    let upper = mix(V::read(&a[part()]), V::read(&b[part()]), x_weight);
                    let lower = mix(V::read(&c[part()]), V::read(&d[part()]), x_weight);
                    mix(upper, lower, y_weight).write(&mut output[part()]);
                });
            });
        }
    });
}

#[inline(always)]
fn mix<V: Vector>(a: V, b: V, weight: f32) -> V {
    b.mul_add(V::splat(weight), a * V::splat(1.0 - weight))
}

/// Maps output positions to input positions along one axis.
struct Scale {
    factor: f32,
    /// Where a pixel's centre is.
    centre: f32,
    last: usize,
}

impl Scale {
    fn new(input: usize, output: usize, align_corners: bool) -> Self {
        let last = input.saturating_sub(1);
        match align_corners {
            true => Self { factor: last as f32 / (output.max(2) - 1) as f32, centre: 0.0, last },
            false => Self { factor: input as f32 / output as f32, centre: 0.5, last },
        }
    }

    /// The two inputs around an output, and the weight of the second.
    #[inline(always)]
    fn neighbours(&self, output: usize) -> ([usize; 2], f32) {
        let position = ((output as f32 + self.centre) * self.factor - self.centre).max(0.0);
        let first = (position as usize).min(self.last);
        ([first, self.last.min(first + 1)], (position - first as f32).min(1.0))
    }
}
