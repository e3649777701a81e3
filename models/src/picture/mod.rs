//! Pictures, and their preparation for a model.

mod config;
mod transform;

use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbaImage};
use pteron::{Limits, Result, ensure, error};

pub use self::transform::{Layout, Transform};
use crate::guard::{afford, contain};

/// More than any camera's picture, and about 1.5 GB to work on.
pub const MAX_PIXELS: u64 = 1 << 27;
const MAX_FILE: u64 = 1 << 30;
/// More than these two formats can encode: PNG's one-bit pixels deflate to about 8,256 a byte.
const MAX_PIXELS_PER_BYTE: u64 = 10_000;
/// What decoding, turning and widening hold at once.
const WORK_BYTES_PER_PIXEL: u64 = 24;

/// A picture in 8-bit colour, upright, and white where it was transparent. It is cheap to clone.
#[derive(Clone)]
pub struct Picture(Arc<RgbaImage>);

impl Picture {
    /// Reads a PNG, JPEG, WebP, BMP or GIF file of up to 134 million pixels. Of an animation it takes the first frame.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut file) = (path.as_ref(), Vec::new());
        let name = path.display();
        ensure!(path.exists(), Io, "{name} does not exist; check the path");
        let read = std::fs::File::open(path).and_then(|open| open.take(MAX_FILE).read_to_end(&mut file));
        let len = read.map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
        ensure!((len as u64) < MAX_FILE, Limit, "{name} has over 1 GiB; scale the picture down");
        Self::from_bytes(&file).map_err(|why| why.within(format_args!("{name}")))
    }

    /// Decodes such a file in memory.
    pub fn from_bytes(file: &[u8]) -> Result<Self> {
        let room = |bytes| afford("it", bytes, Limits::default().max_memory);
        decode(file, room).map(Self::from)
    }

    /// Takes rows of pixels from the top down, each with 1, 3 or 4 bytes: grey, RGB or RGBA.
    pub fn from_pixels(pixels: &[u8], width: usize, height: usize) -> Result<Self> {
        let area = (width as u64).saturating_mul(height as u64);
        check_size(area, format_args!("{width}x{height}"))?;
        let (width, height, bytes) = (width as u32, height as u32, pixels.to_vec());
        let picture = match (pixels.len() as u64 / area, pixels.len() as u64 % area) {
            (1, 0) => image::GrayImage::from_raw(width, height, bytes).map(DynamicImage::from),
            (3, 0) => image::RgbImage::from_raw(width, height, bytes).map(DynamicImage::from),
            (4, 0) => RgbaImage::from_raw(width, height, bytes).map(DynamicImage::from),
            _ => None,
        };
        picture.map(Self::from).ok_or_else(|| {
            let len = pixels.len();
            error!(InvalidInput, "{len} bytes are not {width}x{height} pixels; give 1, 3 or 4 bytes for each")
        })
    }

    /// Its width and height.
    pub fn size(&self) -> (usize, usize) {
        (self.0.width() as usize, self.0.height() as usize)
    }
}

#[doc(hidden)]
impl From<DynamicImage> for Picture {
    fn from(picture: DynamicImage) -> Self {
        let mut picture = picture.into_rgba8();
        for pixel in picture.pixels_mut().filter(|pixel| pixel[3] != u8::MAX) {
            let alpha = u32::from(pixel[3]);
            pixel.0 = pixel.0.map(|value| ((u32::from(value) * alpha + 127) / 255 + 255 - alpha) as u8);
        }
        Self(Arc::new(picture))
    }
}

impl std::fmt::Debug for Picture {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Picture({}x{})", self.0.width(), self.0.height())
    }
}

fn check_size(pixels: u64, size: std::fmt::Arguments) -> Result<()> {
    ensure!(pixels > 0, InvalidInput, "a picture of {size} is empty");
    ensure!(
        pixels <= MAX_PIXELS,
        Limit,
        "{size} is too large, since a picture may have {MAX_PIXELS} pixels; scale it down"
    );
    Ok(())
}

/// The picture, turned upright. The decoders abort if memory runs out, so `make_room` is asked for it first.
pub fn decode(file: &[u8], make_room: impl FnOnce(u64) -> Result<()>) -> Result<DynamicImage> {
    fn unreadable(why: impl std::fmt::Display) -> pteron::Error {
        error!(
            InvalidInput,
            "it cannot be read as PNG, JPEG, WebP, BMP or GIF ({why}); save it as one of those"
        )
    }
    let work = || {
        ensure!(!file.is_empty(), InvalidInput, "it is empty; give a PNG, JPEG, WebP, BMP or GIF file");
        let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format().map_err(unreadable)?;
        let format = reader.format();
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(8 * MAX_PIXELS);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(unreadable)?;
        let (width, height) = decoder.dimensions();
        let pixels = u64::from(width) * u64::from(height);
        check_size(pixels, format_args!("{width}x{height}"))?;
        let is_jpeg = format == Some(ImageFormat::Jpeg);
        let is_short =
            (is_jpeg || format == Some(ImageFormat::Png)) && pixels > MAX_PIXELS_PER_BYTE * file.len() as u64;
        // The JPEG decoder would paint the missing part grey. In a whole file, the end marker follows the last scan.
        if is_short || (is_jpeg && !file[main_scan(file)..].windows(2).any(|pair| pair == [0xFF, 0xD9])) {
            return Err(unreadable("it is truncated"));
        }
        make_room(WORK_BYTES_PER_PIXEL * pixels)
            .map_err(|why| error!(Limit, "at {width}x{height}, {why}, or scale it down"))?;
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut picture = DynamicImage::from_decoder(decoder).map_err(unreadable)?;
        picture.apply_orientation(orientation);
        Ok(picture)
    };
    contain(work).unwrap_or_else(|| Err(unreadable("it is damaged")))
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
