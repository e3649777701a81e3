//! Pools, whose results have their inputs' scale. The padding takes no part.

use super::fixed::Levels;
use super::image::{Image, windows};
use crate::support::prelude::*;
use crate::support::window::{WindowArgs, entry};

kernels! {
    #[costly] #[added(4, 8)] "cortex_m::quantized_avg_pool2d.out" => average::<false>,
    #[costly] "cortex_m::quantized_avg_pool2d_nhwc.out" => average::<true>,
    #[costly] "cortex_m::quantized_max_pool2d.out" => largest::<false>,
    #[costly] "cortex_m::quantized_max_pool2d_nhwc.out" => largest::<true>,
}

fn kernel_of(sizes: &[i64]) -> Result<[usize; 2]> {
    Ok([entry("kernel", sizes, 0, 2, 1)?, entry("kernel", sizes, 1, 2, 1)?])
}

fn average<const NHWC: bool>(
    _: &mut Context,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil: Option<bool>,
    _zero: Ignored,
    _multiplier: Ignored,
    _shift: Ignored,
    _scratch: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let image = Image::new(&x, NHWC)?;
    let slides = image.slides(
        kernel_of(kernel)?,
        WindowArgs { stride, padding, dilation: &[1] },
        ceil == Some(true),
    )?;
    image.map_windows(&slides, windows(image.channels, &slides), &mut out, &|patch, channel| {
        let (mut sum, mut count) = (0i64, 0i64);
        patch.each_tap(channel, |_, x| (sum, count) = (sum + i64::from(x[0]), count + 1));
        // Halves go away from zero, as in CMSIS-NN.
        ((sum + sum.signum() * (count / 2)) / count.max(1)) as i8
    })
}

fn largest<const NHWC: bool>(
    _: &mut Context,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil: bool,
    zero: i64,
    out_zero: i64,
    min: i64,
    max: i64,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(zero == out_zero, "a max pool cannot move the zero point from {zero} to {out_zero}");
    let (image, levels) = (Image::new(&x, NHWC)?, Levels::new(0, min, max)?);
    let slides = image.slides(kernel_of(kernel)?, WindowArgs { stride, padding, dilation }, ceil)?;
    image.map_windows(&slides, windows(image.channels, &slides), &mut out, &|patch, channel| {
        let mut largest = i8::MIN;
        patch.each_tap(channel, |_, x| largest = largest.max(x[0]));
        levels.of(largest.into())
    })
}
