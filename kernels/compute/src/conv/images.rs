//! Where a convolution finds its input.

use crate::shape::{extent, volume};
use crate::tasks::Pointers;

/// A batch of images, as a convolution is given them.
#[derive(Clone, Copy, Debug)]
pub struct Pixels<'a> {
    /// Starts at the first element, and reaches at least to the last.
    pub data: &'a [f32],
    /// `[batch, height, width]`.
    pub size: [usize; 3],
    /// The distance between pixels, whose channels may be some of a wider image's. `None` for NCHW.
    pub pitch: Option<usize>,
    /// Makes another image of each: for each of its rows and of its columns, the one that it shows. So reflected padding
    /// and repeated pixels need no copy.
    pub maps: Option<[&'a [usize]; 2]>,
}

impl<'a> Pixels<'a> {
    /// Dense NHWC images.
    ///
    /// # Panics
    /// If the length does not match.
    #[track_caller]
    pub fn nhwc(data: &'a [f32], size: [usize; 3], channels: usize) -> Self {
        assert_eq!(data.len(), volume(&size).saturating_mul(channels), "the input does not match its shape");
        Self { data, size, pitch: Some(channels), maps: None }
    }

    /// The batch, height and width that the convolution sees.
    pub fn seen_size(&self) -> [usize; 3] {
        self.maps.map_or(self.size, |[rows, columns]| [self.size[0], rows.len(), columns.len()])
    }
}

/// [`Pixels`] that have been checked.
#[derive(Clone, Copy)]
pub(super) struct Images {
    pub data: *const f32,
    pub batch: usize,
    /// After the maps.
    pub size: [usize; 2],
    /// For the batch, the rows, the pixels and the channels.
    pub strides: [usize; 4],
    /// Null, or the maps.
    maps: [*const usize; 2],
}

// SAFETY: it holds sizes and raw pointers. The maps are only read, while the call that has borrowed them lasts.
unsafe impl Pointers for Images {}

impl Images {
    #[track_caller]
    pub fn new(pixels: Pixels<'_>, channels: usize) -> Self {
        let Pixels { data, size: [batch, height, width], pitch, maps } = pixels;
        let strides = match pitch {
            Some(pitch) => [volume(&[height, width, pitch]), volume(&[width, pitch]), pitch, 1],
            None => [volume(&[channels, height, width]), width, 1, volume(&[height, width])],
        };
        let fits = |[rows, columns]: [&[usize]; 2]| {
            rows.iter().all(|&y| y < height) && columns.iter().all(|&x| x < width)
        };
        let reach = extent(&[batch, height, width, channels], &strides);
        assert!(reach <= data.len() && maps.is_none_or(fits), "the input does not match its shape");
        let ([_, size @ ..], maps) =
            (pixels.seen_size(), maps.map_or([core::ptr::null(); 2], |maps| maps.map(<[_]>::as_ptr)));
        Self { data: data.as_ptr(), batch, size, strides, maps }
    }

    #[track_caller]
    pub fn nhwc(data: &[f32], size: [usize; 3], channels: usize) -> Self {
        Self::new(Pixels::nhwc(data, size, channels), channels)
    }

    #[inline(always)]
    pub fn is_mapped(&self) -> bool {
        !self.maps[0].is_null()
    }

    /// The row or the column that is stored for one that is seen.
    #[inline(always)]
    pub fn stored(&self, axis: usize, index: usize) -> usize {
        if self.is_mapped() && index < self.size[axis] {
            // SAFETY: a map has an entry for each index of its axis.
            unsafe { *self.maps[axis].add(index) }
        } else {
            index
        }
    }

    #[inline(always)]
    pub fn start(&self, image: usize) -> *const f32 {
        self.data.wrapping_add(image * self.strides[0])
    }

    #[inline(always)]
    pub fn pixel(&self, image: usize, y: usize, x: usize) -> *const f32 {
        self.start(image)
            .wrapping_add(self.stored(0, y) * self.strides[1] + self.stored(1, x) * self.strides[2])
    }

    /// How many of `count` columns, from `x` on and `step` apart, are also stored that far apart.
    #[inline(always)]
    pub fn run(&self, x: usize, step: usize, count: usize) -> usize {
        let (first, mut len) = (self.stored(1, x), if self.is_mapped() { 1 } else { count });
        while len < count && self.stored(1, x + len * step) == first + len * step {
            len += 1;
        }
        len
    }
}
