//! Pictures.

use image::imageops::{self, FilterType};
use pteron::{DType, Result, TensorInfo, ensure};
use pteron_models::picture::{self, Layout, MAX_PIXELS, Transform};

use super::fit::Target;
use super::normalize::Normalize;
use crate::array::Array;
use crate::number::Number;
use crate::{memory, side_files};

const WHITE: u32 = u16::MAX as u32;

/// Follows the model's side files, or else stretches the picture to the input's size. Transparent parts are white, unless the model takes alpha.
pub fn read(file: &[u8], info: &TensorInfo, target: &Target) -> Result<Array> {
    let mut shape = target.shape.unwrap_or(info.shape()).to_vec();
    if info.is_dynamic() && target.shape.is_none() && shape.len() == 4 {
        shape[0] = 1;
    }
    let layout = Layout::of(&shape).map_err(|why| why.within(format_args!("it is a picture")))?;
    let Layout { channels, height, width, is_planar } = layout;
    let (dtype, area) = (info.dtype(), height * width);
    ensure!(
        dtype.is_float() || (dtype == DType::U8 && target.normalize.is_none()),
        InvalidInput,
        "a picture becomes floats, or uint8 without --normalize, but the input is {dtype}"
    );
    let Normalize { mean, std } = target.normalize.unwrap_or(&Normalize::UNIT);
    ensure!(
        channels > 1 || (*mean == [mean[0]; 3] && *std == [std[0]; 3]),
        InvalidInput,
        "the model takes a grey picture, so --normalize needs one MEAN,STD"
    );

    let decoded = picture::decode(file, memory::ensure_room)?;
    if let Some((model, is_followed)) = target.beside.filter(|_| target.normalize.is_none())
        && let Some(transform) = Transform::read(&side_files::open(model)?, layout)?
    {
        is_followed.set(true);
        target.note("prepared as the configuration beside the model says; --normalize overrides that");
        let transform = if dtype == DType::U8 { transform.unnormalised() } else { transform };
        let number = |value: f32| {
            if dtype == DType::U8 { Number::Int(value as i128) } else { Number::Float(value.into()) }
        };
        return Array::from_numbers(dtype, shape, transform.apply(&decoded.into())?.into_iter().map(number));
    }
    let mut picture = decoded.into_rgba16();
    if channels < 4 {
        for pixel in picture.pixels_mut().filter(|pixel| pixel[3] != u16::MAX) {
            let alpha = u32::from(pixel[3]);
            pixel.0 = pixel.0.map(|value| (u32::from(value) * alpha / WHITE + WHITE - alpha) as u16);
        }
    }
    // Models of colour pictures are trained on several scales, and the wrong one gives plausible, wrong answers.
    if dtype.is_float() && target.normalize.is_none() {
        ensure!(
            channels == 1 && picture.pixels().all(|pixel| pixel[0] == pixel[1] && pixel[1] == pixel[2]),
            InvalidInput,
            "the file does not say how the model wants colours scaled; add --normalize unit (0 to 1), imagenet \
             (most classifiers), 0.5,0.5 (-1 to 1), raw (0 to 255) or another MEAN,STD"
        );
    }
    if picture.dimensions() != (width as u32, height as u32) {
        target.note(format_args!(
            "resized from {}x{} to {width}x{height}",
            picture.width(),
            picture.height()
        ));
        if u64::from(picture.width()) * height as u64 > MAX_PIXELS / 4 {
            // Resizing goes down first and across second, which would make a very wide strip huge.
            picture = imageops::resize(&picture, width as u32, picture.height(), FilterType::Triangle);
        }
        picture = imageops::resize(&picture, width as u32, height as u32, FilterType::Triangle);
    }

    let numbers = (0..area * channels).map(|index| {
        let (pixel, channel) =
            if is_planar { (index % area, index / area) } else { (index / channels, index % channels) };
        let unit = |channel: usize| f64::from(picture.as_raw()[4 * pixel + channel]) / f64::from(WHITE);
        let value =
            if channels == 1 { 0.299 * unit(0) + 0.587 * unit(1) + 0.114 * unit(2) } else { unit(channel) };
        match (dtype, channel) {
            (DType::U8, _) => Number::Int((value * 255.0).round() as i128),
            (_, 3) => Number::Float(value),
            _ => Number::Float((value - mean[channel]) / std[channel]),
        }
    });
    Array::from_numbers(dtype, shape, numbers)
}
