//! Any dense or grouped convolution, as a matrix product whose rows are windows.
//!
//! The input under a block of outputs is copied once, with its padding, into a patch. Every window then lies
//! at the same offsets from its corner, so the tile kernel needs only one address for each output pixel.

use core::ops::Range;

use pteron_parallel::Parallel;

use super::patch::Side;
use super::{ConvShape, Dense};
use crate::buffer::{Scratch, whole_lines};
use crate::gemm::Product;
use crate::gemm::tile::Rows;
use crate::shape::volume;
use crate::tasks::{self, Shared, share, task_count};

/// The most output pixels in a block.
const MOST_PIXELS: usize = 1024;
/// The most floats in a window that is read through a table.
const MOST_TAPS: usize = 1024;
/// The floats before the patch, which hold the offset of each window, and those within a window.
const TABLE: usize = (MOST_PIXELS + MOST_TAPS) * size_of::<usize>() / 4;

/// The groups that share a patch. Narrow ones are bundled, since copying a few floats at a time is slow.
fn bundle(shape: &ConvShape) -> usize {
    (32 / (shape.inputs / shape.groups).max(1)).clamp(1, shape.groups)
}

fn patch_channels(shape: &ConvShape) -> usize {
    bundle(shape) * (shape.inputs / shape.groups)
}

/// The output pixels in a block: enough to pay for reading the weights, with a patch that stays in cache.
fn block_pixels(shape: &ConvShape) -> usize {
    let [y, x] = [0, 1].map(|axis| shape.window.stride[axis].min(shape.window.kernel[axis]));
    ((64 << 10) / volume(&[y, x, patch_channels(shape)]).max(1)).clamp(100, MOST_PIXELS)
}

fn patch_len(shape: &ConvShape, block: [usize; 2]) -> usize {
    let [height, width] = [0, 1].map(|axis| Side::new(shape.window.slide(axis), block[axis]).len);
    whole_lines(volume(&[height, width, patch_channels(shape)]))
}

/// The scratch for outputs of up to `size`. A narrower output has taller blocks, so each width is tried.
pub(super) fn scratch_len(shape: &ConvShape, size: [usize; 2], threads: usize) -> usize {
    let pixels = block_pixels(shape);
    let patches =
        (1..=size[1].min(pixels)).map(|width| patch_len(shape, [size[0].min(pixels / width), width]));
    Scratch::len(0, patches.max().unwrap_or(0).saturating_add(TABLE), threads)
}

