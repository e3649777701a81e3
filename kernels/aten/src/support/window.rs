//! The geometry of a window that slides over one to three axes.

use core::ops::Range;

use super::prelude::*;

/// Every length stays under this, so that sums of a few of them cannot overflow.
const LIMIT: usize = isize::MAX as usize / 8;

/// One axis. Tap `t` of window `w` lies on input `w × stride + t × dilation - pad`.
#[derive(Clone, Copy, PartialEq)]
pub struct Slide {
    pub input: usize,
    pub windows: usize,
    pub kernel: usize,
    pub stride: usize,
    pub pad: usize,
    pub dilation: usize,
}

impl Slide {
    const POINT: Self = Self { input: 1, windows: 1, kernel: 1, stride: 1, pad: 0, dilation: 1 };

    /// The inputs from a window's first tap to its last.
    pub fn span(&self) -> usize {
        (self.kernel - 1).saturating_mul(self.dilation).saturating_add(1)
    }

    /// The input under a tap that is not in the padding.
    #[inline]
    pub fn at(&self, window: usize, tap: usize) -> usize {
        window * self.stride + tap * self.dilation - self.pad
    }

    /// The taps of a window that are not in the padding.
    #[inline]
    pub fn taps(&self, window: usize) -> Range<usize> {
        self.inside(window * self.stride, self.dilation, self.kernel)
    }

    /// The windows in which a tap is not in the padding.
    #[inline]
    pub fn windows_of(&self, tap: usize) -> Range<usize> {
        self.inside(tap * self.dilation, self.stride, self.windows)
    }

    #[inline]
    fn inside(&self, start: usize, step: usize, count: usize) -> Range<usize> {
        let steps_to = |edge: usize| {
            let distance = edge.saturating_sub(start);
            count.min(if step == 1 { distance } else { distance.div_ceil(step) })
        };
        steps_to(self.pad)..steps_to(self.pad + self.input)
    }
}

/// The arguments that describe a window. A list of one number stands for all axes.
#[derive(Clone, Copy)]
pub struct WindowArgs<'a> {
    pub stride: &'a [i64],
    pub padding: &'a [i64],
    pub dilation: &'a [i64],
}

/// The entry for one axis of `rank`, in a list that has one for each or one for all.
pub fn entry(name: &str, list: &[i64], axis: usize, rank: usize, least: usize) -> Result<usize> {
    ensure!(list.len() == 1 || list.len() == rank, "the {name} {list:?} should have 1 or {rank} entries");
    let value = usize::try_from(list[axis % list.len()]).ok().filter(|value| (least..LIMIT).contains(value));
    value.ok_or_else(|| error!("the {name} {list:?} is out of range: each entry must be at least {least}"))
}

/// A window over three axes, of which only the last `rank` are real.
#[derive(Clone, Copy, PartialEq)]
pub struct Window {
    pub axes: [Slide; 3],
    rank: usize,
}

impl Window {
    fn new(
        kernel: &[usize],
        args: WindowArgs,
        fit: &dyn Fn(usize, &mut Slide) -> Result<()>,
    ) -> Result<Self> {
        let (rank, mut axes) = (kernel.len(), [Slide::POINT; 3]);
        ensure!((1..=3).contains(&rank), "a window has 1 to 3 axes, not {rank}");
        ensure!(!kernel.contains(&0), "the kernel {kernel:?} is empty");
        for (axis, slide) in axes[3 - rank..].iter_mut().enumerate() {
            slide.kernel = kernel[axis];
            slide.stride = entry("stride", args.stride, axis, rank, 1)?;
            slide.pad = entry("padding", args.padding, axis, rank, 0)?;
            slide.dilation = entry("dilation", args.dilation, axis, rank, 1)?;
            ensure!(
                slide.span() < LIMIT,
                "the kernel {kernel:?} with dilation {:?} is too large",
                args.dilation
            );
            fit(axis, slide)?;
        }
        Ok(Self { axes, rank })
    }

    /// The windows that fit on `input`. With `ceil`, the last may hang over the end.
    pub fn over(input: &[usize], kernel: &[usize], args: WindowArgs, ceil: bool) -> Result<Self> {
        Self::new(kernel, args, &|axis, slide| {
            slide.input = input[axis];
            ensure!(slide.input < LIMIT, "an input of size {input:?} is too large");
            let slack = if ceil { slide.stride - 1 } else { 0 };
            let Some(room) = (slide.input + 2 * slide.pad + slack).checked_sub(slide.span()) else {
                let WindowArgs { padding, dilation, .. } = args;
                bail!(
                    "the kernel {kernel:?} with dilation {dilation:?} does not fit an input of size {input:?} \
                     with padding {padding:?}"
                );
            };
            let last = room / slide.stride;
            slide.windows = last + usize::from(!ceil || last * slide.stride < slide.input + slide.pad);
            Ok(())
        })
    }

    /// The input on which `windows` fit with `extra` to spare: the result of a transposed convolution.
    pub fn under(windows: &[usize], kernel: &[usize], args: WindowArgs, extra: &[i64]) -> Result<Self> {
        Self::new(kernel, args, &|axis, slide| {
            let extra = entry("output padding", extra, axis, kernel.len(), 0)?;
            slide.windows = windows[axis];
            let reach = slide.windows.wrapping_sub(1).saturating_mul(slide.stride);
            let size = (reach < LIMIT).then(|| (reach + slide.span() + extra).checked_sub(2 * slide.pad));
            slide.input = size.flatten().ok_or_else(|| {
                let WindowArgs { stride, padding, .. } = args;
                error!("size {windows:?}, kernel {kernel:?}, stride {stride:?} and padding {padding:?} give no output")
            })?;
            Ok(())
        })
    }

    /// `leading`, followed by one size for each real axis.
    pub fn shape(&self, leading: &[usize], size: fn(&Slide) -> usize) -> Result<Shape> {
        leading.spliced(leading.len(), 0, &self.axes.each_ref().map(size)[3 - self.rank..])
    }

    pub fn inputs(&self) -> usize {
        volume(&self.axes.map(|slide| slide.input))
    }

    pub fn windows(&self) -> usize {
        volume(&self.axes.map(|slide| slide.windows))
    }

    pub fn taps(&self) -> usize {
        volume(&self.axes.map(|slide| slide.kernel))
    }
}
