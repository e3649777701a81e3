//! Maximum and average pooling on NHWC images.
#![allow(unsafe_code)]

use core::ops::Range;

use pteron_parallel::Parallel;
use pteron_terms::inside;

use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::for_rows;
use crate::{Isa, Pool, Unary, Window, unary_in_place};

/// From this many outputs on, the row of a single plane fills the vectors.
const LONG_ROW: usize = 4;

/// Pools images of shape `[batch, height, width, channels]` to [`Window::output_size`], then applies `then`.
///
/// # Panics
/// If the window does not fit, or a length does not match.
pub fn pool(
    isa: Isa,
    kind: Pool,
    window: &Window,
    (input, shape): (&[f32], [usize; 4]),
    then: Option<Unary>,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let [batch, input_height, input_width, channels] = shape;
    let [height, width] = window.fit([input_height, input_width]);
    assert_eq!(input.len(), volume(&shape), "the input does not match its shape");
    assert_eq!(
        output.len(),
        volume(&[batch, height, width, channels]),
        "the output does not match its shape"
    );
    let (down, across, row_len) = (window.slide(0), window.slide(1), volume(&[input_width, channels]));
    let work = volume(&[window.kernel[0], window.kernel[1], 4]);
    for_rows(threads, output, volume(&[width, channels]), work, &|first, rows| {
        // Backwards, because the end of a large input is what its maker left in cache.
        for (row, output) in rows.chunks_exact_mut(width * channels).enumerate().rev() {
            let row = first + row;
            let (image, y) = (&input[row / height * input_height * row_len..], row % height);
            let rows = down.taps(y, input_height);
            if channels == 1 && width >= LONG_ROW {
                let lines = rows.map(|tap| &image[down.input(y, tap) * row_len..][..row_len]);
                plane_row(isa, kind, window, lines, output);
                then.into_iter().for_each(|then| unary_in_place(isa, then, output, &pteron_parallel::Serial));
                continue;
            }
            dispatch!(isa, V => for (x, output) in output.chunks_exact_mut(channels).enumerate() {
                let columns = across.taps(x, input_width);
                let corner = down.input(y, rows.start).wrapping_mul(row_len);
                let corner = corner.wrapping_add(across.input(x, columns.start).wrapping_mul(channels));
                let taps = Taps {
                    corner: image.as_ptr().wrapping_add(corner),
                    counts: [rows.len(), columns.len()],
                    strides: [down.dilation.wrapping_mul(row_len), across.dilation.wrapping_mul(channels)],
                    divisor: match kind {
                        Pool::Max => None,
                        Pool::Average => Some((rows.len() * columns.len()).max(1) as f32),
                        Pool::AverageWithPadding => Some(volume(&window.kernel) as f32),
                    },
                };
                // SAFETY: these taps lie on the image.
                unsafe { taps.reduce::<V>(output) }
            });
            if let Some(then) = then {
                unary_in_place(isa, then, output, &pteron_parallel::Serial);
            }
        }
    });
}

/// Pools a row of a single plane a tap at a time, with neighbouring windows in the lanes.
fn plane_row<'a>(
    isa: Isa,
    kind: Pool,
    window: &Window,
    lines: impl ExactSizeIterator<Item = &'a [f32]>,
    output: &mut [f32],
) {
    #[inline(always)]
    fn take_in(output: &mut [f32], inputs: impl Iterator<Item = f32>, is_max: bool) {
        for (y, x) in output.iter_mut().zip(inputs) {
            let larger = if (x > *y) | x.is_nan() { x } else { *y };
            *y = if is_max { larger } else { *y + x };
        }
    }
    let (across, is_max, rows, mut width) = (window.slide(1), kind == Pool::Max, lines.len(), 0);
    output.fill(if is_max { f32::NEG_INFINITY } else { 0.0 });
    for line in lines {
        width = line.len();
        // Taps that are further out than the last window can reach miss the line.
        for tap in across.taps(output.len() - 1, width).start..across.taps(0, width).end {
            let real = inside(tap * across.dilation, across.stride, output.len(), across.pad, width);
            let Some(inputs) = line.get(across.input(real.start, tap)..).filter(|_| !real.is_empty()) else {
                continue;
            };
            let (output, last) = output[..real.end].split_at_mut(real.end - 1);
            let output = &mut output[real.start..];
            // The last window has no whole stride after it.
            take_in(last, [inputs[output.len() * across.stride]].into_iter(), is_max);
            dispatch!(isa, V => match across.stride {
                1 => take_in(output, inputs.iter().copied(), is_max),
                2 => take_in(output, inputs.as_chunks::<2>().0.iter().map(|pair| pair[0]), is_max),
                stride => take_in(output, inputs.iter().copied().step_by(stride), is_max),
            });
        }
    }
    for (x, y) in output.iter_mut().enumerate().take_while(|_| !is_max) {
        let taps = if kind == Pool::Average {
            (rows * across.taps(x, width).len()).max(1)
        } else {
            volume(&window.kernel)
        };
        *y /= taps as f32;
    }
}

/// The pixels of one window.
struct Taps {
    corner: *const f32,
    counts: [usize; 2],
    strides: [usize; 2],
    /// `None` for the maximum.
    divisor: Option<f32>,
}

impl Taps {
    #[inline(always)]
    unsafe fn reduce<V: Vector>(&self, output: &mut [f32]) {
        let wide = output.len() - output.len() % (4 * V::LANES);
        // SAFETY: the channels are within each pixel.
        unsafe {
            for channel in (0..wide).step_by(4 * V::LANES) {
                self.vectors::<V, 4>(channel..channel + V::LANES, output);
            }
            for channel in (wide..output.len()).step_by(V::LANES) {
                self.vectors::<V, 1>(channel..output.len().min(channel + V::LANES), output);
            }
        }
    }

    /// Reduces `N` vectors of channels, of which `first` is the first.
    #[inline(always)]
    unsafe fn vectors<V: Vector, const N: usize>(&self, first: Range<usize>, output: &mut [f32]) {
        let lanes = if N > 1 { V::LANES } else { first.len() };
        let mut results = [V::splat(if self.divisor.is_some() { 0.0 } else { f32::NEG_INFINITY }); N];
        // SAFETY: the caller vouches for the taps and the channels.
        unsafe {
            for y in 0..self.counts[0] {
                for x in 0..self.counts[1] {
                    let pixel = self.corner.add(y * self.strides[0] + x * self.strides[1] + first.start);
                    for (index, result) in results.iter_mut().enumerate() {
                        let value = V::load_first(pixel.add(index * V::LANES), lanes);
                        *result =
                            if self.divisor.is_some() { *result + value } else { result.maximum(value) };
                    }
                }
            }
            for (index, &result) in results.iter().enumerate() {
                let result =
                    if let Some(divisor) = self.divisor { result / V::splat(divisor) } else { result };
                result.store_first(output.as_mut_ptr().add(first.start + index * V::LANES), lanes);
            }
        }
    }
}
