//! Dense and grouped convolution, a band of output rows at a time.
//!
//! Where a window would reach padding, the band's input is first copied with its padding. Bytes are cheap to
//! copy, and then every window has the same shape and a row of it is one run, however few the channels.

use core::ops::Range;

use pteron_compute::tasks::{self, Shared, share, task_count};
use pteron_parallel::Parallel;

use super::risks::{self, Risks};
use super::tile::{Strip, Windows};
use super::{Conv, HEADER, Job, Pass, Precision};
use crate::scratch::{Parts, volume};
use crate::simd::{Register, outline, with_register};

/// The input of a band stays within this if it can: a part of the second-level cache.
const BAND_BYTES: usize = 256 << 10;
/// With weights under this, all panels stay in the first-level cache, and so should a band.
const SMALL_WEIGHTS: usize = 24 << 10;
/// The input and output of such a band.
const SMALL_BAND_BYTES: usize = 16 << 10;
/// Fewer pixels than this do not pay for starting a band.
const BAND_PIXELS: usize = 96;
/// A run is read in steps of four bytes.
const OVER_READ: usize = 3;

impl Conv {
    /// The room for a band's padded input, for outputs of up to `size`; saturates.
    pub(super) fn dense_len(&self, pass: &Pass, size: [usize; 2]) -> usize {
        if self.extra.is_none() && self.reads_in_place(pass) {
            return 0;
        }
        let [rows, columns] = pass.outputs(size);
        let band = |rows| volume(&[pass.axes[0].span(rows), pass.axes[1].span(columns), self.shape.inputs]);
        band(rows).min(band(1).saturating_mul(2).max(BAND_BYTES)).saturating_add(OVER_READ)
    }

    /// A run that is not whole steps is over-read, and only a copy has room for that after its last pixel.
    fn reads_in_place(&self, pass: &Pass) -> bool {
        let window = &self.shape.window;
        self.extra.is_none()
            && [window.pad_before, window.pad_after] == [[0; 2]; 2]
            && pass.run_len.is_multiple_of(4)
    }

    /// # Safety
    /// The job must have been checked, and have outputs. Each part must have the room of `dense_len` and
    /// `widened_len`.
    pub(super) unsafe fn run_dense(&self, pass: &Pass, job: &Job<'_>, parts: &Parts, threads: &dyn Parallel) {
        let ([down, across], [rows, columns]) = (pass.axes, pass.outputs(job.output_size));
        let (batch, [groups, outputs]) = (job.size[0], self.groups());
        let panels = groups * outputs.div_ceil(self.width * self.lanes);
        let row_len = volume(&[across.span(columns), self.shape.inputs]);
        // However tall a window is, at least half of a band's copy is new.
        let mut most =
            (BAND_BYTES / row_len).saturating_sub(down.span(1)).max(down.span(1)) / down.stride + 1;
        if job.packed.len() <= SMALL_WEIGHTS {
            let each = volume(&[row_len, down.stride])
                .saturating_add(columns * self.shape.outputs * job.finish.element());
            most = most.min((SMALL_BAND_BYTES / each).max(BAND_PIXELS.div_ceil(columns)));
        }

        // Threads share whichever is larger, the weights or the input, and each reads all of the other.
        let pixels = batch * rows * columns;
        let tasks = task_count(threads, volume(&[pixels.max(16), job.packed.len()]) / 4);
        let by_panels = job.packed.len() > job.input.len() && panels >= 2 * threads.threads().min(tasks);
        let mut bands = rows.div_ceil(most);
        if !by_panels && tasks > 1 {
            let wanted = tasks.min(pixels / BAND_PIXELS).max(threads.threads());
            bands = bands.max(wanted.div_ceil(batch)).next_multiple_of(threads.threads()).min(rows);
        }
        let cuts =
            tasks.min(if by_panels { tasks } else { threads.threads() }).div_ceil(batch * bands).min(panels);

        // SAFETY: the caller's contract.
        let widens = unsafe { self.widening_pays(pass, job, rows / bands * columns) };
        let job = Shared::new(job);
        tasks::run(threads, tasks > 1, cuts * batch * bands, &|index, worker| {
            let (cut, band) = (index / (batch * bands), index % (batch * bands));
            let (rows, panels) = (share(rows, bands, band % bands), share(panels, cuts, cut));
            // SAFETY: the caller's contract; tasks have different outputs, and each worker its own part.
            unsafe { self.band(pass, job.get(), (band / bands, rows), panels, widens, parts.of(worker)) }
        });
    }

