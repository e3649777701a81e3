//! MobileNet's block, computed a few rows at a time so that its wide middle never leaves the cache.

use core::ops::Range;

use pteron_parallel::Parallel;

use super::depthwise::{Depthwise, Line, Ring};
use super::{Algorithm, Conv2d, Images, Pixels};
use crate::buffer::{Scratch, whole_lines};
use crate::epilogue::Target;
use crate::gemm::Product;
use crate::gemm::crossed::{self, Crossed};
use crate::gemm::panels::Weights;
use crate::gemm::tile::Rows;
use crate::shape::volume;
use crate::tasks::{self, Pointers, Shared, share, task_count};
use crate::{Epilogue, Unary};

/// The output pixels in a band: enough rows for the products' register tiles.
const BAND: usize = 96;

/// A depthwise convolution with a 1×1 convolution before it, after it, or both.
///
/// It gives the same bits as running them one after another.
#[derive(Clone, Copy, Debug)]
pub struct InvertedResidual<'a> {
    /// The convolution before, and its activation.
    pub expand: Option<(&'a Conv2d, Option<Unary>)>,
    /// The depthwise convolution.
    pub depthwise: &'a Conv2d,
    /// The activation of the depthwise convolution, and the convolution after it.
    pub project: Option<(Option<Unary>, &'a Conv2d)>,
}

/// The rows of a band, and of the ring of expanded rows under it.
#[derive(Clone, Copy)]
struct Bands {
    rows: usize,
    ring_rows: usize,
    ring_len: usize,
    len: usize,
}

impl<'a> InvertedResidual<'a> {
    /// Whether the convolutions are of the kinds and channels that [`run`](Self::run) takes.
    pub fn is_valid(&self) -> bool {
        let (shape, [expand, project]) = (&self.depthwise.shape, self.ends());
        matches!(self.depthwise.algorithm, Algorithm::Depthwise(_))
            && shape.inputs == shape.outputs
            && expand.is_none_or(|conv| conv.is_pointwise() && conv.shape.outputs == shape.inputs)
            && project.is_none_or(|conv| conv.is_pointwise() && conv.shape.inputs == shape.outputs)
    }

    /// Whether it is valid, and faster than its parts on inputs of `[batch, height, width]`.
    pub fn pays(&self, [batch, height, width]: [usize; 3], threads: usize) -> bool {
        let shape = &self.depthwise.shape;
        let Some([rows, _]) = shape.window.output_size([height, width]) else { return false };
        // Each thread expands the rows at its borders again, and each band reads all the weights.
        let weights: usize = self.ends().into_iter().flatten().map(Conv2d::bytes).sum();
        let middle = volume(&[batch, height, width, shape.inputs, 4]);
        self.is_valid() && middle > (160 << 10).max(weights / 4 * 3) && volume(&[batch, rows]) >= 7 * threads
    }

    /// The scratch, in floats, for inputs of up to `[batch, height, width]`; saturates.
    pub fn scratch_len(&self, size @ [_, height, width]: [usize; 3], threads: usize) -> usize {
        // A narrower image has taller bands.
        let window = &self.depthwise.shape.window;
        let narrow = (0..width
            .min(volume(&[BAND, window.stride[1]]).saturating_add(window.slide(1).span(1))))
            .take(4096);
        let lens = narrow.chain([width]).filter_map(|width| Some(self.bands([height, width])?.len));
        Scratch::len(0, lens.max().unwrap_or(0).saturating_add(self.room_len(size)), threads)
    }

    /// The weights of the 1×1 convolutions, and all the pixels that each takes.
    fn products(&self, [batch, height, width]: [usize; 3]) -> [Option<(&'a Weights, usize)>; 2] {
        let sizes =
            [[height, width], self.depthwise.shape.window.output_size([height, width]).unwrap_or_default()];
        [0, 1].map(|end| match &self.ends()[end]?.algorithm {
            Algorithm::Dense(weights) => Some((weights, volume(&[batch, volume(&sizes[end])]))),
            _ => None,
        })
    }

    /// What those need of each worker's scratch, before the bands.
    fn room_len(&self, size: [usize; 3]) -> usize {
        let each =
            self.products(size).into_iter().flatten().map(|(weights, rows)| crossed::room_len(weights, rows));
        each.max().unwrap_or(0)
    }

    fn ends(&self) -> [Option<&'a Conv2d>; 2] {
        [self.expand.map(|(conv, _)| conv), self.project.map(|(_, conv)| conv)]
    }

    fn bands(&self, input: [usize; 2]) -> Option<Bands> {
        let shape = &self.depthwise.shape;
        let [height, width] = shape.window.output_size(input)?;
        let rows = BAND.div_ceil(width).min(height);
        let ring_rows =
            if self.expand.is_some() { shape.window.slide(0).span(rows).min(input[0]) } else { 0 };
        let ring_len = whole_lines(volume(&[ring_rows, input[1], shape.inputs]));
        let band_len = if self.project.is_some() { volume(&[rows, width, shape.inputs]) } else { 0 };
        Some(Bands { rows, ring_rows, ring_len, len: ring_len.saturating_add(band_len) })
    }

    /// Runs the block as [`Conv2d::run_on`] does a layer. The epilogue is the last convolution's.
    ///
    /// # Panics
    /// Unless it [`is_valid`](Self::is_valid), and the input is NHWC without maps, and dense if nothing expands it.
    pub fn run(
        &self,
        input: Pixels<'_>,
        epilogue: Epilogue<'_>,
        (output, pitch): (&mut [f32], usize),
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let [first, last] = self.ends().map(|conv| &conv.unwrap_or(self.depthwise).shape);
        let reads = input.pitch.is_some_and(|pitch| self.expand.is_some() || pitch == first.inputs);
        assert!(self.is_valid() && reads && input.maps.is_none(), "these convolutions do not make a block");
        let (images, shape, size) = (Images::new(input, first.inputs), &self.depthwise.shape, input.size);
        let [height, width] = shape.window.fit(images.size);
        let target =
            Target::with_stride(output, [volume(&[size[0], height, width]), last.outputs], pitch, epilogue);
        let (Some(bands), Algorithm::Depthwise(depthwise), false) =
            (self.bands(images.size), &self.depthwise.algorithm, output.is_empty())
        else {
            return;
        };
        let room_len = self.room_len(size);
        let scratch = Scratch::new(scratch, 0, room_len + bands.len, threads.threads());
        let ends = self.products(size).map(|end| {
            end.map(|(weights, rows)| Pointwise { weights, crossed: Crossed::of(weights, rows, threads) })
        });
        let job = Job { block: self, depthwise, ends, images, bands, size: [height, width], target };
        let rows = size[0] * height;
        let work = volume(&[rows, width, shape.inputs, first.inputs + last.outputs + 16]);
        let tasks = task_count(threads, work)
            .min((rows / 28).next_multiple_of(threads.threads()).max(threads.threads()));
        let job = Shared::new(&job);
        tasks::run(threads, true, tasks, &|index, worker| {
            let rows = share(rows, tasks, index);
            for image in rows.start / height..rows.end.div_ceil(height) {
                let part = rows.start.saturating_sub(image * height)..height.min(rows.end - image * height);
                // SAFETY: the lengths were checked; tasks have disjoint rows, and each worker its own scratch.
                unsafe { job.get().rows(image, part, scratch.of(worker), scratch.of(worker).add(room_len)) }
            }
        });
    }
}

struct Job<'a> {
    block: &'a InvertedResidual<'a>,
    depthwise: &'a Depthwise,
    ends: [Option<Pointwise<'a>>; 2],
    images: Images,
    bands: Bands,
    /// Of the output.
    size: [usize; 2],
    target: Target,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

impl Job<'_> {
    unsafe fn rows(&self, image: usize, rows: Range<usize>, room: *mut f32, scratch: *mut f32) {
        let Self { block, images, bands, size: [height, width], .. } = *self;
        let (window, channels) = (&block.depthwise.shape.window, block.depthwise.shape.inputs);
        let (down, band) = (window.slide(0), scratch.wrapping_add(bands.ring_len));
        let ring = match block.expand {
            Some(_) => Ring { start: scratch, rows: bands.ring_rows },
            None => Ring { start: images.pixel(image, 0, 0), rows: images.size[0] },
        };
        let mut expanded = 0;
        for top in rows.clone().step_by(bands.rows) {
            let count = bands.rows.min(rows.end - top);
            let target = self.target.at((image * height + top) * width, 0);
            // SAFETY: the ring holds all input rows under a band, and `band` its depthwise outputs.
            unsafe {
                if let (Some(expand), Some((_, activation))) = (self.ends[0], block.expand) {
                    // Rows that the band before has expanded are still in the ring.
                    expanded = (top * down.stride).saturating_sub(down.pad).max(expanded);
                    let end =
                        (top * down.stride + down.span(count)).saturating_sub(down.pad).min(images.size[0]);
                    while expanded < end {
                        let slot = expanded % ring.rows;
                        // A product needs its rows evenly spaced, so it stops where the ring wraps.
                        let run = (end - expanded).min(ring.rows - slot);
                        let target = Target::raw(scratch, channels, activation).at(slot * images.size[1], 0);
                        let input = (images.pixel(image, expanded, 0), images.strides[2]);
                        expand.run(input, run * images.size[1], target, room);
                        expanded += run;
                    }
                }
                let middle =
                    block.project.map_or(target, |(activation, _)| Target::raw(band, channels, activation));
                for row in 0..count {
                    let line =
                        Line::new(window, top + row, images.size, channels, ring, middle.at(row * width, 0));
                    self.depthwise.line(window, &line, 0..width);
                }
                if let Some(project) = self.ends[1] {
                    project.run((band, channels), count * width, target, room);
                }
            }
        }
    }
}

/// A 1×1 convolution, multiplied as it would be alone.
#[derive(Clone, Copy)]
struct Pointwise<'a> {
    weights: &'a Weights,
    crossed: Option<Crossed<'a>>,
}

impl Pointwise<'_> {
    #[inline(never)]
    unsafe fn run(self, (input, pitch): (*const f32, usize), pixels: usize, target: Target, room: *mut f32) {
        let rows = Rows::matrix(input, pixels, self.weights.depth, pitch);
        // SAFETY: the caller vouches for the pixels at both ends, and for the room.
        unsafe {
            match self.crossed {
                Some(crossed) => crossed.run(rows, target, room),
                None => Product::with_weights(rows, self.weights, 0, target).run_all(),
            }
        }
    }
}
