//! Turns a picture into a model's input: scales it as Pillow does, crops its centre, and normalises it.

use fast_image_resize::images::{Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use pteron::{Result, bail, ensure, error};

use super::{MAX_PIXELS, Picture};

/// How a tensor holds one picture.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    pub is_planar: bool,
}

impl Layout {
    pub fn of(shape: &[usize]) -> Result<Self> {
        let (batch, picture) = shape.split_at(shape.len().saturating_sub(3));
        let (channels, height, width, is_planar) = match *picture {
            [c @ (1 | 3 | 4), h, w] if batch.iter().all(|&size| size == 1) => (c, h, w, true),
            [h, w, c @ (1 | 3 | 4)] if batch.iter().all(|&size| size == 1) => (c, h, w, false),
            [h, w] if h > 1 => (1, h, w, true),
            _ => bail!(InvalidInput, "{shape:?} is not the shape of one picture, such as [1, 3, H, W]"),
        };
        let area = height.saturating_mul(width) as u64;
        ensure!((1..=MAX_PIXELS).contains(&area), InvalidInput, "no picture has the shape {shape:?}");
        Ok(Self { channels, height, width, is_planar })
    }
}

/// The size that a picture is scaled to, before its centre is cut out.
#[derive(Clone, Copy, Debug)]
pub(super) enum Scale {
    Unchanged,
    /// The shorter side gets this length, and the proportions are kept.
    Shorter(usize),
    /// A height and a width.
    Exact(usize, usize),
}

#[derive(Clone, Debug)]
pub struct Transform {
    pub layout: Layout,
    pub(super) scale: Scale,
    pub(super) filter: ResizeAlg,
    /// torchvision rounds half a pixel of margin to even, and Transformers down.
    pub(super) rounds_to_even: bool,
    /// For each channel, what multiplies a value from 0 to 255, and what is then added.
    pub(super) affine: [(f32, f32); 3],
    pub(super) is_bgr: bool,
}

impl Transform {
    /// Stretches to the input's size, and leaves the values from 0 to 255.
    pub fn plain(layout: Layout) -> Self {
        let (scale, filter) =
            (Scale::Exact(layout.height, layout.width), ResizeAlg::Convolution(FilterType::Bilinear));
        Self { layout, scale, filter, rounds_to_even: false, affine: [(1.0, 0.0); 3], is_bgr: false }
    }

    /// The same without its normalisation, for a model that takes bytes.
    pub fn unnormalised(self) -> Self {
        Self { affine: [(1.0, 0.0); 3], ..self }
    }

    /// The input's elements, in row-major order.
    pub fn apply(&self, picture: &Picture) -> Result<Vec<f32>> {
        let Layout { channels, height, width, is_planar } = self.layout;
        let (pixels, area) = (self.resize(picture)?, height * width);
        let pixels = pixels.as_chunks::<4>().0;
        let element = |index: usize| {
            let (pixel, channel) =
                if is_planar { (index % area, index / area) } else { (index / channels, index % channels) };
            let [red, green, blue, _] = pixels[pixel].map(f32::from);
            let channel = if self.is_bgr && channels == 3 { 2 - channel } else { channel };
            let value = match channels {
                1 => (0.299 * red + 0.587 * green + 0.114 * blue).round(),
                _ => [red, green, blue, 255.0][channel],
            };
            let (factor, offset) = self.affine[channel.min(2)];
            value * factor + offset
        };
        Ok((0..area * channels).map(element).collect())
    }

    /// Only the part that the crop keeps is scaled, so a long strip takes no more memory than a square.
    fn resize(&self, picture: &Picture) -> Result<Vec<u8>> {
        let ((from_width, from_height), Layout { height, width, .. }) = (picture.size(), self.layout);
        let longer =
            |side: usize, long: usize, short: usize| (side as u64 * long as u64 / short as u64) as usize;
        let (scaled_height, scaled_width) = match self.scale {
            Scale::Unchanged => (from_height, from_width),
            Scale::Shorter(side) if from_width <= from_height => {
                (longer(side, from_height, from_width), side)
            }
            Scale::Shorter(side) => (side, longer(side, from_width, from_height)),
            Scale::Exact(height, width) => (height, width),
        };
        ensure!(
            scaled_height >= height && scaled_width >= width,
            InvalidInput,
            "the picture becomes {scaled_width}x{scaled_height}, but the model takes {width}x{height}; give a larger one"
        );
        let span = |from: usize, scaled: usize, kept: usize| {
            let margin = (scaled - kept) as f64 / 2.0;
            let margin = if self.rounds_to_even { margin.round_ties_even() } else { margin.floor() };
            let (start, ratio) = (margin * from as f64 / scaled as f64, from as f64 / scaled as f64);
            (start, (kept as f64 * ratio).min(from as f64 - start))
        };
        let ((left, across), (top, down)) =
            (span(from_width, scaled_width, width), span(from_height, scaled_height, height));
        // Pillow scales across first, and rounds in between. The library would start downwards, as a tall strip must.
        if (width as u64) * (from_height as u64) > MAX_PIXELS {
            return self.scale(&picture.0, picture.size(), [left, top, across, down], (width, height));
        }
        let narrow = self.scale(
            &picture.0,
            picture.size(),
            [left, 0.0, across, from_height as f64],
            (width, from_height),
        )?;
        self.scale(&narrow, (width, from_height), [0.0, top, width as f64, down], (width, height))
    }

    /// Scales a part of some pixels, given by its left, top, width and height, to a width and a height.
    fn scale(
        &self,
        pixels: &[u8],
        from: (usize, usize),
        part: [f64; 4],
        to: (usize, usize),
    ) -> Result<Vec<u8>> {
        let options = ResizeOptions::new()
            .resize_alg(self.filter)
            .crop(part[0], part[1], part[2], part[3])
            .use_alpha(false);
        let failed = |why: &dyn std::fmt::Display| error!("the picture cannot be scaled: {why}");
        let source = ImageRef::new(from.0 as u32, from.1 as u32, pixels, PixelType::U8x4)
            .map_err(|why| failed(&why))?;
        let mut target = Image::new(to.0 as u32, to.1 as u32, PixelType::U8x4);
        Resizer::new().resize(&source, &mut target, &options).map_err(|why| failed(&why))?;
        Ok(target.into_vec())
    }
}
