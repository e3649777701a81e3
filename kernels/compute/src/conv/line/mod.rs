//! Winograd's method along one axis, for layers with many channels: 1-D, strided, dilated or grouped ones.
//!
//! A tile is four outputs that are a dilation apart. Its inputs are transformed into a row of a matrix for each
//! position, with everything that the filter has along the other axis, and each matrix takes an ordinary product.

mod block;

use pteron_parallel::Parallel;

use self::block::Job;
use super::points::{self, Pieces};
use super::{ConvShape, Dense, winograd};
use crate::buffer::{Scratch, whole_lines};
use crate::gemm::panels::Panels;
use crate::shape::volume;
use crate::simd::MAX_LANES;
use crate::tasks::{self, ELEMENT_WORK, Shared, for_ranges, share, task_count};

/// The most floats of a group's transformed filter, which is made in each run.
const LARGE_FILTER: usize = 4 << 20;
/// Transforming the filter takes about as long as the products of this many tiles.
const FILTER_TILES: usize = 20;
/// The floats of the transformed inputs that a block aims at.
const BLOCK: usize = 160 << 10;

/// What follows from a convolution's shape, and from the axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Method {
    pub axis: usize,
    pieces: Pieces,
    /// What a piece has of a row: `[tap along the other axis, input]`.
    run: usize,
    /// The tiles of a block.
    tiles: usize,
    width: usize,
}

/// A method, and its estimated share of the direct one's time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub method: Method,
    pub share: f32,
}

impl Method {
    fn new(shape: &ConvShape, panels: &Panels, axis: usize) -> Option<Self> {
        let (slide, inputs) = (shape.window.slide(axis), shape.inputs / shape.groups);
        let (pieces, run) = (Pieces::new(slide)?, volume(&[shape.window.kernel[1 - axis], inputs]));
        let tiles = (BLOCK / volume(&[pieces.products(), run]).max(1)).clamp(48, 96) / 6 * 6;
        let method = Self { axis, pieces, run, tiles, width: panels.width() };
        let suits = inputs >= MAX_LANES && slide.stride.min(slide.dilation) == 1 && !winograd::applies(shape);
        (suits && method.filter_len() <= LARGE_FILTER).then_some(method)
    }

    fn depth(&self) -> usize {
        self.run.saturating_mul(self.pieces.count)
    }

    /// The filter is `[position][panel]`.
    fn filter_len(&self) -> usize {
        volume(&[self.pieces.positions(), self.depth(), self.width])
    }

    /// The distance between the rows of a position's inputs. The spare cache line keeps them from sharing cache sets.
    fn row_len(&self) -> usize {
        whole_lines(self.depth()) + MAX_LANES
    }

    /// The floats of a position's inputs, and of its products.
    fn matrix_lens(&self) -> [usize; 2] {
        [self.row_len(), self.width].map(|row| self.tiles * row + MAX_LANES)
    }

    fn worker_len(&self) -> usize {
        self.pieces.positions() * self.matrix_lens().iter().sum::<usize>()
    }

    /// The tiles along each axis of an output.
    fn grid(&self, shape: &ConvShape, mut size: [usize; 2]) -> [usize; 2] {
        let (len, dilation) = (size[self.axis], shape.window.dilation[self.axis]);
        size[self.axis] = len / 4 / dilation * dilation + (len % (4 * dilation)).min(dilation);
        size
    }
}

/// The better axis for outputs of `size`, if the method beats the direct one.
pub(crate) fn choose(shape: &ConvShape, panels: &Panels, size: [usize; 2]) -> Option<Choice> {
    let estimate = |method: Method| {
        // In the time of one multiply-add: the products, and the transforms of the filter, the inputs and the outputs.
        let (tiles, outputs) = (volume(&method.grid(shape, size)) as f32, method.width as f32);
        let depth = (method.pieces.products() * method.run) as f32;
        let products = depth * (1.03 * tiles + FILTER_TILES as f32) * outputs;
        let transforms = tiles * (20.0 * depth + 16.0 * method.pieces.positions() as f32 * outputs);
        let direct =
            volume(&[size[0], size[1], shape.window.kernel[method.axis], method.run]) as f32 * outputs;
        Choice { method, share: (products + transforms) / direct }
    };
    let choices = [1, 0].into_iter().filter_map(|axis| Method::new(shape, panels, axis)).map(estimate);
    choices.filter(|choice| choice.share < 0.9).min_by(|a, b| a.share.total_cmp(&b.share))
}

pub(super) fn scratch_len(shape: &ConvShape, panels: &Panels, size: [usize; 2], threads: usize) -> usize {
    // Whatever smaller output it is chosen for has at least so many outputs that the filter alone takes less than all.
    let may_pay = |method: &Method| {
        volume(&[size[0], size[1], shape.window.kernel[method.axis]])
            > FILTER_TILES * method.pieces.products()
    };
    let methods = (0..2).filter_map(|axis| Method::new(shape, panels, axis)).filter(may_pay);
    methods.map(|method| Scratch::len(method.filter_len(), method.worker_len(), threads)).max().unwrap_or(0)
}

/// # Safety
/// The images' channels must be neighbours, they and the target must match the shape, and the method must be from [`choose`].
pub(super) unsafe fn run(conv: &Dense<'_>, method: Method, scratch: &mut [f32], threads: &dyn Parallel) {
    let scratch = Scratch::new(scratch, method.filter_len(), method.worker_len(), threads.threads());
    let (grid, positions) = (method.grid(conv.shape, conv.size), points::positions(method.pieces.taps));
    let (tiles, panels) = (volume(&grid) * conv.images.batch, conv.weights.panels.count);
    let spread = task_count(threads, volume(&[tiles, method.filter_len()])) > 1;
    let blocks =
        tiles.div_ceil(method.tiles).next_multiple_of(if spread { threads.threads() } else { 1 }).min(tiles);
    for group in 0..conv.shape.groups {
        let job = Job { conv, method, grid, group, positions, filter: scratch.shared() };
        let (job, parts) = (Shared::new(&job), panels * method.pieces.count);
        // SAFETY: the caller's contract. Tasks have disjoint parts of the filter and then disjoint tiles, and each worker
        // has its own scratch.
        unsafe {
            for_ranges(threads, parts, method.filter_len() / parts * ELEMENT_WORK, &|parts, _| {
                parts.for_each(|part| {
                    job.get().transform_filter(part / method.pieces.count, part % method.pieces.count)
                });
            });
            tasks::run(threads, spread, blocks, &|index, worker| {
                job.get().block(share(tiles, blocks, index), scratch.of(worker))
            });
        }
    }
}
