//! Depthwise convolution by dot products.
//!
//! A dot product wants four bytes of one channel side by side. So the input rows under an output row are
//! interleaved first, four at a time; each column of the filter is then one instruction. Processors that multiply
//! only 16-bit numbers take [`pairs`](super::pairs) instead.

use core::ops::Range;

use pteron_compute::tasks::{self, Shared, share, task_count};
use pteron_parallel::Parallel;

use super::tile::{Strip, Windows};
use super::{Conv, Job, Pass};
use crate::scratch::{Parts, volume};
use crate::simd::{MAX_BYTES, Register, outline, unroll, with_register};

/// The interleaved input of a band stays within this if it can: half of the first-level cache.
const BAND_BYTES: usize = 20 << 10;

impl Conv {
    /// The interleaved input of one output row and one panel; saturates.
    fn interleaved_row(&self, pass: &Pass, columns: usize) -> usize {
        let channels = self.shape.inputs.next_multiple_of(self.lanes).min(self.width * self.lanes);
        volume(&[pass.runs[0], pass.axes[1].span(columns), 4 * channels])
    }

    /// The room for a band's interleaved input, for outputs of up to `size`; saturates.
    pub(super) fn depthwise_len(&self, pass: &Pass, size: [usize; 2]) -> usize {
        self.interleaved_row(pass, pass.outputs(size)[1]).max(BAND_BYTES).saturating_add(4 * MAX_BYTES)
    }

    /// # Safety
    /// The job must have been checked, and have outputs. Each part must have the room of `depthwise_len`, or
    /// of `pairs_len`.
    pub(super) unsafe fn run_depthwise(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        parts: &Parts,
        threads: &dyn Parallel,
    ) {
        let ([rows, columns], batch) = (pass.outputs(job.output_size), job.size[0]);
        let most = match () {
            () if !pass.is_dense() => 1,
            () if self.has_pairs => self.paired_rows(pass, columns),
            () => BAND_BYTES / self.interleaved_row(pass, columns).max(1),
        };
        let bands = rows.div_ceil(most.max(1));
        let panels = self.shape.inputs.div_ceil(self.width * self.lanes);
        let units = batch * bands * panels;
        let tasks = task_count(threads, volume(&[batch, rows, columns, job.packed.len()])).min(units);
        let job = Shared::new(job);
        tasks::run(threads, true, tasks, &|index, worker| {
            for unit in share(units, tasks, index) {
                let (band, panel) = (unit / panels, unit % panels);
                let (image, rows) = (band / bands, share(rows, bands, band % bands));
                // SAFETY: the caller's contract; units have different outputs, and each worker its own part.
                with_register!(bytes self.isa, V => unsafe {
                    let (job, band, room) = (job.get(), (image, rows.clone()), parts.of(worker));
                    let windows = match const { V::HAS_PAIRS } {
                        true => self.pair::<V>(pass, job, band, panel, room),
                        false => self.interleave::<V>(pass, job, band, panel, room),
                    };
                    let first = pass.first_pixel(job.output_size, image, rows.start);
                    let (pixels, results) = (rows.len() * columns, self.results(pass, job, [image, first], panel));
                    Strip { windows, risks: None, pixels, results, upcoming: (core::ptr::null(), 0) }.run::<V, true>();
                });
            }
        });
    }