    unsafe fn band(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        (image, rows): (usize, Range<usize>),
        panels: Range<usize>,
        widens: bool,
        scratch: &mut [u8],
    ) {
        let ([down, across], width) = (pass.axes, pass.outputs(job.output_size)[1]);
        let (channels, [groups, outputs]) = (self.shape.inputs, self.groups());
        let (room, scratch) = scratch.split_at_mut(self.widened_len(pass));
        let (source, row_len) = if self.reads_in_place(pass) {
            let row_len = job.size[2] * channels;
            (&job.input[(image * job.size[1] + rows.start * down.stride) * row_len..], row_len)
        } else {
            let row_len = across.span(width) * channels;
            let padded = &mut scratch[..down.span(rows.len()) * row_len + OVER_READ];
            // SAFETY: the caller's contract.
            self.pad(pass, job, [image, rows.start], (row_len, unsafe { self.zero(job, image) }), padded);
            (&*padded, row_len)
        };
        // A stride that is never taken may be of any size.
        let strides = [down.stride.wrapping_mul(row_len), across.stride.wrapping_mul(channels)];
        let run_strides = [volume(&[down.dilation, row_len]), volume(&[across.dilation, channels])];
        let run_strides = [0, 1].map(|axis| if pass.runs[axis] > 1 { run_strides[axis] } else { 0 });
        let (start, steps) = (source.as_ptr(), pass.run_len.div_ceil(4));
        let mut windows = Windows { start, width, strides, runs: pass.runs, run_strides, steps };
        // A column of pixels, as in a linear layer, is walked as one endless row, which is the tile's quick case.
        if width == 1 {
            (windows.width, windows.strides[1]) = (usize::MAX, strides[0]);
        }
        let first = |row: usize| [image, pass.first_pixel(job.output_size, image, rows.start + row)];
        let (pixels, mut risks) = (rows.len() * width, None);
        if let Precision::Static { input, .. } = self.precision
            && pass.runs == [1; 2]
            && pixels > 1
            && risks::pays(steps, panels.len())
        {
            with_register!(bytes self.isa, V => if const { V::HAS_MILD_STEPS } {
                let room = &mut *room;
                risks = outline!(V, Risks::new::<V>(windows, (source, input.zero), pixels, room));
            });
        }
        if widens && risks.is_none() {
            let results = |pixel, panel| self.results(pass, job, [image, first(0)[1] + pixel], panel);
            // SAFETY: the windows lie in the source, and the rest was checked.
            return unsafe { self.widened((windows, source), pixels, panels, &results, room) };
        }

        let (whole, together) = (self.width * self.lanes, if pass.is_dense() { rows.len() } else { 1 });
        for panel in panels {
            let start = start.wrapping_add(panel / outputs.div_ceil(whole) * (channels / groups));
            for row in (0..rows.len()).step_by(together) {
                let (results, pixels) = (self.results(pass, job, first(row), panel), together * width);
                let panel_len = results.columns.next_multiple_of(self.lanes) * 4 * (HEADER + pass.steps());
                let strip = Strip {
                    windows: Windows { start: start.wrapping_add(row * strides[0]), ..windows },
                    risks,
                    pixels,
                    results,
                    // What follows is the next panel or, as layers are packed in order, the next layer.
                    upcoming: (results.panel.wrapping_add(panel_len), (24 * whole).div_ceil(pixels).min(64)),
                };
                // SAFETY: the windows lie in the input or its padded copy, and the rest was checked.
                with_register!(bytes self.isa, V => unsafe { strip.run::<V, false>() });
            }
        }
    }

    /// Copies the input of an image's output rows from `first` on, with its padding.
    fn pad(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        [image, first]: [usize; 2],
        (row_len, zero): (usize, u8),
        padded: &mut [u8],
    ) {
        let ([down, across], [_, height, width], channels) = (pass.axes, job.size, self.shape.inputs);
        let [before, start, len] = across.overlap(row_len / channels, width).map(|pixels| pixels * channels);
        let rows = padded.len() - OVER_READ;
        for (index, row) in padded[..rows].chunks_exact_mut(row_len).enumerate() {
            let y = down.input(first, 0).wrapping_add(index);
            if y < height {
                row[..before].fill(zero);
                row[before..][..len]
                    .copy_from_slice(&job.input[(image * height + y) * width * channels + start..][..len]);
                row[before + len..].fill(zero);
            } else {
                row.fill(zero);
            }
        }
    }
}
