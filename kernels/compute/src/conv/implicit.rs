//! Any dense or grouped convolution, as a matrix product whose rows are windows.
//!
//! The input under a block of outputs is copied once, with its padding, into a patch. Every window then lies
//! at the same offsets from its corner, so the tile kernel needs only one address for each output pixel.

use core::ops::Range;

use pteron_parallel::Parallel;

use super::{ConvShape, Dense, Images};
use crate::buffer::{Scratch, whole_lines};

use crate::gemm::Product;

use crate::gemm::tile::Rows;
use crate::permute::Plane;
use crate::shape::volume;
use crate::tasks::{self, Shared, share, task_count};
use crate::window::{Slide, inside};

/// The most output pixels in a block.
const MOST_PIXELS: usize = 1024;
/// The most floats in a window that is read through a table.
const MOST_TAPS: usize = 1024;
/// The floats before the patch, which hold the offset of each window, and those within a window.
const TABLE: usize = (MOST_PIXELS + MOST_TAPS) * size_of::<usize>() / 4;

/// The output pixels in a block: enough to pay for reading the weights, with a patch that stays in cache.
fn block_pixels(shape: &ConvShape) -> usize {
    let [y, x] = [0, 1].map(|axis| shape.window.stride[axis].min(shape.window.kernel[axis]));
    ((64 << 10) / volume(&[y, x, shape.inputs / shape.groups]).max(1)).clamp(100, MOST_PIXELS)
}

/// One axis of a patch.
#[derive(Clone, Copy)]
struct Side {
    len: usize,
    /// The distance between windows.
    stride: usize,
    /// The distance between taps.
    dilation: usize,
    /// Whether each window has its own copy of its taps, because most inputs in its span are not used.
    unrolled: bool,
}

impl Side {
    fn new(slide: Slide, outputs: usize) -> Self {
        match (slide.span(outputs), volume(&[slide.kernel, outputs])) {
            (span, taps) if span <= taps => Self::whole(slide, span),
            (_, len) => Self { len, stride: slide.kernel, dilation: 1, unrolled: true },
        }
    }

    fn whole(slide: Slide, len: usize) -> Self {
        Self { len, stride: slide.stride, dilation: slide.dilation, unrolled: false }
    }
}

fn patch_len(shape: &ConvShape, block: [usize; 2]) -> usize {
    let [height, width] = [0, 1].map(|axis| Side::new(shape.window.slide(axis), block[axis]).len);
    whole_lines(volume(&[height, width, shape.inputs / shape.groups]))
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
        // A block is whole rows or part of one row, so its outputs are consecutive.
        let pixels = block_pixels(self.shape);
        let largest = [height.min(pixels / width).max(1), width.min(pixels)];
        let each = patch_len(self.shape, largest).saturating_add(TABLE);
        let scratch = Scratch::new(scratch, 0, each, threads.threads());

        let (mut down, across) = (height.div_ceil(largest[0]), width.div_ceil(largest[1]));
        let work =
            volume(&[self.images.batch, height, width, groups, panels.width(), self.weights.depth + 8]);
        let (tasks, others) = (task_count(threads, work), self.images.batch * across * groups);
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
            let (group, index) = (index % groups, index / groups);
            let block = [share(height, down, index / across % down), share(width, across, index % across)];
            let panels = share(panels.count, parts, part);
            // SAFETY: tasks have disjoint outputs, and no block is larger than `largest`.
            unsafe { this.get().block(index / across / down, group, block, panels, scratch.of(worker)) }
        });
    }

    unsafe fn block(
        &self,
        image: usize,
        group: usize,
        block: [Range<usize>; 2],
        panels: Range<usize>,
        scratch: *mut f32,
    ) {
        let (images, inputs) = (&self.images, self.shape.inputs / self.shape.groups);
        let slides = [0, 1].map(|axis| self.shape.window.slide(axis));
        let corner = [0, 1].map(|axis| slides[axis].input(block[axis].start, 0));
        let unpadded = |axis: usize| {
            corner[axis] < images.size[axis]
                && slides[axis].span(block[axis].len()) <= images.size[axis] - corner[axis]
        };
        let source = images.pixel(image, 0, 0).wrapping_add(group * inputs * images.strides[3]);
        // A picture's planes stay planes: weaving three channels together would take longer than the product.
        let planar = images.strides[2] == 1 && (2..8).contains(&inputs) && self.weights.depth <= MOST_TAPS;
        let in_place = (planar || images.strides[2..] == [inputs, 1]) && unpadded(0) && unpadded(1);
        let (start, sides, strides) = if in_place {
            let [_, strides @ ..] = images.strides;
            let start = source.wrapping_add(corner[0] * strides[0] + corner[1] * strides[1]);
            (start, slides.map(|slide| Side::whole(slide, 0)), strides)
        } else {
            let (patch, first) = (scratch.wrapping_add(TABLE), [block[0].start, block[1].start]);
            let sides = [0, 1].map(|axis| Side::new(slides[axis], block[axis].len()));
            let (planes, each, area) =
                if planar { (inputs, 1, sides[0].len * sides[1].len) } else { (1, inputs, 1) };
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
        if planar || (inputs < 8 && self.weights.depth <= MOST_TAPS) {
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
        let target = self.target.at(pixel, group * self.weights.panels.columns);
        let product =
            Product { passes, pass_stride, ..Product::with_weights(rows, self.weights, group, target) };
        // SAFETY: every window lies in the patch or the image, and the block in the target.
        unsafe { product.run(0..rows.count, panels) }
    }

    /// Copies `inputs` channels of the windows from `first` on into `patch`.
    unsafe fn fill(
        &self,
        source: *const f32,
        inputs: usize,
        first: [usize; 2],
        sides: [Side; 2],
        patch: *mut f32,
    ) {
        let Images { size, strides, .. } = self.images;
        let [down, across] = [0, 1].map(|axis| self.shape.window.slide(axis));
        // A row of the patch is one run of pixels, or an interleaved run for each tap.
        let (runs, step) = if sides[1].unrolled { (across.kernel, across.stride) } else { (1, 1) };
        let count = sides[1].len / runs;
        for row in 0..sides[0].len {
            let y = match sides[0].unrolled {
                true => down.input(first[0] + row / down.kernel, row % down.kernel),
                false => down.input(first[0], 0).wrapping_add(row),
            };
            for run in 0..runs {
                let start = first[1] * across.stride + run * across.dilation;
                let real = if y < size[0] { inside(start, step, count, across.pad, size[1]) } else { 0..0 };
                // SAFETY: `real` pixels lie in the image, and all `count` in the patch.
                unsafe {
                    let to = |pixel: usize| patch.add((row * sides[1].len + pixel * runs + run) * inputs);
                    (0..real.start).chain(real.end..count).for_each(|pixel| to(pixel).write_bytes(0, inputs));
                    if real.is_empty() || inputs == 0 {
                        continue;
                    }
                    let from =
                        source.add(y * strides[1] + (start + real.start * step - across.pad) * strides[2]);
                    let dense = runs == 1 && step * strides[2] == inputs && (strides[3] == 1 || inputs == 1);
                    let (rows, columns) = if dense { (1, real.len() * inputs) } else { (real.len(), inputs) };
                    let (from_strides, to) =
                        ([step * strides[2], if dense { 1 } else { strides[3] }], to(real.start).cast());
                    Plane { from: from.cast(), from_strides, to, to_stride: runs * inputs, rows, columns }
                        .copy_floats(self.weights.panels.isa);
                }
            }
        }
    }
}
