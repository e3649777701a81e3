//! Images whose shape is NCHW or NHWC, and windows over them. Any dim order works, and channels-last is the fastest.

use super::fixed::int8;
use crate::support::prelude::*;
use crate::support::window::{Slide, Window, WindowArgs, entry};

pub struct Image<'a> {
    values: &'a [i8],
    batch: usize,
    pub channels: usize,
    size: [usize; 2],
    /// In the order of NCHW.
    strides: [usize; 4],
    is_nhwc: bool,
}

/// The place of one window.
pub struct Patch<'a> {
    image: &'a [i8],
    strides: &'a [usize],
    slides: &'a [Slide; 2],
    row: usize,
    column: usize,
}

impl<'a> Image<'a> {
    pub fn new(x: &Tensor<'a>, is_nhwc: bool) -> Result<Self> {
        let [batch, channels @ (1..), height @ (1..), width @ (1..)] = as_nchw(x.shape(), is_nhwc) else {
            bail!("an input of shape {:?} is not a batch of images", x.shape());
        };
        let strides = as_nchw(&x.strides(), is_nhwc);
        Ok(Self { values: int8("input", x)?, batch, channels, size: [height, width], strides, is_nhwc })
    }

    /// The windows that a transposed convolution's inputs add to. Its outputs take the place of a slide's inputs.
    pub fn spreads(&self, kernel: [usize; 2], args: WindowArgs, extra: &[i64]) -> Result<[Slide; 2]> {
        let [_, rows, columns] = Window::under(&self.size, &kernel, args, extra)?.axes;
        Ok([rows, columns])
    }

    /// The padding may also have four entries: top, left, bottom, right.
    pub fn slides(&self, kernel: [usize; 2], args: WindowArgs, ceil: bool) -> Result<[Slide; 2]> {
        let (before, after) =
            if args.padding.len() == 4 { args.padding.split_at(2) } else { (args.padding, args.padding) };
        let slide = |axis: usize| {
            let mut slide = Slide {
                input: self.size[axis],
                windows: 0,
                kernel: kernel[axis],
                stride: entry("stride", args.stride, axis, 2, 1)?,
                pad: entry("padding", before, axis, 2, 0)?,
                dilation: entry("dilation", args.dilation, axis, 2, 1)?,
            };
            let slack = if ceil { slide.stride - 1 } else { 0 };
            let padded = slide.input + slide.pad + entry("padding", after, axis, 2, 0)? + slack;
            let Some(room) = padded.checked_sub(slide.span()) else {
                bail!("the kernel {kernel:?} does not fit an input of size {:?}", self.size);
            };
            let last = room / slide.stride;
            slide.windows = last + usize::from(!ceil || last * slide.stride < slide.input + slide.pad);
            Ok(slide)
        };
        Ok([slide(0)?, slide(1)?])
    }

    /// Gives `out` the `value` of each of its pixels in each of its `channels`. There must be some.
    pub fn map_windows(
        &self,
        slides: &[Slide; 2],
        [channels, rows, columns]: [usize; 3],
        out: &mut TensorMut,
        value: &dyn Fn(&Patch, usize) -> i8,
    ) -> Result<()> {
        out.resize(&if self.is_nhwc {
            [self.batch, rows, columns, channels]
        } else {
            [self.batch, channels, rows, columns]
        })?;
        let (steps, out) = (as_nchw(&out.as_tensor().strides(), self.is_nhwc), out.data_mut::<i8>()?);
        for index in 0..out.len() / channels {
            let (item, row, column) = (index / columns / rows, index / columns % rows, index % columns);
            let image = &self.values[item * self.strides[0]..];
            let patch = Patch { image, strides: &self.strides, slides, row, column };
            let start = item * steps[0] + row * steps[2] + column * steps[3];
            (0..channels).for_each(|channel| out[start + channel * steps[1]] = value(&patch, channel));
        }
        Ok(())
    }
}

/// Sizes or strides in the order of NCHW; zeros unless they are four.
fn as_nchw(items: &[usize], is_nhwc: bool) -> [usize; 4] {
    let [a, b, c, d] = items.try_into().unwrap_or_default();
    if is_nhwc { [a, d, b, c] } else { [a, b, c, d] }
}

/// The channels, rows and columns of a result that has a pixel for each window.
pub fn windows(channels: usize, [down, across]: &[Slide; 2]) -> [usize; 3] {
    [channels, down.windows, across.windows]
}

impl Patch<'_> {
    /// As [`each_tap`](Self::each_tap), for the pixels that add to this one in a transposed convolution.
    pub fn each_source(&self, mut visit: impl FnMut(usize, &[i8])) {
        let [down, across] = self.slides;
        let source = |slide: &Slide, output: usize, tap: usize| {
            let reach = (output + slide.pad).checked_sub(tap * slide.dilation)?;
            Some(reach / slide.stride).filter(|&input| input * slide.stride == reach && input < slide.windows)
        };
        for (y, row) in (0..down.kernel).filter_map(|y| Some((y, source(down, self.row, y)?))) {
            for (x, column) in (0..across.kernel).filter_map(|x| Some((x, source(across, self.column, x)?))) {
                visit(y * across.kernel + x, &self.image[row * self.strides[2] + column * self.strides[3]..]);
            }
        }
    }

    /// How far apart a pixel's channels are.
    pub fn channel_step(&self) -> usize {
        self.strides[1]
    }

    /// For each tap that is not in the padding, calls `visit` with its number and the image from `channel` of its
    /// pixel on.
    #[inline]
    pub fn each_tap(&self, channel: usize, mut visit: impl FnMut(usize, &[i8])) {
        let [down, across] = self.slides;
        let columns = across.taps(self.column);
        for y in down.taps(self.row) {
            let start = channel * self.strides[1] + down.at(self.row, y) * self.strides[2];
            for x in columns.clone() {
                // Only a pool, which does not use the number, can have so many taps that it wraps.
                let tap = y.wrapping_mul(across.kernel).wrapping_add(x);
                visit(tap, &self.image[start + across.at(self.column, x) * self.strides[3]..]);
            }
        }
    }
}
