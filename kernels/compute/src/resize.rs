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
        if channels == 1 && width <= i32::MAX as usize {
            return plane_rows(isa, input, [height, width], size, [&down, &across], first, rows);
        }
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

/// Resizes rows of single planes. Each row of the input is resized across once, for all the outputs that it is under.
#[allow(unsafe_code)]
fn plane_rows(
    isa: Isa,
    input: &[f32],
    [height, width]: [usize; 2],
    size: [usize; 2],
    [down, across]: [&Scale; 2],
    first: usize,
    rows: &mut [f32],
) {
    const COLUMNS: usize = 512;
    for start in (0..size[1]).step_by(COLUMNS) {
        let len = COLUMNS.min(size[1] - start);
        // For each output: its two inputs, counted from the first of its vector's, and the weight of the second.
        let (mut firsts, mut sides, mut weights) = ([0; COLUMNS], [[0.0; COLUMNS]; 2], [0.0; COLUMNS]);
        let (lanes, mut is_near) = (isa.lanes(), width >= 16);
        for x in 0..len {
            let (inputs, weight) = across.neighbours(start + x);
            firsts[x] = if x % lanes == 0 { inputs[0].min(width.saturating_sub(16)) } else { firsts[x - 1] };
            is_near &= inputs[1] - firsts[x] < 16;
            ([sides[0][x], sides[1][x]], weights[x]) =
                (inputs.map(|input| f32::from_bits((input - firsts[x]) as u32)), weight);
        }
        let (mut lines, mut held) = ([[0.0; COLUMNS]; 2], [usize::MAX; 2]);
        for (row, output) in (first..).zip(rows.chunks_exact_mut(size[1])) {
            let (ys, y_weight) = down.neighbours(row % size[0]);
            let [top, bottom] = ys.map(|y| row / size[0] * height + y);
            // The two are one row, or neighbours, so each has the place of its parity.
            for y in [top, bottom] {
                if core::mem::replace(&mut held[y % 2], y) == y {
                    continue;
                }
                let (source, line) = (&input[y * width..][..width], &mut lines[y % 2]);
                dispatch!(isa, V => for x in (0..len).step_by(V::LANES) {
                    let (table, left, right) = (source[firsts[x]..].as_ptr(), V::read(&sides[0][x..]), V::read(&sides[1][x..]));
                    // SAFETY: every position lies in the row, and so do sixteen floats of the table if all are near.
                    let (a, b) = unsafe {
                        if is_near { (left.pick_of_16(table), right.pick_of_16(table)) } else { (left.pick(table), right.pick(table)) }
                    };
                    let weight = V::read(&weights[x..]);
                    b.mul_add(weight, a * (V::splat(1.0) - weight)).write(&mut line[x..]);
                });
            }
            let (upper, lower, output) =
                (&lines[top % 2][..len], &lines[bottom % 2][..len], &mut output[start..][..len]);
            dispatch!(isa, V => each_vector!(V, len, part => {
                mix(V::read(&upper[part()]), V::read(&lower[part()]), y_weight).write(&mut output[part()])
            }));
        }
    }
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
