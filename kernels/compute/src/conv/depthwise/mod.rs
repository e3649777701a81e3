//! Convolutions in which each output channel reads one input channel.

mod kernel;

use core::ops::Range;

use pteron_parallel::Parallel;

use self::kernel::Kernel;
use super::{ConvShape, Images, checked_sizes};
use crate::buffer::{Buffer, OutOfMemory, Scratch};
use crate::epilogue::Target;
use crate::permute::Plane;
use crate::shape::volume;
use crate::simd::dispatch;
use crate::tasks::{Shared, for_ranges};
use crate::{Isa, Strided, Window};

/// The output pixels of a task's smallest piece, so that one long row is shared too.
const PIECE: usize = 448;

#[derive(Debug)]
pub(super) struct Depthwise {
    isa: Isa,
    window: Window,
    channels: usize,
    /// Output channels for each input channel.
    multiplier: usize,
    /// The bias, and then a row of all channels for each tap.
    buffer: Buffer,
}

/// The input rows of one image. Row `y` lies in slot `y % rows`.
#[derive(Clone, Copy)]
pub(super) struct Ring {
    pub start: *const f32,
    pub rows: usize,
}

/// One output row.
#[derive(Clone, Copy)]
pub(super) struct Line {
    ring: *const f32,
    ring_len: usize,
    /// Where in the ring the row under the first of `taps` is.
    first_row: usize,
    /// The distance between the rows under neighbouring taps.
    tap_stride: usize,
    /// The vertical taps that lie on the input.
    taps: [usize; 2],
    input_width: usize,
    /// The distance between the input's pixels.
    pitch: usize,
    /// At the row's first pixel.
    target: Target,
}

impl Depthwise {
    #[track_caller]
    pub(super) fn new(
        isa: Isa,
        shape: &ConvShape,
        filter: Strided<'_, 4>,
        bias: Option<&[f32]>,
        store: Option<crate::Store<'_>>,
    ) -> Result<Self, OutOfMemory> {
        let sizes @ [channels, height, width, _] = checked_sizes(shape, filter, bias);
        let buffer = Buffer::new(volume(&sizes).saturating_add(channels), store, &|start| {
            // SAFETY: the filter and bias were checked, and the buffer holds both.
            unsafe {
                match bias {
                    Some(bias) => start.copy_from_nonoverlapping(bias.as_ptr(), channels),
                    None => start.write_bytes(0, channels),
                }
                for y in (0..height).take_while(|_| channels > 0) {
                    let from = filter.data.as_ptr().add(y * filter.strides[1]).cast();
                    let (from_strides, to) =
                        ([filter.strides[2], filter.strides[0]], start.add((1 + y * width) * channels));
                    Plane {
                        from,
                        from_strides,
                        to: to.cast(),
                        to_stride: channels,
                        rows: width,
                        columns: channels,
                    }
                    .copy_floats(isa);
                }
            }
        })?;
        let isa = isa.for_runs_of(channels);
        Ok(Self { isa, window: shape.window, channels, multiplier: channels / shape.groups, buffer })
    }

    pub(super) fn bytes(&self) -> usize {
        self.buffer.bytes()
    }

    /// With a multiplier, an image's channels are first repeated to match the output's.
    pub(super) fn scratch_len(&self, [height, width]: [usize; 2], threads: usize) -> usize {
        Scratch::len(
            if self.multiplier > 1 { volume(&[height, width, self.channels]) } else { 0 },
            0,
            threads,
        )
    }