    /// Interleaves the input of some output rows of an image and one panel, and says where the windows lie.
    unsafe fn interleave<V: Register>(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        (image, rows): (usize, Range<usize>),
        panel: usize,
        scratch: &mut [u8],
    ) -> Windows {
        // SAFETY: the caller's contract.
        let zero = unsafe { self.zero(job, image) };
        let ([down, across], [_, height, width], channels) = (pass.axes, job.size, self.shape.inputs);
        let (first, outputs) = (panel * V::WIDTH * V::LANES, pass.outputs(job.output_size)[1]);
        let columns = (channels - first).min(V::WIDTH * V::LANES);
        let (span, pixel_len) = (across.span(outputs), 4 * columns.next_multiple_of(V::LANES));
        let ([before, start, len], line_len) = (across.overlap(span, width), span * pixel_len);
        let lines = &mut scratch[..rows.len() * pass.runs[0] * line_len + 4 * MAX_BYTES];
        let padding = [zero; MAX_BYTES];

        outline!(V, {
            let mut to = lines.as_mut_ptr();
            for y in rows.clone() {
                for taps in (0..down.taps).step_by(4) {
                    // A row that is padding, or that the filter lacks, reads this one register of zero points for every
                    // pixel.
                    let mut line = Line { rows: [padding.as_ptr(); 4], steps: [0; 4], columns, pixel_len };
                    // How many pixels can be loaded as whole registers without leaving the input.
                    let mut safe = len;
                    for tap in taps..down.taps.min(taps + 4) {
                        let y = down.input(y, tap);
                        if y < height && len > 0 {
                            let from =
                                &job.input[((image * height + y) * width + start) * channels + first..];
                            (line.rows[tap % 4], line.steps[tap % 4]) = (from.as_ptr(), channels);
                            if from.len() < len * channels + MAX_BYTES {
                                safe = safe.min(from.len().saturating_sub(MAX_BYTES) / channels);
                            }
                        }
                    }
                    // SAFETY: the line has `span` pixels, and spare room follows the last line.
                    unsafe {
                        to = fill::<V>(to, before * pixel_len, zero);
                        to = if down.taps - taps < 4 {
                            line.copy::<V, 3>(to, safe)
                        } else {
                            line.copy::<V, 4>(to, safe)
                        };
                        to = line.copy_carefully::<V>(to, len - safe);
                        to = fill::<V>(to, (span - before - len) * pixel_len, zero);
                    }
                }
            }
        });

        Windows {
            start: lines.as_ptr(),
            width: outputs,
            strides: [pass.runs[0] * line_len, if outputs > 1 { across.stride * pixel_len } else { 0 }],
            runs: pass.runs,
            run_strides: [line_len, if across.taps > 1 { across.dilation * pixel_len } else { 0 }],
            steps: 1,
        }
    }
}

/// Four input rows that are being interleaved.
struct Line {
    rows: [*const u8; 4],
    /// The distance between each row's pixels; 0 for padding.
    steps: [usize; 4],
    columns: usize,
    /// The bytes of an interleaved pixel.
    pixel_len: usize,
}

impl Line {
    /// Interleaves `count` pixels of `ROWS` rows, and returns where they end. It loads a whole panel's width.
    #[inline(always)]
    unsafe fn copy<V: Register, const ROWS: usize>(&mut self, mut to: *mut u8, count: usize) -> *mut u8 {
        for _ in 0..count {
            // SAFETY: the caller vouches for the rows and for the room.
            unsafe {
                let [a, b, c, _] = self.rows;
                let parts = V::interleave([a, b, c, self.rows[ROWS - 1]]);
                unroll!(part < V::WIDTH => {
                    if part * V::BYTES < self.pixel_len {
                        shifted(parts[part]).store(to.add(part * V::BYTES));
                    }
                });
                to = to.add(self.pixel_len);
            }
            unroll!(row < ROWS => { self.rows[row] = self.rows[row].wrapping_add(self.steps[row]) });
        }
        to
    }

    /// The same, loading only the panel's channels.
    #[inline(always)]
    unsafe fn copy_carefully<V: Register>(&self, mut to: *mut u8, count: usize) -> *mut u8 {
        for pixel in 0..count {
            let mut copies = [V::splat(0); 4];
            // SAFETY: the caller vouches for `columns` bytes of each pixel, and a register holds a panel's width.
            unsafe {
                unroll!(row < 4 => { copies[row] = V::load_first(self.rows[row].add(pixel * self.steps[row]), self.columns) });
                let rows = copies.each_ref().map(|copy| core::ptr::from_ref(copy).cast());
                to = Self { rows, ..*self }.copy::<V, 4>(to, 1);
            }
        }
        to
    }
}

/// Takes the input shift off each byte, once rather than for each window over it.
#[inline(always)]
fn shifted<V: Register>(bytes: V) -> V {
    if V::INPUT_SHIFT == 0 { bytes } else { bytes.inputs()[0] }
}

/// Writes `len` bytes, which are whole registers, and returns where they end.
#[inline(always)]
unsafe fn fill<V: Register>(to: *mut u8, len: usize, byte: u8) -> *mut u8 {
    // SAFETY: the caller vouches for the room.
    unsafe {
        for offset in (0..len).step_by(V::BYTES) {
            shifted(V::bytes(byte)).store(to.add(offset));
        }
        to.add(len)
    }
}
