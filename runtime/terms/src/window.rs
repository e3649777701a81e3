//! The geometry of a window that slides over an image.

use core::ops::Range;

/// A sliding window. Each field is `[vertical, horizontal]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    /// The number of taps.
    pub kernel: [usize; 2],
    /// The distance between windows.
    pub stride: [usize; 2],
    /// The distance between taps.
    pub dilation: [usize; 2],
    /// The padding at the top and on the left.
    pub pad_before: [usize; 2],
    /// The padding at the bottom and on the right.
    pub pad_after: [usize; 2],
}

/// Sizes stay under this, so that sums of a few of them cannot overflow.
const LIMIT: usize = isize::MAX as usize / 4;

impl Window {
    /// A dense window that moves by one pixel and is not padded.
    pub const fn new(kernel: [usize; 2]) -> Self {
        Self { kernel, stride: [1; 2], dilation: [1; 2], pad_before: [0; 2], pad_after: [0; 2] }
    }

    /// Whether no kernel size, stride or dilation is 0, and nothing is absurdly large.
    #[inline]
    pub fn is_valid(&self) -> bool {
        (0..2).all(|axis| {
            let Slide { kernel, stride, dilation, pad } = self.slide(axis);
            let largest = kernel.saturating_mul(dilation).max(stride).max(pad).max(self.pad_after[axis]);
            kernel.min(stride).min(dilation) > 0 && largest < LIMIT
        })
    }

    /// The height and width of the output of a convolution or pooling.
    ///
    /// `None` if the window is not valid, or is larger than the padded input.
    #[inline]
    pub fn output_size(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        let size = |axis: usize| {
            let padded = input[axis] + self.pad_before[axis] + self.pad_after[axis];
            Some(padded.checked_sub(self.slide(axis).span(1))? / self.stride[axis] + 1)
        };
        (self.is_valid() && input[0].max(input[1]) < LIMIT).then(|| Some([size(0)?, size(1)?]))?
    }

    /// The height and width of the output of a transposed convolution, which `extra` extends at the end.
    ///
    /// `None` if the window is not valid, the input is empty, or the padding is larger than the output.
    pub fn transposed_size(&self, input: [usize; 2], extra: [usize; 2]) -> Option<[usize; 2]> {
        let size = |axis: usize| {
            let full = self.slide(axis).span(input[axis]).saturating_add(extra[axis]);
            (input[axis] > 0 && full < LIMIT)
                .then(|| full.checked_sub(self.pad_before[axis] + self.pad_after[axis]))?
        };
        self.is_valid().then(|| Some([size(0)?, size(1)?]))?
    }

    /// The output size, for entry points that require one.
    #[track_caller]
    pub fn fit(&self, input: [usize; 2]) -> [usize; 2] {
        self.output_size(input).expect("the window does not fit the input")
    }

    /// One of its axes.
    #[inline(always)]
    pub fn slide(&self, axis: usize) -> Slide {
        Slide {
            kernel: self.kernel[axis],
            stride: self.stride[axis],
            dilation: self.dilation[axis],
            pad: self.pad_before[axis],
        }
    }

    /// Whether a window is just its pixel.
    #[inline]
    pub fn is_pointwise(&self) -> bool {
        Self { dilation: [1; 2], ..*self } == Self::new([1, 1])
    }

    /// The same window with its axes exchanged.
    #[inline]
    pub fn turned(&self) -> Self {
        let [kernel, stride, dilation, pad_before, pad_after] =
            [self.kernel, self.stride, self.dilation, self.pad_before, self.pad_after].map(|[y, x]| [x, y]);
        Self { kernel, stride, dilation, pad_before, pad_after }
    }
}

/// What a window is reduced to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The largest input, or NaN if there is one. Padding never wins.
    Max,
    /// The mean of the inputs; padding does not count. A window that is all padding gives 0.
    Average,
    /// The mean of all taps, with padding as zeros.
    AverageWithPadding,
}

/// What a convolution is, apart from its weights and the size of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvShape {
    /// How the filter moves.
    pub window: Window,
    /// The number of groups, which divides both numbers of channels.
    pub groups: usize,
    /// The input channels of all groups together.
    pub inputs: usize,
    /// The output channels of all groups together.
    pub outputs: usize,
}

impl ConvShape {
    /// Whether the window is valid and the groups divide the channels.
    #[inline]
    pub fn is_valid(&self) -> bool {
        let divides = |channels: usize| channels.checked_rem(self.groups) == Some(0);
        self.window.is_valid() && divides(self.inputs) && divides(self.outputs)
    }

    /// The axes of the filter: `[outputs, kernel height, kernel width, inputs / groups]`.
    ///
    /// # Panics
    /// If the shape is not valid.
    #[inline]
    pub fn filter_shape(&self) -> [usize; 4] {
        assert!(self.is_valid(), "the convolution's shape is not valid");
        [self.outputs, self.window.kernel[0], self.window.kernel[1], self.inputs / self.groups]
    }
}

/// One axis of a window.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Slide {
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad: usize,
}

impl Slide {
    /// The inputs from the first to the last that `outputs` neighbouring windows touch; saturates.
    #[inline]
    pub fn span(&self, outputs: usize) -> usize {
        outputs
            .saturating_sub(1)
            .saturating_mul(self.stride)
            .saturating_add((self.kernel - 1) * self.dilation + 1)
    }

    /// The input under a tap. In the padding before the input it wraps round, and so exceeds any size.
    #[inline(always)]
    pub fn input(&self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.pad)
    }

    /// The taps of window `output` that lie on an input of `size`.
    #[inline(always)]
    pub fn taps(&self, output: usize, size: usize) -> Range<usize> {
        inside(output * self.stride, self.dilation, self.kernel, self.pad, size)
    }
}

/// Those `i < count` for which `start + i × step - pad` lies in `0..size`.
#[inline(always)]
pub fn inside(start: usize, step: usize, count: usize, pad: usize, size: usize) -> Range<usize> {
    let steps_to = |edge: usize| {
        let distance = edge.saturating_sub(start);
        count.min(if step == 1 { distance } else { distance.div_ceil(step) })
    };
    steps_to(pad)..steps_to(pad + size)
}
