//! Convolutions in which each output channel reads one input channel.

use core::ops::Range;

use pteron_parallel::Parallel;

use super::{ConvShape, Images};
use crate::buffer::{Buffer, OutOfMemory, Scratch};
use crate::epilogue::Target;
use crate::permute::Plane;
use crate::shape::volume;
use crate::simd::{Vector, dispatch, outline, unroll};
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
        let sizes @ [channels, height, width, _] = shape.filter_shape();
        filter.check(sizes);
        assert!(bias.is_none_or(|bias| bias.len() == channels), "the bias does not match the outputs");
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
        let kernel = Kernel { window, channels: self.channels, weights: self.buffer.start(), line };
        // SAFETY: the caller's contract.
        unsafe {
            dispatch!(self.isa, V => kernel.run::<V>(range.clone()));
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

#[derive(Clone, Copy)]
struct Kernel<'a> {
    window: &'a Window,
    channels: usize,
    weights: *const f32,
    line: &'a Line,
}

impl Kernel<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector>(self, range: Range<usize>) {
        let (across, len) = (self.window.slide(1), range.len());
        let padding = across.pad.max(self.window.pad_after[1]);
        // Of blocks of 8, 7 and 4 pixels, take those that waste least.
        let block = match len {
            _ if across.dilation > 1 || padding > across.kernel / 2 || self.channels < V::LANES => 0,
            0..4 => 0,
            4..7 => 4,
            _ if len < 8 || len.next_multiple_of(7) < len.next_multiple_of(8) => 7,
            _ => 8,
        };
        macro_rules! specialised {
            ($(($kernel:literal, $stride:literal): $($block:literal)+;)+) => {
                match (across.kernel, across.stride, block) {
                    $($(($kernel, $stride, $block) => outline!(V, {
                        // SAFETY: the caller vouches for the line.
                        unsafe { self.blocks::<V, $kernel, $stride, $block>(range) }
                    }),)+)+
                    // SAFETY: as above.
                    _ => outline!(V, unsafe { self.general::<V>(range) }),
                }
            };
        }
        specialised! { (3, 1): 4 7 8; (3, 2): 4 7 8; (5, 1): 4 7 8; (5, 2): 4 7 8; (7, 1): 4 7 8; }
    }

    /// Computes `N` pixels at a time, so that each input vector is loaded once for all windows over it.
    ///
    /// A last block of pixels or vector of channels overlaps the one before it.
    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    unsafe fn blocks<V: Vector, const K: usize, const STRIDE: usize, const N: usize>(
        self,
        range: Range<usize>,
    ) {
        let (channels, line, span) = (self.channels, *self.line, (N - 1) * STRIDE + K);
        for block in 0..range.len().div_ceil(N) {
            let x = (range.start + block * N).min(range.end - N);
            let first = (x * STRIDE).wrapping_sub(self.window.pad_before[1]);
            for vector in 0..channels.div_ceil(V::LANES) {
                let channel = (vector * V::LANES).min(channels - V::LANES);
                // SAFETY: only the outer `K / 2` columns of a block can be padding, and those are tested.
                unsafe {
                    let mut sums = [V::load(self.weights.add(channel)); N];
                    let mut weights = self.weights.add((1 + line.taps[0] * K) * channels + channel);
                    let corner = line.ring.wrapping_add(first.wrapping_mul(channels).wrapping_add(channel));
                    let mut row = line.first_row;
                    for _ in line.taps[0]..line.taps[1] {
                        let mut taps = [V::zero(); K];
                        for tap in &mut taps {
                            *tap = V::load(weights);
                            weights = weights.wrapping_add(channels);
                        }
                        let mut input = corner.wrapping_add(row);
                        unroll!(column < span => {
                            let inner = column >= K / 2 && column < span - K / 2;
                            if inner || first.wrapping_add(column) < line.input_width {
                                let value = V::load(input);
                                for tap in 0..K.min(column + 1) {
                                    let (pixel, rest) = ((column - tap) / STRIDE, (column - tap) % STRIDE);
                                    if rest == 0 && pixel < N {
                                        sums[pixel] = value.mul_add(taps[tap], sums[pixel]);
                                    }
                                }
                            }
                            input = input.wrapping_add(channels);
                        });
                        let _ = input;
                        row = line.after(row);
                    }
                    line.target.store(x * channels + channel, sums, V::LANES);
                }
            }
        }
    }

    /// Any window: one pixel at a time, with several vectors of channels to hide latency.
    #[inline(always)]
    unsafe fn general<V: Vector>(self, range: Range<usize>) {
        for x in range {
            let (taps, mut channel) = (self.window.slide(1).taps(x, self.line.input_width), 0);
            // SAFETY: the channels are within the pixel.
            unsafe {
                while channel + 4 * V::LANES <= self.channels {
                    self.pixel::<V, 4>(x, taps.clone(), channel, V::LANES);
                    channel += 4 * V::LANES;
                }
                while channel < self.channels {
                    self.pixel::<V, 1>(x, taps.clone(), channel, V::LANES.min(self.channels - channel));
                    channel += V::LANES;
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn pixel<V: Vector, const N: usize>(
        self,
        x: usize,
        taps: Range<usize>,
        channel: usize,
        lanes: usize,
    ) {
        let (channels, line, across) = (self.channels, self.line, self.window.slide(1));
        let mut sums = [V::zero(); N];
        // SAFETY: the taps lie on the input.
        unsafe {
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = V::load_first(self.weights.add(channel + index * V::LANES), lanes);
            }
            let mut row = line.first_row;
            for y in line.taps[0]..line.taps[1] {
                for tap in taps.clone() {
                    let input = line.ring.add(row + across.input(x, tap) * channels);
                    let weights = self.weights.add((1 + y * across.kernel + tap) * channels);
                    for (index, sum) in sums.iter_mut().enumerate() {
                        let at = channel + index * V::LANES;
                        *sum = V::load_first(input.add(at), lanes)
                            .mul_add(V::load_first(weights.add(at), lanes), *sum);
                    }
                }
                row = line.after(row);
            }
            Target { stride: V::LANES, ..line.target }.store(x * channels + channel, sums, lanes);
        }
    }
}
