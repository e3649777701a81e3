//! A depthwise layer's input as pairs of 16-bit numbers: a channel of one pixel, and of the pixel under the next tap.
//!
//! Two columns of a filter's row are then one product. Output rows share the lines that they have in common.

use core::ops::Range;

use super::pass::Axis;
use super::tile::Windows;
use super::{Conv, Job, Pass};
use crate::scratch::volume;
use crate::simd::{MAX_BYTES, Register, outline, unroll};

/// The lines of a band stay within this if they can.
const BAND_BYTES: usize = 48 << 10;

/// With an even stride, pairs start only on even pixels.
fn spacing(across: &Axis) -> usize {
    2 - across.stride % 2
}

/// The pairs in a line for so many outputs; saturates.
fn line_pairs(pass: &Pass, outputs: usize) -> usize {
    let mut starts = pass.axes[1];
    (starts.taps, starts.dilation) = (pass.runs[1], starts.dilation.saturating_mul(2));
    starts.span(outputs).div_ceil(spacing(&starts))
}

impl Conv {
    fn line_len(&self, pass: &Pass, outputs: usize) -> usize {
        volume(&[line_pairs(pass, outputs), 4, self.width * self.lanes])
    }

    /// The most output rows in a band. However tall a window is, at least half of a band's lines are new.
    pub(super) fn paired_rows(&self, pass: &Pass, outputs: usize) -> usize {
        let window = pass.axes[0].span(1);
        (BAND_BYTES / self.line_len(pass, outputs)).saturating_sub(window).max(window) / pass.axes[0].stride
            + 1
    }

    /// The room for a band's lines, for outputs of up to `size`; saturates.
    pub(super) fn pairs_len(&self, pass: &Pass, size: [usize; 2]) -> usize {
        let [rows, columns] = pass.outputs(size);
        let band = |rows| volume(&[pass.axes[0].span(rows), self.line_len(pass, columns)]);
        band(rows).min(band(1).saturating_mul(2).max(BAND_BYTES)).saturating_add(4 * MAX_BYTES)
    }

    /// Makes the lines under some output rows of an image and one panel, and says where the windows lie.
    ///
    /// # Safety
    /// The job must have been checked.
    pub(super) unsafe fn pair<V: Register>(
        &self,
        pass: &Pass,
        job: &Job<'_>,
        (image, rows): (usize, Range<usize>),
        panel: usize,
        scratch: &mut [u8],
    ) -> Windows {
        let ([down, across], [_, height, width], channels) = (pass.axes, job.size, self.shape.inputs);
        let (whole, outputs) = (V::WIDTH * V::LANES, pass.outputs(job.output_size)[1]);
        let (pair_len, spacing, count) = (4 * whole, spacing(&across), line_pairs(pass, outputs));
        let (line_len, input) = (count * pair_len, &job.input[(panel * whole).min(job.input.len())..]);
        let lines = &mut scratch[..down.span(rows.len()) * line_len];
        // SAFETY: the caller's contract.
        let padding = [unsafe { self.zero(job, image) }; MAX_BYTES];
        // A whole panel's width is loaded, which after the input's last pixels only a copy has room for.
        let (mut end, copied) = ([0; 2 * MAX_BYTES], input.len().saturating_sub(whole));
        end[..input.len() - copied].copy_from_slice(&input[copied..]);

        // The pairs of which both pixels are real. Those around them are looked at one by one.
        let [before, start, len] = across.overlap(count * spacing, width.saturating_sub(across.dilation));
        let inner = before.div_ceil(spacing)..(before + len).div_ceil(spacing);
        outline!(
            V,
            for (index, line) in lines.chunks_exact_mut(line_len).enumerate() {
                let y = down.input(rows.start, 0).wrapping_add(index);
                let (row, width) = if y < height { ((image * height + y) * width, width) } else { (0, 0) };
                let pixel = |pair: usize, tap: usize| {
                    let x = across.input(0, tap).wrapping_add(pair * spacing);
                    match row.wrapping_add(x).wrapping_mul(channels) {
                        _ if x >= width => padding.as_ptr(),
                        at if at >= copied => end.as_ptr().wrapping_add(at - copied),
                        at => input.as_ptr().wrapping_add(at),
                    }
                };
                let is_plain = width > 0
                    && !inner.is_empty()
                    && (row + start + len - 1 + across.dilation) * channels < copied;
                let mut pair = 0;
                while pair < count {
                    let run = if is_plain && pair == inner.start { inner.len() } else { 1 };
                    let (mut from, step) = ([pixel(pair, 0), pixel(pair, 1)], spacing * channels);
                    for to in line[pair * pair_len..][..run * pair_len].chunks_exact_mut(V::WIDTH * V::BYTES)
                    {
                        // SAFETY: both pixels have a panel's width.
                        let parts = unsafe { V::interleave_pairs(from) };
                        unroll!(part < V::WIDTH => { parts[part].write(&mut to[part * V::BYTES..][..V::BYTES]) });
                        from = [from[0].wrapping_add(step), from[1].wrapping_add(step)];
                    }
                    pair += run;
                }
            }
        );

        // A stride that is never taken may be of any size.
        let taken = |times: usize, steps: usize, len: usize| if times > 1 { steps * len } else { 0 };
        Windows {
            start: lines.as_ptr(),
            width: outputs,
            strides: [
                taken(rows.len(), down.stride, line_len),
                taken(outputs, across.stride / spacing, pair_len),
            ],
            runs: pass.runs,
            run_strides: [
                taken(pass.runs[0], down.dilation, line_len),
                taken(pass.runs[1], across.dilation, 2 / spacing * pair_len),
            ],
            steps: 1,
        }
    }
}
