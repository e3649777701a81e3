//! Pooling of quantised NHWC images.

use pteron_compute::tasks::for_rows;
use pteron_compute::{Isa, Window};
use pteron_parallel::Parallel;

use crate::convert::each_run;
use crate::scratch::volume;
use crate::simd::{Register, dispatch, unroll};
use crate::{Affine, Clamped};

/// The inputs under the window of one output pixel.
struct Patch<'a> {
    /// From the first of them on.
    input: &'a [u8],
    counts: [usize; 2],
    strides: [usize; 2],
}

impl Patch<'_> {
    /// The input from a pixel on. Reading past its channels is faster than reading part of a register.
    #[inline(always)]
    fn at(&self, y: usize, x: usize) -> &[u8] {
        &self.input[y * self.strides[0] + x * self.strides[1]..]
    }
}

/// Evaluates `body` with the patch and the channels of each output pixel.
macro_rules! each_pixel {
    ($isa:ident, $window:ident, $input:ident, $shape:ident, $output:ident, $threads:ident,
     |$register:ident, $patch:ident, $pixel:ident| $body:expr) => {{
        let [batch, height, width, channels] = $shape;
        let size = $window.output_size([height, width]).expect("the window does not fit the input");
        assert_eq!($input.len(), volume(&$shape), "the input does not match its shape");
        assert_eq!($output.len(), volume(&[batch, size[0], size[1], channels]), "the output does not match");
        let (down, across) = ($window.slide(0), $window.slide(1));
        let strides = [volume(&[down.dilation, width, channels]), volume(&[across.dilation, channels])];
        let work = volume(&[2, down.kernel, across.kernel]);
        for_rows($threads, $output, volume(&[size[1], channels]), work, &|first, output| {
            dispatch!(no_products $isa, $register => for (row, output) in (first..).zip(output.chunks_exact_mut(size[1] * channels)) {
                let (image, y) = (row / size[0], row % size[0]);
                let rows = down.taps(y, height);
                for (x, $pixel) in output.chunks_exact_mut(channels).enumerate() {
                    let columns = across.taps(x, width);
                    let mut $patch = Patch { input: &[], counts: [0; 2], strides };
                    if !rows.is_empty() && !columns.is_empty() {
                        let corner = (image * height + down.input(y, rows.start)) * width + across.input(x, columns.start);
                        ($patch.input, $patch.counts) = (&$input[corner * channels..], [rows.len(), columns.len()]);
                    }
                    $body
                }
            });
        });
    }};
}

/// Takes the largest byte under each window of images of `shape`. Padding never wins.
///
/// # Panics
/// If the window does not fit, or a length does not match.
pub fn max_pool(
    isa: Isa,
    window: &Window,
    (input, shape): (&[u8], [usize; 4]),
    output: &mut [u8],
    threads: &dyn Parallel,
) {
    each_pixel!(
        isa,
        window,
        input,
        shape,
        output,
        threads,
        |V, patch, pixel| each_run!(V, pixel.len(), run => {
            let mut largest = V::splat(0);
            for y in 0..patch.counts[0] {
                for x in 0..patch.counts[1] {
                    largest = largest.max_bytes(V::read(&patch.at(y, x)[run().start..]));
                }
            }
            largest.write(&mut pixel[run()]);
        })
    );
}

/// Takes the mean under each window of images of `shape`. Padding does not count.
///
/// # Panics
/// As [`max_pool`].
pub fn average_pool(
    isa: Isa,
    window: &Window,
    (input, shape): (&[u8], [usize; 4]),
    (from, to): (Affine, Clamped),
    output: &mut [u8],
    threads: &dyn Parallel,
) {
    each_pixel!(
        isa,
        window,
        input,
        shape,
        output,
        threads,
        |V, patch, pixel| each_run!(V, pixel.len(), run => {
            let count = (patch.counts[0] * patch.counts[1]) as f32;
            let mut sums = [V::float(-f32::from(from.zero) * count); 4];
            for y in 0..patch.counts[0] {
                // Floats add bytes exactly up to 2²⁴, so each piece of a row has a sum of its own.
                for start in (0..patch.counts[1]).step_by(1 << 16) {
                    let mut row = [V::splat(0); 4];
                    let columns = start..patch.counts[1].min(start + (1 << 16));
                    if patch.strides[1] == 1 {
                        // A single channel has its row side by side.
                        row[0] = V::float(patch.at(y, 0)[columns].iter().map(|&byte| u32::from(byte)).sum::<u32>() as f32);
                    } else {
                        for x in columns {
                            let parts = V::read(&patch.at(y, x)[run().start..]).floats();
                            unroll!(part < 4 => { row[part] = parts[part].mul_add(V::float(1.0), row[part]) });
                        }
                    }
                    unroll!(part < 4 => { sums[part] = row[part].mul_add(V::float(1.0), sums[part]) });
                }
            }
            let (factor, zero) = (V::float(from.scale / to.affine.scale / count.max(1.0)), V::float(to.affine.zero.into()));
            unroll!(part < 4 => { sums[part] = sums[part].mul_add(factor, zero).at_most(V::float(to.max.into())).round() });
            V::narrow(sums).max_bytes(V::bytes(to.min)).write(&mut pixel[run()]);
        })
    );
}
