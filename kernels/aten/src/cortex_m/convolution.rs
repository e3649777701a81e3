//! Convolutions, with a multiplier and a shift for each channel of the result.

use super::fixed::{Levels, dot, int8, per_channel, rescale};
use super::image::{Image, Patch};
use crate::support::prelude::*;
use crate::support::window::WindowArgs;

kernels! {
    #[costly] "cortex_m::quantized_conv2d.out" => convolution,
    #[costly] "cortex_m::quantized_depthwise_conv2d.out" => depthwise,
}

/// What both kinds are given.
struct Layer<'a> {
    window: WindowArgs<'a>,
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
        kernel: [usize; 2],
        channels: usize,
        out: &mut TensorMut,
        sum: &dyn Fn(&Patch, usize) -> i32,
    ) -> Result<()> {
        let bias = per_channel("bias", self.bias.as_ref(), channels)?;
        let multipliers = per_channel("multipliers", Some(&self.multipliers), channels)?;
        let shifts = per_channel("shifts", Some(&self.shifts), channels)?;
        image.map_windows(&image.slides(kernel, self.window, false)?, channels, out, &|patch, channel| {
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
fn convolution(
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
    let (image, (weights, [outputs, height, width, depth])) = (Image::new(&x)?, filters(&weight)?);
    let groups = image.channels / depth;
    ensure!(
        image.channels.is_multiple_of(depth) && outputs.is_multiple_of(groups),
        "a weight of shape {:?} does not fit {} channels",
        weight.shape(),
        image.channels
    );
    let window = WindowArgs { stride, padding, dilation };
    let layer = Layer { window, bias, multipliers, shifts, levels: Levels::new(zero, min, max)? };
    layer.run(&image, [height, width], outputs, &mut out, &|patch, channel| {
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
fn depthwise(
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
    let (image, (weights, [one, height, width, outputs])) = (Image::new(&x)?, filters(&weight)?);
    ensure!(
        one == 1 && outputs.is_multiple_of(image.channels),
        "a depthwise weight of shape {:?} does not fit {} channels",
        weight.shape(),
        image.channels
    );
    let window = WindowArgs { stride, padding, dilation };
    let layer = Layer { window, bias, multipliers, shifts, levels: Levels::new(zero, min, max)? };
    layer.run(&image, [height, width], outputs, &mut out, &|patch, channel| {
        let (mut sum, input) = (0i32, channel / (outputs / image.channels));
        patch.each_tap(input, |tap, x| {
            sum = sum.wrapping_add(dot(x, offset as i32, &[weights[tap * outputs + channel]]));
        });
        sum
    })
}
