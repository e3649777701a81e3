//! 3×3 convolution with Winograd's minimal filtering: up to four times fewer multiplications.
//!
//! Transformed filters would be four times as large, and reading them would cost more than making them. So the
//! plain packed filter is transformed anew, a few kilobytes at a time, for each block of tiles; a small one, once
//! in each task. Winograd thus takes no memory and no time at load, and is chosen for each input size.

mod block;
mod filters;
mod transforms;

use pteron_parallel::Parallel;

use self::block::Block;
use super::{ConvShape, Dense};
use crate::buffer::Scratch;
use crate::gemm::panels::{Panels, Weights};
use crate::shape::volume;
use crate::simd::MAX_LANES;
use crate::tasks::{self, Shared, for_ranges, share, task_count};

/// The most input channels; padding reads from as many zeros.
const MOST_INPUTS: usize = 2048;
/// The input channels that are multiplied in one pass.
const DEPTH: usize = 64;
/// The fewest tiles that pay well for transforming the filter.
const FEW_TILES: usize = 24;

pub(super) fn applies(shape: &ConvShape) -> bool {
    let window = &shape.window;
    let plain = (window.kernel, window.stride, window.dilation, shape.groups) == ([3, 3], [1, 1], [1, 1], 1);
    plain && (8..=MOST_INPUTS).contains(&shape.inputs)
}

/// The side of the input tiles that is fastest for outputs of `size`; `None` if the direct method is.
pub(crate) fn choose(shape: &ConvShape, panels: &Panels, size: [usize; 2]) -> Option<usize> {
    // Estimates, in the time of one multiply-add.
    let (inputs, outputs) = (shape.inputs as f32, panels.width() as f32);
    // Storing a wide vector of the transformed filter misses the first-level cache.
    let filter = if panels.isa.lanes() == MAX_LANES { 11.0 } else { 6.0 };
    // For each position of a tile: the products, the filter's transform, and those of the inputs and outputs. The
    // larger tile multiplies less, but wastes more at the edges of a small image.
    let cost = |side: usize| {
        let tiles = volume(&size.map(|size| size.div_ceil(side - 2))) as f32;
        (side * side) as f32
            * ((1.1 * tiles.max(4.0) + filter) * inputs * outputs + 10.0 * tiles * (inputs + outputs))
    };
    let side = if cost(4) < cost(6) { 4 } else { 6 };
    (applies(shape) && cost(side) < 9.0 * volume(&size) as f32 * inputs * outputs).then_some(side)
}

/// The sizes of a block's buffers, in floats. They suit the larger tile, and so both.
#[derive(Clone, Copy)]
struct Sizes {
    tiles: usize,
    /// Whether the whole transformed filter is kept.
    keeps: bool,
    /// Before the inputs: one matrix, by which the last panel's products trail the inputs that they overwrite.
    lead: usize,
    inputs: usize,
    products: usize,
    filters: usize,
    /// One pass of a compressed filter, as floats.
    taps: usize,
}

impl Sizes {
    fn new(shape: &ConvShape, weights: &Weights, tiles: usize) -> Self {
        let panels = &weights.panels;
        // CPUs with narrower vectors have smaller caches, and make a filter in the first-level one.
        let small = shape.inputs <= DEPTH && panels.count == 1;
        let keeps = small && panels.isa.lanes() == MAX_LANES;
        let tiles = tiles.min(if keeps { 18 } else { ((96 << 10) / 14 / shape.inputs).clamp(FEW_TILES, 54) });
        let (width, lead) = (panels.get(0).width, tiles * DEPTH + MAX_LANES);
        Self {
            tiles,
            keeps,
            lead,
            inputs: 36 * shape.inputs.div_ceil(DEPTH) * lead,
            products: if panels.count > 1 { 36 * (tiles * width + MAX_LANES) } else { 0 },
            filters: if keeps { 36 } else { 12 } * (DEPTH * width + MAX_LANES),
            taps: if weights.is_compressed() { 9 * (DEPTH * width + MAX_LANES) } else { 0 },
        }
    }

    fn total(&self) -> usize {
        self.lead + self.inputs + self.products + self.filters + self.taps
    }
}

pub(super) fn scratch_len(
    shape: &ConvShape,
    weights: &Weights,
    batch: usize,
    size: [usize; 2],
    threads: usize,
) -> usize {
    let tiles = volume(&[batch, size[0].div_ceil(2), size[1].div_ceil(2)]);
    if applies(shape) { Scratch::len(0, Sizes::new(shape, weights, tiles).total(), threads) } else { 0 }
}

/// # Safety
/// The images must be NHWC, they and the target must match the shape, and `side` must be from [`choose`].
pub(super) unsafe fn run(conv: &Dense<'_>, side: usize, scratch: &mut [f32], threads: &dyn Parallel) {
    let (grid, panels) = (conv.size.map(|size| size.div_ceil(side - 2)), conv.weights.panels);
    let tiles = conv.images.batch * grid[0] * grid[1];
    let sizes = Sizes::new(conv.shape, conv.weights, tiles);
    let (scratch, conv) = (Scratch::new(scratch, 0, sizes.total(), threads.threads()), Shared::new(conv));
    let block = |blocks: usize, index: usize, owner: usize, worker: usize| {
        let tiles = share(tiles, blocks, index);
        let products = scratch.of(worker).wrapping_add(sizes.lead + sizes.inputs);
        let (inputs, filters) =
            (scratch.of(owner).wrapping_add(sizes.lead), products.wrapping_add(sizes.products));
        Block {
            conv: conv.get(),
            side,
            grid,
            first: tiles.start,
            tiles: tiles.len(),
            inputs,
            products,
            filters,
            taps: filters.wrapping_add(sizes.filters),
            keeps_filters: sizes.keeps,
            has_filters: false,
        }
    };
    let (blocks, inputs) = (tiles.div_ceil(sizes.tiles), conv.get().shape.inputs);
    let spread = task_count(threads, volume(&[tiles, side * side, inputs, panels.width()])) > 1;
    let workers = if spread { threads.threads() } else { 1 };
    // SAFETY: the caller's contract. Tasks have disjoint tiles or panels, and share only finished inputs.
    unsafe {
        if workers == 1 || panels.count == 1 || tiles / workers >= FEW_TILES {
            let blocks = blocks.next_multiple_of(workers).min(tiles);
            let parts = if sizes.keeps { workers } else { blocks };
            return tasks::run(threads, spread, parts, &|part, worker| {
                for (nth, index) in share(blocks, parts, part).enumerate() {
                    let block = Block { has_filters: nth > 0, ..block(blocks, index, worker, worker) };
                    block.transform_inputs(0..block.tiles);
                    (0..panels.count - 1).for_each(|panel| block.finish_panel(panel));
                    Block { products: scratch.of(worker), ..block }.finish_panel(panels.count - 1);
                }
            });
        }
        // Too few tiles for each thread to pay for its own filters. So they share the transformed inputs, and divide
        // the panels.
        for index in 0..blocks {
            let transform = |tiles, worker| block(blocks, index, 0, worker).transform_inputs(tiles);
            for_ranges(threads, share(tiles, blocks, index).len(), side * side * inputs * 32, &transform);
            threads.run(panels.count, &|panel, worker| block(blocks, index, 0, worker).finish_panel(panel));
        }
    }
}