impl Dense<'_> {
    /// # Safety
    /// The images and the target must match the shape.
    pub(super) unsafe fn run_direct(&self, scratch: &mut [f32], threads: &dyn Parallel) {
        let ([height, width], panels, groups) = (self.size, self.weights.panels, self.shape.groups);
        let (bundle, bundles) = (bundle(self.shape), groups.div_ceil(bundle(self.shape)));
        // A block is whole rows or part of one row, so its outputs are consecutive.
        let pixels = block_pixels(self.shape);
        let largest = [height.min(pixels / width).max(1), width.min(pixels)];
        let each = patch_len(self.shape, largest).saturating_add(TABLE);
        let scratch = Scratch::new(scratch, 0, each, threads.threads());

        let (mut down, across) = (height.div_ceil(largest[0]), width.div_ceil(largest[1]));
        let work =
            volume(&[self.images.batch, height, width, groups, panels.width(), self.weights.depth + 8]);
        let (tasks, others) = (task_count(threads, work), self.images.batch * across * bundles);
        // Cutting the image makes each task read all weights; cutting the channels makes each copy the patch.
        let mut parts = 1;
        if tasks > 1 && (height * width >= panels.columns || panels.count < threads.threads()) {
            down = down.max(tasks.div_ceil(others)).next_multiple_of(threads.threads()).min(height);
        } else if tasks > 1 && !(down * others).is_multiple_of(threads.threads()) {
            parts = threads.threads();
        }
        let this = Shared::new(self);
        tasks::run(threads, tasks > 1, down * others * parts, &|index, worker| {
            let (part, index) = (index / (down * others), index % (down * others));
            let (group, index) = (index % bundles * bundle, index / bundles);
            let groups = group..groups.min(group + bundle);
            let block = [share(height, down, index / across % down), share(width, across, index % across)];
            let panels = share(panels.count, parts, part);
            // SAFETY: tasks have disjoint outputs, and no block is larger than `largest`.
            unsafe { this.get().block(index / across / down, groups, block, panels, scratch.of(worker)) }
        });
    }

    unsafe fn block(
        &self,
        image: usize,
        groups: Range<usize>,
        block: [Range<usize>; 2],
        panels: Range<usize>,
        scratch: *mut f32,
    ) {
        let (images, inputs) = (&self.images, self.shape.inputs / self.shape.groups);
        let slides = [0, 1].map(|axis| self.shape.window.slide(axis));
        // A corner in the padding wraps round to a huge number, so one comparison covers both sides.
        let corner = [0, 1].map(|axis| slides[axis].input(block[axis].start, 0));
        let unpadded = |axis: usize| {
            corner[axis] < images.size[axis]
                && slides[axis].span(block[axis].len()) <= images.size[axis] - corner[axis]
        };
        let source = images.start(image).wrapping_add(groups.start * inputs * images.strides[3]);
        // A picture's planes stay planes: weaving three channels together would take longer than the product.
        let (channels, short) =
            (groups.len() * inputs, self.weights.depth <= MOST_TAPS && self.weights.panels.pairs.is_none());
        let planar = images.strides[2] == 1 && (2..8).contains(&channels) && short;
        let is_dense = planar || images.strides[2..] == [channels, 1];
        let in_place = is_dense && !images.is_mapped() && unpadded(0) && unpadded(1);
        let (start, sides, strides) = if in_place {
            let [_, strides @ ..] = images.strides;
            let start = source.wrapping_add(corner[0] * strides[0] + corner[1] * strides[1]);
            (start, slides.map(|slide| Side::whole(slide, 0)), strides)
        } else {
            let (patch, first) = (scratch.wrapping_add(TABLE), [block[0].start, block[1].start]);
            let sides = [0, 1].map(|axis| Side::new(slides[axis], block[axis].len()));
            let (planes, each, area) =
                if planar { (channels, 1, sides[0].len * sides[1].len) } else { (1, channels, 1) };
            for plane in 0..planes {
                let source = source.wrapping_add(plane * images.strides[3]);
                // SAFETY: the scratch holds the patch.
                unsafe { self.fill(source, each, first, sides, patch.add(plane * area)) };
            }
            (patch.cast_const(), sides, [sides[1].len * each, each, area])
        };

        let (offsets, [height, width]) = (scratch.cast::<usize>(), [block[0].len(), block[1].len()]);
        for y in 0..height {
            for x in 0..width {
                // SAFETY: the table is aligned and holds a whole block.
                unsafe {
                    offsets
                        .add(y * width + x)
                        .write(y * sides[0].stride * strides[0] + x * sides[1].stride * strides[1])
                }
            }
        }
        let mut levels =
            [0, 1].map(|axis| (slides[axis].kernel, sides[axis].dilation.wrapping_mul(strides[axis])));
        let mut rows = Rows { offsets, ..Rows::matrix(start, height * width, inputs, 0) };
        // Runs of so few channels would be all loop overhead, and a bundle's other groups lie between them.
        if short && (inputs < 8 || groups.len() > 1) {
            let mut tap = offsets.wrapping_add(MOST_PIXELS);
            (rows.taps, rows.len) = (tap, self.weights.depth);
            for y in 0..levels[0].0 {
                for x in 0..levels[1].0 {
                    for input in 0..inputs {
                        // SAFETY: the table holds a whole window.
                        unsafe { tap.write(y * levels[0].1 + x * levels[1].1 + input * strides[2]) };
                        tap = tap.wrapping_add(1);
                    }
                }
            }
            levels = [(1, 0); 2];
        }
        // Taps that are next to each other make one longer run.
        for _ in 0..2 {
            if levels[1].0 == 1 || levels[1].1 == rows.len {
                (rows.len, levels) = (rows.len * levels[1].0, [(1, 0), levels[0]]);
            }
        }
        let [(passes, pass_stride), (segments, segment_stride)] = levels;
        let rows = Rows { segments, segment_stride, ..rows };
        let pixel = (image * self.size[0] + block[0].start) * self.size[1] + block[1].start;
        for (nth, group) in groups.enumerate() {
            let rows = Rows { start: start.wrapping_add(nth * inputs * strides[2]), ..rows };
            let target = self.target.at(pixel, group * self.weights.panels.columns);
            let product =
                Product { passes, pass_stride, ..Product::with_weights(rows, self.weights, group, target) };
            // SAFETY: every window lies in the patch or the image, and the block in the target.
            unsafe { product.run(0..rows.count, panels.clone()) }
        }
    }
}
