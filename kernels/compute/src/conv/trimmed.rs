//! Convolution with many channels, a tap at a time, without multiplying the padding.
//!
//! Of the products of a 3×3 filter with a 7×7 image, nearly a fifth are with padding. With a dilation of half the
//! image, over half are.

use core::ops::Range;
use core::ptr::null;

use pteron_parallel::Parallel;

use super::Dense;
use crate::epilogue::Finish;
use crate::gemm::DEPTH;
use crate::gemm::compressed::{ROOM, Room};
use crate::gemm::tile::{Rows, Strip};
use crate::simd::dispatch;
use crate::tasks::{self, Shared};
use pteron_terms::inside;

/// In an output of up to this many pixels, a strip may run on from one row into the next.
const SMALL_PIXELS: usize = 100;
/// A task takes about this many pixels through all the taps, so that their sums stay in the second-level cache.
const BAND_PIXELS: usize = 640;
/// With fewer channels, a tap is too little work to be worth a pass over the output.
const FEW_CHANNELS: usize = 128;

/// The time for `rows` rows of one tap, in rows. Short tiles wait for their weights.
fn strip_cost(rows: usize) -> f32 {
    (rows as f32).max(4.5 * rows.div_ceil(6) as f32)
}

impl Dense<'_> {
    /// The output rows and columns for which a tap lies on the input.
    fn reach(&self, tap: usize) -> [Range<usize>; 2] {
        let taps = [tap / self.shape.window.kernel[1], tap % self.shape.window.kernel[1]];
        [0, 1].map(|axis| {
            let slide = self.shape.window.slide(axis);
            inside(
                taps[axis] * slide.dilation,
                slide.stride,
                self.size[axis],
                slide.pad,
                self.images.size[axis],
            )
        })
    }

    fn taps(&self) -> Range<usize> {
        0..self.shape.window.kernel[0] * self.shape.window.kernel[1]
    }

    /// If this method beats the direct one: a tap that reaches every output, and so can finish them, and its share of
    /// that one's time.
    pub(super) fn trimmed_last_tap(&self) -> Option<(usize, f32)> {
        let ([height, width], shape) = (self.size, self.shape);
        let is_small = height * width <= SMALL_PIXELS;
        let channels = if is_small { shape.inputs.min(shape.outputs / 2) } else { 2 * shape.inputs };
        if shape.groups != 1
            || self.images.strides[3] != 1
            || self.images.is_mapped()
            || channels < FEW_CHANNELS
        {
            return None;
        }
        let cost = self.taps().map(|tap| match self.reach(tap).map(|range| range.len()) {
            [rows, columns] if columns == width && is_small => strip_cost(rows * width),
            [rows, columns] => rows as f32 * strip_cost(columns),
        });
        // The other methods are at their best on larger images, so there it must save more.
        let share = cost.sum::<f32>() / (self.taps().len() as f32 * strip_cost(height * width));
        let pays = share < if is_small { 0.95 } else { 0.8 };
        Some((self.taps().find(|&tap| pays && self.reach(tap) == [0..height, 0..width])?, share))
    }

    /// # Safety
    /// The images and the target must match the shape, and `last` must be from
    /// [`trimmed_last_tap`](Self::trimmed_last_tap).
    pub(super) unsafe fn run_trimmed(&self, last: usize, threads: &dyn Parallel) {
        let (this, batch, [height, width]) = (Shared::new(self), self.images.batch, self.size);
        let rows = height.div_ceil((height * width).div_ceil(BAND_PIXELS).max(1)).max(1);
        let bands = height.div_ceil(rows);
        tasks::run(threads, true, self.weights.panels.count * batch * bands, &|index, _| {
            let (first, index) = (index % bands * rows, index / bands);
            // SAFETY: the caller's contract; tasks have disjoint outputs.
            unsafe {
                this.get().trimmed_panel(index % batch, first..height.min(first + rows), index / batch, last)
            }
        });
    }

    unsafe fn trimmed_panel(&self, image: usize, band: Range<usize>, index: usize, last: usize) {
        let ([height, width], inputs, weights) = (self.size, self.shape.inputs, self.weights);
        let (panel, next) =
            (weights.panels.get(index), weights.panels.get((index + 1) % weights.panels.count));
        let (target, [down, across]) = (
            self.target.at(image * height * width, panel.first),
            [0, 1].map(|axis| self.shape.window.slide(axis)),
        );
        let (room, deepest) =
            (&mut Room::new(), if weights.is_compressed() { ROOM / panel.width } else { DEPTH });
        let run = inputs.div_ceil(inputs.div_ceil(deepest));
        // The epilogue is applied as a pass stores its sums, so the last pass must be one that reaches every output.
        let is_used = |tap: usize| self.reach(tap).iter().all(|range| !range.is_empty());
        let order = self.taps().filter(|&tap| tap != last && is_used(tap)).chain([last]);
        let mut passes =
            order.flat_map(|tap| (0..inputs).step_by(run).map(move |channel| (tap, channel))).peekable();
        let (is_small, mut offsets) = (height * width <= SMALL_PIXELS, [0; SMALL_PIXELS]);
        for (pixel, offset) in offsets.iter_mut().enumerate().take(if is_small { height * width } else { 0 })
        {
            *offset = pixel / width * down.stride * self.images.strides[1]
                + pixel % width * across.stride * self.images.strides[2];
        }
        for pixel in band.start * width..band.end * width {
            // The first tap may miss some outputs, so all start from the bias here.
            let bias = weights.bias(0).wrapping_add(panel.first);
            // SAFETY: the pixel is in the target, and the bias holds the panel's columns.
            unsafe { target.at(pixel, 0).output.copy_from_nonoverlapping(bias, panel.columns) };
        }
        while let Some((tap, channel)) = passes.next() {
            let ([rows, columns], len, finishes) =
                (self.reach(tap), run.min(inputs - channel), passes.peek().is_none());
            let rows = rows.start.max(band.start)..rows.end.min(band.end);
            if rows.is_empty() {
                continue;
            }
            let (upcoming, density) = match passes.peek() {
                Some((tap, channel)) => weights.locate(panel, tap * inputs + channel),
                None => weights.locate(next, 0),
            };
            let start = tap * inputs + channel;
            // SAFETY: a run is part of one tap, and fits the room.
            let filter = unsafe { weights.floats(0, panel, start..start + len, room.start()) };
            // Whole rows of the output follow one another.
            let (strips, count) = if columns.len() == width && is_small {
                (1, rows.len() * width)
            } else {
                (rows.len(), columns.len())
            };
            for strip in 0..strips {
                let (y, x) = (rows.start + strip, columns.start);
                let corner = self.images.pixel(
                    image,
                    down.input(y, tap / across.kernel),
                    across.input(x, tap % across.kernel),
                );
                let part = target.at(y * width + x, 0);
                let strip = Strip {
                    rows: Rows {
                        offsets: if is_small { offsets.as_ptr() } else { null() },
                        ..Rows::matrix(
                            corner.wrapping_add(channel),
                            count,
                            len,
                            across.stride * self.images.strides[2],
                        )
                    },
                    panel,
                    weights: filter,
                    initial: part.output,
                    initial_stride: part.stride,
                    output: part.output,
                    output_stride: part.stride,
                    far_output: false,
                    residual: if finishes { part.residual } else { null() },
                    finish: if finishes { part.finish } else { Finish::Nothing },
                    upcoming: upcoming.wrapping_add(strip * len * density / strips),
                    upcoming_width: density.div_ceil(strips),
                };
                // SAFETY: the tap lies on the input for all these outputs.
                dispatch!(weights.panels.isa, V => unsafe { strip.run::<V>() });
            }
        }
        // SAFETY: this is the panel's part of the target.
        unsafe {
            target.at(band.start * width, 0).activate_late(
                weights.panels.isa,
                band.len() * width,
                panel.columns,
            )
        }
    }
}
