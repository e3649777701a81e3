//! PNG and JPEG pictures.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader};
use pteron::{DType, Result, TensorInfo, bail, ensure, error};

use super::fit::Target;
use super::normalize::Normalize;
use crate::array::Array;
use crate::memory;
use crate::number::Number;

/// More than any camera's picture, and about 1.5 GB to work on.
const MAX_PIXELS: u64 = 1 << 27;
/// More than either format can encode: PNG's one-bit pixels deflate to about 8,256 a byte.
const MAX_PIXELS_PER_BYTE: u64 = 10_000;
/// What decoding, turning and widening hold at once.
const WORK_BYTES_PER_PIXEL: u64 = 24;
const WHITE: u32 = u16::MAX as u32;

/// Stretches the picture to the input's size. Transparent parts are white, unless the model takes alpha.
pub fn read(file: &[u8], info: &TensorInfo, target: &Target) -> Result<Array> {
    let mut shape = target.shape.unwrap_or(info.shape()).to_vec();
    if info.is_dynamic() && target.shape.is_none() && shape.len() == 4 {
        shape[0] = 1;
    }
    let (channels, height, width, is_planar) = match shape[..] {
        [1, c @ (1 | 3 | 4), h, w] | [c @ (1 | 3 | 4), h, w] => (c, h, w, true),
        [1, h, w, c @ (1 | 3 | 4)] | [h, w, c @ (1 | 3 | 4)] => (c, h, w, false),
        [h, w] if h > 1 => (1, h, w, true),
        _ => bail!(
            InvalidInput,
            "it is a picture, but {info} is not the shape of one picture, such as [1, 3, H, W]"
        ),
    };
    let (dtype, area) = (info.dtype(), height.saturating_mul(width));
    ensure!((1..=MAX_PIXELS).contains(&(area as u64)), InvalidInput, "no picture has the shape {shape:?}");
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

    let decoded =
        decode(file).map_err(|why| error!(InvalidInput, "it cannot be read as PNG or JPEG: {why}"))?;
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

/// The picture, turned upright.
fn decode(file: &[u8]) -> Result<DynamicImage, Box<dyn std::error::Error>> {
    let mut decoder = ImageReader::new(Cursor::new(file)).with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    if !(1..=MAX_PIXELS).contains(&pixels) {
        return Err(format!("{width}x{height} is too large; scale it down").into());
    }
    if pixels > MAX_PIXELS_PER_BYTE * file.len() as u64 {
        return Err("it is truncated".into());
    }
    // The decoders abort if memory runs out, so it is asked for first.
    memory::ensure_room(WORK_BYTES_PER_PIXEL * pixels)
        .map_err(|why| format!("at {width}x{height}, {why}, or scale it down"))?;
    // The JPEG decoder would paint the missing part grey. In a whole file, the end marker follows the last scan.
    if file.starts_with(&[0xFF, 0xD8]) && !file[main_scan(file)..].windows(2).any(|pair| pair == [0xFF, 0xD9])
    {
        return Err("it is truncated".into());
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// Where a JPEG's pixels start: past the segments before them, which may hold a thumbnail.
fn main_scan(file: &[u8]) -> usize {
    let mut at = 2;
    while let Some(&[0xFF, marker, high, low]) = file.get(at..at + 4)
        && !matches!(marker, 0xDA | 0xFF)
    {
        at += 2 + usize::from(u16::from_be_bytes([high, low]));
    }
    at.min(file.len())
}
