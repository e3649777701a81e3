//! Transposed convolution: each tap is a matrix product that adds into every stride-th output pixel.

use core::ops::Range;

use alloc::vec::Vec;

use pteron_parallel::Parallel;

use super::{ConvShape, Images};
use crate::epilogue::Target;
use crate::gemm::Product;
use crate::gemm::panels::Weights;
use crate::gemm::tile::Rows;
use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::{Shared, for_ranges};
use crate::{Binary, Epilogue, Isa, OutOfMemory, Strided, Window, binary_in_place, unary_in_place};
use pteron_terms::{Slide, inside};

/// The output pixels of a task's smallest piece, so that one long row is shared too.
const PIECE: usize = 512;
/// A group of up to this many inputs and outputs is too small for products.
const FEW_CHANNELS: usize = 8;
/// The pixels of such a group whose sums are made at once.
const RUN: usize = 64;

/// A transposed convolution, with its weights packed. It needs no scratch.
///
/// Tap `t` of input `i` adds to output `i × stride + t × dilation - pad_before`.
#[derive(Debug)]
pub struct ConvTranspose2d {
    shape: ConvShape,
    weights: Weights,
    /// `[tap][channel]`, if each of many channels is a group. Its products would be one float wide.
    depthwise: Vec<f32>,
}

