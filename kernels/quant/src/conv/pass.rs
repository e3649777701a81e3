//! The geometry that plain and transposed convolutions share.
//!
//! The outputs of a transposed convolution that have the same remainder by the stride use the same taps. So each
//! remainder is a plain convolution with a smaller filter, and no product with an inserted zero is computed.

use alloc::vec::Vec;

use pteron_compute::{ConvShape, Window};

use crate::scratch::volume;

/// There is a pass for each pair of remainders, so a file's strides must be bounded.
const MAX_TRANSPOSED_STRIDE: usize = 64;

/// One axis of a pass: its output `j` sums `taps` inputs, from `origin + j × stride` on, `dilation` apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub origin: isize,
    /// Its output `j` is the layer's `first_output + j × output_step`.
    pub first_output: usize,
    pub output_step: usize,
    /// Its tap `t` is the filter's `first_tap + t × tap_step`.
    first_tap: usize,
    tap_step: isize,
}

impl Axis {
    fn plain(window: &Window, axis: usize) -> Self {
        let (taps, stride, dilation) = (window.kernel[axis], window.stride[axis], window.dilation[axis]);
        let origin = -(window.pad_before[axis] as isize);
        Self { taps, stride, dilation, origin, first_output: 0, output_step: 1, first_tap: 0, tap_step: 1 }
    }

    fn transposed(window: &Window, axis: usize, remainder: usize) -> Self {
        let (stride, dilation) = (window.stride[axis], window.dilation[axis]);
        let reach = |tap: usize| (remainder + window.pad_before[axis]) as isize - (tap * dilation) as isize;
        // The taps that land on this remainder recur after the least number of dilations that makes whole strides.
        let period = (1..stride).find(|step| (step * (dilation % stride)) % stride == 0).unwrap_or(stride);
        let last = (0..window.kernel[axis]).rev().take(period).find(|&tap| reach(tap) % stride as isize == 0);
        let taps = last.map_or(0, |last| last / period + 1);
        Self {
            taps,
            stride: 1,
            dilation: if taps > 1 { dilation * period / stride } else { 1 },
            origin: last.map_or(0, |last| reach(last) / stride as isize),
            first_output: remainder,
            output_step: stride,
            first_tap: last.unwrap_or(0),
            tap_step: -(period as isize),
        }
    }

    pub(super) fn filter_tap(&self, tap: usize) -> usize {
        self.first_tap.wrapping_add_signed(tap as isize * self.tap_step)
    }

    /// The inputs from the first to the last that `outputs` neighbours touch; saturates.
    pub(super) fn span(&self, outputs: usize) -> usize {
        let window = self.taps.saturating_sub(1) * self.dilation + 1;
        outputs.saturating_sub(1).saturating_mul(self.stride).saturating_add(window)
    }

    /// The input under a tap. In the padding before the input it wraps round, and so exceeds any size.
    pub(super) fn input(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_add_signed(self.origin)
    }

    /// Of the `span` inputs from the origin on: how many are padding, the first real one, and how many are real.
    pub(super) fn overlap(&self, span: usize, size: usize) -> [usize; 3] {
        let before = self.origin.min(0).unsigned_abs().min(span);
        let first = (self.origin.max(0) as usize).min(size);
        [before, first, (span - before).min(size - first)]
    }
}

/// A plain convolution that computes some of a layer's outputs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pass {
    pub axes: [Axis; 2],
    /// A window is `runs[0] × runs[1]` runs of neighbouring bytes.
    pub runs: [usize; 2],
    /// The bytes in a run. It is read in steps of four, with zero weights for the excess.
    pub run_len: usize,
}

impl Pass {
    pub(super) fn all(
        shape: &ConvShape,
        transposed: bool,
        depthwise: bool,
        has_pairs: bool,
    ) -> Option<Vec<Self>> {
        let (window, inputs) = (&shape.window, shape.inputs / shape.groups);
        let pass = |axes @ [down, across]: [Axis; 2]| match () {
            // A run is two columns of one channel, in 16 bits.
            () if depthwise && has_pairs => {
                Self { axes, runs: [down.taps, across.taps.div_ceil(2)], run_len: 4 }
            }
            // A run is four rows of one channel, which have been interleaved.
            () if depthwise => Self { axes, runs: [down.taps.div_ceil(4), across.taps], run_len: 4 },
            () if shape.groups == 1 && across.dilation == 1 => {
                Self { axes, runs: [down.taps, across.taps.min(1)], run_len: volume(&[across.taps, inputs]) }
            }
            () => Self { axes, runs: [down.taps, across.taps], run_len: inputs },
        };
        if !transposed {
            return Some(alloc::vec![pass([0, 1].map(|axis| Axis::plain(window, axis)))]);
        }
        let [rows, columns] = window.stride;
        (rows.max(columns) <= MAX_TRANSPOSED_STRIDE).then(|| {
            let phase = |index| {
                [Axis::transposed(window, 0, index / columns), Axis::transposed(window, 1, index % columns)]
            };
            (0..rows * columns).map(|index| pass(phase(index))).collect()
        })
    }

    /// The rows of weights in a panel; saturates.
    pub(super) fn steps(&self) -> usize {
        volume(&[self.runs[0], self.runs[1], self.run_len.div_ceil(4)])
    }

    /// How many of the layer's rows and columns of output it computes.
    pub(super) fn outputs(&self, size: [usize; 2]) -> [usize; 2] {
        [0, 1].map(|axis| {
            size[axis].saturating_sub(self.axes[axis].first_output).div_ceil(self.axes[axis].output_step)
        })
    }

    /// The index, among the layer's output pixels, of the first that it computes in its row `y` of an image.
    pub(super) fn first_pixel(&self, [height, width]: [usize; 2], image: usize, y: usize) -> usize {
        let [down, across] = self.axes;
        (image * height + down.first_output + y * down.output_step) * width + across.first_output
    }

    /// Whether its outputs lie side by side.
    pub(super) fn is_dense(&self) -> bool {
        self.axes.iter().all(|axis| axis.output_step == 1)
    }
}
