//! Convolutions, with a multiplier and a shift for each channel of the result.

use super::fixed::{Levels, dot, int8, per_channel, rescale};
use super::image::{Image, Patch, windows};
use crate::support::prelude::*;
use crate::support::window::{Slide, WindowArgs};

kernels! {
    #[costly] #[added(12, 0)] "cortex_m::quantized_conv2d.out" => convolution::<false>,
    #[costly] "cortex_m::quantized_conv2d_nhwc.out" => convolution::<true>,
    #[costly] #[added(13, 0)] "cortex_m::quantized_depthwise_conv2d.out" => depthwise::<false>,
    #[costly] "cortex_m::quantized_depthwise_conv2d_nhwc.out" => depthwise::<true>,
    #[costly] #[added(14, 13)] "cortex_m::quantized_transpose_conv2d.out" => transposed::<false>,
    #[costly] "cortex_m::quantized_transpose_conv2d_nhwc.out" => transposed::<true>,
}

/// What all kinds are given.
struct Layer<'a> {
    slides: [Slide; 2],
    bias: Option<Tensor<'a>>,
    multipliers: Tensor<'a>,
    shifts: Tensor<'a>,
    levels: Levels,
}

impl Layer<'_> {
    /// `sum` gives the products for one window and channel.
    fn run(
        &self,
        image: &Image,
        sizes @ [channels, ..]: [usize; 3],
        out: &mut TensorMut,
        sum: &dyn Fn(&Patch, usize) -> i32,
    ) -> Result<()> {
        let bias = per_channel("bias", self.bias.as_ref(), channels)?;
        let multipliers = per_channel("multipliers", Some(&self.multipliers), channels)?;
        let shifts = per_channel("shifts", Some(&self.shifts), channels)?;
        image.map_windows(&self.slides, sizes, out, &|patch, channel| {
            let total = sum(patch, channel).wrapping_add(*bias.get(channel).unwrap_or(&0));
            self.levels.of(rescale(total, multipliers[channel], shifts[channel]))
        })
    }
}

fn filters<'a>(weight: &Tensor<'a>) -> Result<(&'a [i8], [usize; 4])> {
    match weight.shape().try_into() {
        Ok(shape) if weight.numel() > 0 && weight.is_row_major() => Ok((int8("weight", weight)?, shape)),
        _ => bail!("a weight of shape {:?} is not a row-major set of filters", weight.shape()),
    }
}

/// The weight is `[outputs, height, width, inputs of a group]`.
fn convolution<const NHWC: bool>(
    _: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    offset: i64,
    zero: i64,
    multipliers: Tensor,
    shifts: Tensor,
    min: i64,
    max: i64,
    _scratch: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (image, (weights, [outputs, height, width, depth])) = (Image::new(&x, NHWC)?, filters(&weight)?);
    let groups = image.channels / depth;
    ensure!(
        image.channels.is_multiple_of(depth) && outputs.is_multiple_of(groups),
        "a weight of shape {:?} does not fit {} channels",
        weight.shape(),
        image.channels
    );
    let slides = image.slides([height, width], WindowArgs { stride, padding, dilation }, false)?;
    let layer = Layer { slides, bias, multipliers, shifts, levels: Levels::new(zero, min, max)? };
    layer.run(&image, windows(outputs, &slides), &mut out, &|patch, channel| {
        let (filter, first) =
            (&weights[channel * height * width * depth..], channel / (outputs / groups) * depth);
        let mut sum = 0i32;
        patch.each_tap(first, |tap, x| {
            let weights = &filter[tap * depth..][..depth];
            sum = sum.wrapping_add(match patch.channel_step() {
                1 => dot(x, offset as i32, weights),
                step => dot(x.iter().step_by(step), offset as i32, weights),
            });
        });
        sum
    })
}

/// The weight is `[1, height, width, outputs]`.
fn depthwise<const NHWC: bool>(
    _: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    _depth_multiplier: Ignored,
    offset: i64,
    zero: i64,
    multipliers: Tensor,
    shifts: Tensor,
    min: i64,
    max: i64,
    _scratch: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (image, (weights, [one, height, width, outputs])) = (Image::new(&x, NHWC)?, filters(&weight)?);
    ensure!(
        one == 1 && outputs.is_multiple_of(image.channels),
        "a depthwise weight of shape {:?} does not fit {} channels",
        weight.shape(),
        image.channels
    );
    let slides = image.slides([height, width], WindowArgs { stride, padding, dilation }, false)?;
    let layer = Layer { slides, bias, multipliers, shifts, levels: Levels::new(zero, min, max)? };
    layer.run(&image, windows(outputs, &slides), &mut out, &|patch, channel| {
        let (mut sum, input) = (0i32, channel / (outputs / image.channels));
        patch.each_tap(input, |tap, x| {
            sum = sum.wrapping_add(dot(x, offset as i32, &[weights[tap * outputs + channel]]));
        });
        sum
    })
}

/// The weight is `[outputs, height, width, inputs]`.
fn transposed<const NHWC: bool>(
    _: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: &[i64],
    padding: &[i64],
    extra: &[i64],
    dilation: &[i64],
    offset: i64,
    zero: i64,
    multipliers: Tensor,
    shifts: Tensor,
    min: i64,
    max: i64,
    _scratch: Ignored,
    _output_scratch: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (image, (weights, [outputs, height, width, depth])) = (Image::new(&x, NHWC)?, filters(&weight)?);
    ensure!(
        image.channels == depth,
        "a weight of shape {:?} does not fit {} channels",
        weight.shape(),
        image.channels
    );
    let slides = image.spreads([height, width], WindowArgs { stride, padding, dilation }, extra)?;
    let layer = Layer { slides, bias, multipliers, shifts, levels: Levels::new(zero, min, max)? };
    layer.run(&image, [outputs, slides[0].input, slides[1].input], &mut out, &|patch, channel| {
        let mut sum = 0i32;
        patch.each_source(|tap, x| {
            let weights = &weights[(channel * height * width + tap) * depth..][..depth];
            sum =
                sum.wrapping_add(dot(x.iter().step_by(patch.channel_step().max(1)), offset as i32, weights));
        });
        sum
    })
}