impl ConvTranspose2d {
    /// Packs a filter whose axes are `[groups, outputs / groups, kernel height, kernel width, inputs / groups]`,
    /// with any strides. So PyTorch's `[G I, O, kh, kw]` has the strides `[I O kh kw, kh kw, kw, 1, O kh kw]`.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// If the shape is not valid, or `filter` or `bias` does not match it.
    pub fn new<'a>(
        isa: Isa,
        shape: ConvShape,
        filter: Strided<'_, 5>,
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        let [outputs, height, width, inputs] = shape.filter_shape();
        let sizes = [shape.groups, outputs / shape.groups, height, width, inputs];
        let (weights, mut depthwise) = (Weights::new(isa, filter, sizes, bias, packing.into())?, Vec::new());
        if inputs == 1 && outputs == shape.groups && outputs >= FEW_CHANNELS {
            let ([channel, _, down, across, _], len) = (filter.strides, height * width * outputs);
            depthwise.try_reserve_exact(len).map_err(|_| OutOfMemory { bytes: 4 * len })?;
            let places = (0..len).map(|at| {
                at % outputs * channel + at / outputs % width * across + at / outputs / width * down
            });
            depthwise.extend(places.map(|place| filter.data[place]));
        }
        Ok(Self { shape, weights, depthwise })
    }

    /// What it was made with.
    pub fn shape(&self) -> &ConvShape {
        &self.shape
    }

    /// The memory that the packed weights take.
    pub fn bytes(&self) -> usize {
        self.weights.bytes() + size_of_val(&self.depthwise[..])
    }

    /// Turns NHWC images of `size = [batch, height, width]` into NHWC images of [`Window::transposed_size`].
    ///
    /// # Panics
    /// If there is no such size, or a length does not match.
    pub fn run(
        &self,
        input: &[f32],
        size: [usize; 3],
        extra: [usize; 2],
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let ConvShape { mut window, inputs, outputs, .. } = self.shape;
        let mut images = Images::nhwc(input, size, inputs);
        let [mut height, mut width] =
            window.transposed_size(images.size, extra).expect("the output has no size");
        let target = Target::new(output, volume(&[size[0], height, width]), outputs, epilogue);
        if output.is_empty() {
            return;
        }
        // A single column is the same memory as a single row, which makes for taller products.
        if [size[2], width, window.kernel[1], window.pad_before[1]] == [1, 1, 1, 0] {
            (window, images) = (window.turned(), Images::nhwc(input, [size[0], 1, size[1]], inputs));
            (height, width) = (1, height);
        }
        let (pieces, arrays) = (width.div_ceil(PIECE), Shared::new((images, target.output)));
        let work = volume(&[width.min(PIECE), outputs, self.weights.depth / volume(&window.stride) + 8]);
        for_ranges(threads, size[0] * height * pieces, work, &|range, _| {
            for index in range {
                let ((images, output), row, x) = (arrays.get(), index / pieces, index % pieces * PIECE);
                let (start, count) = ((row * width + x) * outputs, PIECE.min(width - x));
                // SAFETY: pieces are disjoint parts of the output.
                let piece = unsafe { core::slice::from_raw_parts_mut(output.add(start), count * outputs) };
                let (groups, at) = (self.shape.groups, [row / height, row % height, x]);
                if self.depthwise.is_empty() && inputs.max(outputs) <= FEW_CHANNELS * groups {
                    dispatch!(self.weights.panels.isa, V => self.narrow_piece::<V>(&window, &images, at, piece));
                } else {
                    self.piece(&window, &images, at, piece);
                }
                let (isa, shape, serial) =
                    (self.weights.panels.isa, &[piece.len()], &pteron_parallel::Serial);
                if let Some(residual) = epilogue.residual {
                    let residual = (&residual[start..][..piece.len()], &shape[..]);
                    binary_in_place(isa, Binary::Add, (piece, shape), residual, epilogue.activation, serial);
                } else if let Some(activation) = epilogue.activation {
                    unary_in_place(isa, activation, piece, serial);
                }
            }
        });
    }

    /// As [`piece`](Self::piece), with a whole vector of sums for each pixel: part of one is slow to add to.
    #[inline(always)]
    fn narrow_piece<V: Vector>(
        &self,
        window: &Window,
        images: &Images,
        [image, y, x]: [usize; 3],
        output: &mut [f32],
    ) {
        let ConvShape { groups, inputs, outputs, .. } = self.shape;
        let (down, across, weights) = (window.slide(0), window.slide(1), &self.weights);
        let (depth, columns, mut sums) = (inputs / groups, outputs / groups, [V::zero(); RUN]);
        let vectors = columns.div_ceil(V::LANES);
        for (x, output) in (x..).step_by(RUN).zip(output.chunks_mut(RUN * outputs)) {
            let sums = &mut sums[..output.len() / outputs];
            for (group, first) in
                (0..groups * vectors).map(|index| (index / vectors, index % vectors * V::LANES))
            {
                // SAFETY: so few columns are one panel, which is padded as its bias is. The `real` pixels lie in the image,
                // and those they add to among the sums.
                unsafe {
                    sums.fill(V::load(weights.bias(group).add(first)));
                    for tap_y in 0..down.kernel {
                        let Some(row) = input_row(down, images, y, tap_y) else { continue };
                        for tap_x in 0..across.kernel {
                            let real = input_columns(across, images, [x, sums.len()], tap_x);
                            let skip = (tap_y * across.kernel + tap_x) * depth;
                            let factors = weights.data(group).add(skip * vectors * V::LANES + first);
                            for input in (0..depth).take_while(|_| !real.is_empty()) {
                                let factors = V::load(factors.add(input * vectors * V::LANES));
                                let mut from =
                                    images.pixel(image, row, real.start).add(group * depth + input);
                                let mut to = sums.as_mut_ptr().add(across.input(real.start, tap_x) - x);
                                for _ in real.clone() {
                                    *to = factors.mul_add(V::splat(*from), *to);
                                    (from, to) = (from.wrapping_add(inputs), to.wrapping_add(across.stride));
                                }
                            }
                        }
                    }
                }
                for (sum, pixel) in sums.iter().zip(output.chunks_exact_mut(outputs)) {
                    sum.write(&mut pixel[group * columns..][first..columns]);
                }
            }
        }
    }

    /// Computes the pixels of one row from `x` on.
    fn piece(&self, window: &Window, images: &Images, [image, y, x]: [usize; 3], output: &mut [f32]) {
        let ConvShape { groups, inputs, outputs, .. } = self.shape;
        let (down, across, weights) = (window.slide(0), window.slide(1), &self.weights);
        let (depth, columns) = (inputs / groups, outputs / groups);
        for (group, part) in output[..outputs].chunks_exact_mut(columns).enumerate() {
            // SAFETY: a group's bias holds its columns.
            part.copy_from_slice(unsafe { core::slice::from_raw_parts(weights.bias(group), columns) });
        }
        (outputs..output.len()).step_by(outputs).for_each(|pixel| output.copy_within(..outputs, pixel));
        for tap_y in 0..down.kernel {
            let Some(row) = input_row(down, images, y, tap_y) else { continue };
            for tap_x in 0..across.kernel {
                let real = input_columns(across, images, [x, output.len() / outputs], tap_x);
                if !self.depthwise.is_empty() {
                    let factors = &self.depthwise[(tap_y * across.kernel + tap_x) * outputs..][..outputs];
                    dispatch!(weights.panels.isa, V => for column in real.clone() {
                        // SAFETY: the `real` pixels lie in the image.
                        let pixel = unsafe { core::slice::from_raw_parts(images.pixel(image, row, column), inputs) };
                        let sums = output[(across.input(column, tap_x) - x) * outputs..].iter_mut();
                        sums.zip(pixel.iter().zip(factors)).for_each(|(sum, (x, factor))| *sum += x * factor);
                    });
                    continue;
                }
                for group in (0..groups).take_while(|_| !real.is_empty()) {
                    let input = images.pixel(image, row, real.start).wrapping_add(group * depth);
                    let to = output[(across.input(real.start, tap_x) - x) * outputs + group * columns..]
                        .as_mut_ptr();
                    let target = Target::raw(to, across.stride.wrapping_mul(outputs), None);
                    let product = Product::with_weights(
                        Rows::matrix(input, real.len(), depth, inputs),
                        weights,
                        group,
                        target,
                    );
                    let skip = (tap_y * across.kernel + tap_x) * depth;
                    // SAFETY: the `real` pixels lie in the image, and those they add to in `output`.
                    unsafe { Product { accumulate: true, skip, ..product }.run_all() }
                }
            }
        }
    }
}

/// The columns of the input that a tap adds to `len` pixels of the output from `x` on.
fn input_columns(across: Slide, images: &Images, [x, len]: [usize; 2], tap: usize) -> Range<usize> {
    inside(tap * across.dilation, across.stride, images.size[1], across.pad + x, len)
}

/// The row of the input that a tap adds to row `y` of the output, if there is one.
fn input_row(down: Slide, images: &Images, y: usize, tap: usize) -> Option<usize> {
    let reach = (y + down.pad).checked_sub(tap * down.dilation)?;
    Some(reach / down.stride).filter(|&row| reach.is_multiple_of(down.stride) && row < images.size[0])
}