    /// # Safety
    /// The images must be NHWC, and they and the target must match the shape.
    pub(super) unsafe fn run(
        &self,
        images: Images,
        target: Target,
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if self.multiplier == 1 {
                return self.spread(images.data, images.batch, images.size, target, threads);
            }
            let (len, pixels) = (images.strides[0], volume(&self.window.fit(images.size)));
            let repeated = Scratch::new(scratch, volume(&[len, self.multiplier]), 0, 1).shared();
            for image in 0..images.batch {
                let (from, to, columns) =
                    (images.pixel(image, 0, 0).cast(), repeated.cast(), self.multiplier);
                Plane { from, from_strides: [1, 0], to, to_stride: columns, rows: len, columns }.copy::<4>();
                self.spread(repeated, 1, images.size, target.at(image * pixels, 0), threads);
            }
        }
    }

    unsafe fn spread(
        &self,
        input: *const f32,
        batch: usize,
        size: [usize; 2],
        target: Target,
        threads: &dyn Parallel,
    ) {
        // A single column is the same memory as a single row, which the kernels prefer.
        let column = size[1] == 1
            && self.window.kernel[1] == 1
            && self.window.pad_before[1] + self.window.pad_after[1] == 0;
        let (window, size) = if column { (self.window.turned(), [1, size[0]]) } else { (self.window, size) };
        let ([height, width], row_len) = (window.fit(size), size[1] * self.channels);
        let (pieces, arrays) = (width.div_ceil(PIECE), Shared::new((input, target)));
        let work = volume(&[width.min(PIECE), self.channels, 2 * volume(&window.kernel) + 8]);
        for_ranges(threads, batch * height * pieces, work, &|range, _| {
            let (input, target) = arrays.get();
            for index in range {
                let (row, x) = (index / pieces, index % pieces * PIECE);
                let image =
                    Ring { start: input.wrapping_add(row / height * size[0] * row_len), rows: size[0] };
                let line =
                    Line::new(&window, row % height, size, self.channels, image, target.at(row * width, 0));
                // SAFETY: the caller's contract; pieces are disjoint.
                unsafe { self.line(&window, &line, x..width.min(x + PIECE)) }
            }
        });
    }

    /// Computes the pixels `range` of a row.
    ///
    /// # Safety
    /// The line must match the window and the channels.
    pub(super) unsafe fn line(&self, window: &Window, line: &Line, range: Range<usize>) {
        // The outputs that are a dilation apart share their inputs, and make an ordinary row of their own.
        let across = window.slide(1);
        let splits = across.stride == 1
            && across.pad.is_multiple_of(across.dilation)
            && across.dilation <= range.len() / 4;
        let (step, mut window) = (if splits { across.dilation } else { 1 }, *window);
        if step > 1 {
            (window.dilation[1], window.pad_before[1]) = (1, across.pad / step);
            window.pad_after[1] = window.pad_after[1].div_ceil(step);
        }
        // SAFETY: the caller's contract.
        unsafe {
            for phase in 0..step {
                let count =
                    |end: usize| if step == 1 { end } else { end.saturating_sub(phase).div_ceil(step) };
                let line = &Line {
                    ring: line.ring.wrapping_add(phase * line.pitch),
                    input_width: count(line.input_width),
                    pitch: line.pitch * step,
                    target: Target { stride: line.target.stride * step, ..line.target.at(phase, 0) },
                    ..*line
                };
                let kernel =
                    Kernel { window: &window, channels: self.channels, weights: self.buffer.start(), line };
                dispatch!(self.isa, V => kernel.run::<V>(count(range.start)..count(range.end)));
            }
            line.target.at(range.start, 0).activate_late(self.isa, range.len(), self.channels);
        }
    }
}

impl Line {
    /// Output row `y` of an input of `size`.
    pub(super) fn new(
        window: &Window,
        y: usize,
        size: [usize; 2],
        channels: usize,
        ring: Ring,
        target: Target,
    ) -> Self {
        let (down, row_len) = (window.slide(0), size[1] * channels);
        let taps = down.taps(y, size[0]);
        Self {
            ring: ring.start,
            ring_len: ring.rows * row_len,
            first_row: down.input(y, taps.start) % ring.rows.max(1) * row_len,
            tap_stride: down.dilation.min(size[0]) * row_len,
            taps: [taps.start, taps.end],
            input_width: size[1],
            pitch: channels,
            target,
        }
    }

    /// Where the row under the next tap is.
    #[inline(always)]
    fn after(&self, row: usize) -> usize {
        let next = row + self.tap_stride;
        if next >= self.ring_len { next - self.ring_len } else { next }
    }
}
