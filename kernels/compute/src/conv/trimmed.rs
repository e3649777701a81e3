//! Convolution of small images with many channels, a tap at a time, without multiplying the padding.
//!
//! Of the products of a 3×3 filter with a 7×7 image, nearly a fifth are with padding.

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

/// The most output pixels. Larger images have little padding.
const MOST_PIXELS: usize = 100;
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

    /// If this method beats the direct one: a tap that reaches every output, and so can finish them.
    pub(super) fn trimmed_last_tap(&self) -> Option<usize> {
        let ([height, width], shape) = (self.size, self.shape);
        let suits = shape.groups == 1 && self.images.strides[3] == 1 && height * width <= MOST_PIXELS;
        if !suits || shape.inputs.min(shape.outputs / 2) < FEW_CHANNELS {
            return None;
        }
        let cost = self.taps().map(|tap| match self.reach(tap).map(|range| range.len()) {
            [rows, columns] if columns == width => strip_cost(rows * width),
            [rows, columns] => rows as f32 * strip_cost(columns),
        });
        let pays = cost.sum::<f32>() < 0.95 * self.taps().len() as f32 * strip_cost(height * width);
        self.taps().find(|&tap| pays && self.reach(tap) == [0..height, 0..width])
    }

    /// # Safety
    /// The images and the target must match the shape, and `last` must be from
    /// [`trimmed_last_tap`](Self::trimmed_last_tap).
    pub(super) unsafe fn run_trimmed(&self, last: usize, threads: &dyn Parallel) {
        let (this, batch) = (Shared::new(self), self.images.batch);
        // SAFETY: the caller's contract; tasks have disjoint outputs.
        tasks::run(threads, true, self.weights.panels.count * batch, &|index, _| unsafe {
            this.get().trimmed_panel(index % batch, index / batch, last)
        });
    }

    unsafe fn trimmed_panel(&self, image: usize, index: usize, last: usize) {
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
        let order = self.taps().filter(|&tap| tap != last).chain([last]);
        let mut passes =
            order.flat_map(|tap| (0..inputs).step_by(run).map(move |channel| (tap, channel))).peekable();
        let mut offsets = [0; MOST_PIXELS];
        for (pixel, offset) in offsets[..height * width].iter_mut().enumerate() {
            *offset =
                pixel / width * down.stride * self.images.strides[1] + pixel % width * across.stride * inputs;
            // The first tap may miss some outputs, so all start from the bias here.
            let bias = weights.bias(0).wrapping_add(panel.first);
            // SAFETY: the pixel is in the target, and the bias holds the panel's columns.
            unsafe { target.at(pixel, 0).output.copy_from_nonoverlapping(bias, panel.columns) };
        }
        while let Some((tap, channel)) = passes.next() {
            let ([rows, columns], len, finishes) =
                (self.reach(tap), run.min(inputs - channel), passes.peek().is_none());
            let (upcoming, density) = match passes.peek() {
                Some((tap, channel)) => weights.locate(panel, tap * inputs + channel),
                None => weights.locate(next, 0),
            };
            let start = tap * inputs + channel;
            // SAFETY: a run is part of one tap, and fits the room.
            let filter = unsafe { weights.floats(panel, start..start + len, room.start()) };
            // Whole rows of the output follow one another.
            let (strips, count) =
                if columns.len() == width { (1, rows.len() * width) } else { (rows.len(), columns.len()) };
            for strip in (0..strips).take_while(|_| count > 0) {
                let (y, x) = (rows.start + strip, columns.start);
                let corner = self.images.pixel(
                    image,
                    down.input(y, tap / across.kernel),
                    across.input(x, tap % across.kernel),
                );
                let part = target.at(y * width + x, 0);
                let strip = Strip {
                    rows: Rows {
                        offsets: offsets.as_ptr(),
                        ..Rows::matrix(corner.wrapping_add(channel), count, len, 0)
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
        unsafe { target.activate_late(weights.panels.isa, height * width, panel.columns) }
    }
}
