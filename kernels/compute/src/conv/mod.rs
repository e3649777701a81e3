//! Convolution on NHWC images: the choice of algorithm.
#![allow(unsafe_code)]

mod depthwise;
mod images;
mod implicit;
pub(crate) mod inverted;
pub(crate) mod line;
mod narrow;
mod patch;
mod points;
mod redo;
mod stem;
pub(crate) mod tall;
pub(crate) mod transposed;
mod trimmed;
pub(crate) mod winograd;

use crate::tasks::Pointers;
use pteron_parallel::Parallel;

use self::depthwise::Depthwise;
use self::images::Images;
pub use self::images::Pixels;
use self::narrow::Narrow;
use crate::epilogue::Target;
use crate::gemm::panels::Weights;
use crate::gemm::tile::Rows;
use crate::shape::volume;
use crate::{Compressed, ConvShape, Epilogue, Isa, OutOfMemory, Strided};

/// A convolution, with its weights packed.
#[derive(Debug)]
pub struct Conv2d {
    shape: ConvShape,
    algorithm: Algorithm,
}

#[derive(Debug)]
enum Algorithm {
    Dense(Weights),
    Depthwise(Depthwise),
    Narrow(Narrow),
}

/// One run of a convolution that is not depthwise.
#[derive(Clone, Copy)]
struct Dense<'a> {
    shape: &'a ConvShape,
    weights: &'a Weights,
    images: Images,
    /// Of the output.
    size: [usize; 2],
    target: Target,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Dense<'_> {}

/// The filter's sizes, once it and the bias are known to match the shape.
#[track_caller]
fn checked_sizes(shape: &ConvShape, filter: Strided<'_, 4>, bias: Option<&[f32]>) -> [usize; 4] {
    let sizes = shape.filter_shape();
    filter.check(sizes);
    assert!(bias.is_none_or(|bias| bias.len() == sizes[0]), "the bias does not match the outputs");
    sizes
}

impl Conv2d {
    /// Packs a filter whose axes are those of [`ConvShape::filter_shape`], with any strides. So PyTorch's
    /// `[O, I, kh, kw]` has the strides `[I kh kw, kw, 1, kh kw]`, and a depthwise `[1, kh, kw, C]` has
    /// `[1, kw C, C, 0]`.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// If the shape is not valid, or `filter` or `bias` does not match it.
    pub fn new<'a>(
        isa: Isa,
        shape: ConvShape,
        filter: Strided<'_, 4>,
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        let [outputs, height, width, inputs] = shape.filter_shape();
        let algorithm = if shape.groups > 1 && inputs == 1 {
            Algorithm::Depthwise(Depthwise::new(isa, &shape, filter, bias, packing.into().store)?)
        } else if Narrow::suits(isa, &shape) {
            Algorithm::Narrow(Narrow::new(isa, &shape, filter, bias, packing.into().store)?)
        } else {
            let (outputs, [output, y, x, input]) = (outputs / shape.groups, filter.strides);
            let filter =
                Strided { data: filter.data, strides: [outputs.saturating_mul(output), output, y, x, input] };
            Algorithm::Dense(Weights::new(
                isa,
                filter,
                [shape.groups, outputs, height, width, inputs],
                bias,
                packing.into(),
            )?)
        };
        Ok(Self { shape, algorithm })
    }

    /// As [`new`](Self::new), for weights that stay compressed. It is slow for a depthwise convolution.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// If the shape is not valid or has no inputs, or the groups, the palettes or `bias` do not match it.
    pub fn compressed<'a>(
        isa: Isa,
        shape: ConvShape,
        filter: &Compressed<'_>,
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        let [outputs, window @ ..] = shape.filter_shape();
        let sizes = [shape.groups, outputs / shape.groups, volume(&window)];
        let weights = Weights::compressed(isa, filter, sizes, bias, packing.into())?;
        Ok(Self { shape, algorithm: Algorithm::Dense(weights) })
    }

    /// As [`new`](Self::new), for bf16 products, where [`Isa::has_bf16`]. Each float of the filter and of the input is
    /// then two neighbouring channels in bf16, and `shape` counts those pairs.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// Also if the shape has groups.
    pub fn of_pairs<'a>(
        isa: Isa,
        shape: ConvShape,
        filter: Strided<'_, 4>,
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        let mut conv = Self::new(isa, shape, filter, bias, packing)?;
        let (Algorithm::Dense(weights), 1) = (&mut conv.algorithm, shape.groups) else {
            panic!("it has groups")
        };
        weights.panels.take_pairs();
        Ok(conv)
    }

    /// What it was made with.
    pub fn shape(&self) -> &ConvShape {
        &self.shape
    }

    /// The memory that the packed weights take.
    pub fn bytes(&self) -> usize {
        match &self.algorithm {
            Algorithm::Dense(weights) => weights.bytes(),
            Algorithm::Depthwise(depthwise) => depthwise.bytes(),
            Algorithm::Narrow(narrow) => narrow.bytes(),
        }
    }

    /// The scratch, in floats, for inputs of up to `[batch, height, width]` in either layout; saturates.
    pub fn scratch_len(&self, [batch, height, width]: [usize; 3], threads: usize) -> usize {
        let Some(size) = self.shape.window.output_size([height, width]) else { return 0 };
        match &self.algorithm {
            Algorithm::Dense(weights) => implicit::scratch_len(&self.shape, size, threads)
                .max(if self.is_pointwise() {
                    weights.scratch_len(volume(&[batch, height, width]), threads)
                } else {
                    0
                })
                .max(tall::scratch_len(&self.shape, &weights.panels, threads))
                .max(line::scratch_len(&self.shape, &weights.panels, size, threads))
                .max(winograd::scratch_len(&self.shape, weights, batch, size, threads)),
            Algorithm::Depthwise(depthwise) => depthwise.scratch_len([height, width], threads),
            Algorithm::Narrow(_) => 0,
        }
    }

    /// Convolves NHWC images of `size = [batch, height, width]` into NHWC images of the window's output size.
    ///
    /// # Panics
    /// If the window does not fit, a length does not match, or the scratch is too short.
    pub fn run(
        &self,
        input: &[f32],
        size: [usize; 3],
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let input = Pixels::nhwc(input, size, self.shape.inputs);
        self.run_on(input, epilogue, (output, self.shape.outputs), scratch, threads);
    }

    /// As [`run`](Self::run), for any input, and for output pixels that are `pitch` floats apart.
    ///
    /// # Panics
    /// Also if it has groups and is given planes, if it is depthwise and the input is not dense, or if the output has both
    /// gaps and a residual.
    pub fn run_on(
        &self,
        input: Pixels<'_>,
        epilogue: Epilogue<'_>,
        (output, pitch): (&mut [f32], usize),
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let (shape, images) = (&self.shape, Images::new(input, self.shape.inputs));
        let is_even = input.maps.is_none() && input.pitch.is_some();
        let is_readable = match self.algorithm {
            Algorithm::Depthwise(_) => is_even && input.pitch == Some(shape.inputs),
            _ => shape.groups == 1 || input.pitch.is_some(),
        };
        assert!(is_readable, "it cannot read such input");
        let size = shape.window.fit(images.size);
        let pixels = volume(&[images.batch, size[0], size[1]]);
        let target = Target::with_stride(output, [pixels, shape.outputs], pitch, epilogue);
        if pixels.min(shape.outputs) == 0 {
            return;
        }
        // SAFETY: the input and the target were checked against the shape.
        unsafe {
            match &self.algorithm {
                Algorithm::Depthwise(depthwise) => depthwise.run(images, target, scratch, threads),
                Algorithm::Narrow(narrow) => narrow.run(images, target, threads),
                Algorithm::Dense(weights) if self.is_pointwise() && is_even => {
                    let rows = Rows::matrix(images.data, pixels, shape.inputs, images.strides[2]);
                    weights.multiply(rows, target, scratch, threads);
                }
                Algorithm::Dense(weights) => {
                    Dense { shape, weights, images, size, target }.run(scratch, threads)
                }
            }
        }
    }

    fn is_pointwise(&self) -> bool {
        self.shape.groups == 1 && self.shape.window.is_pointwise()
    }
}

impl Dense<'_> {
    /// The methods round differently, so the choice may depend on the shapes, but never on the threads.
    ///
    /// # Safety
    /// The images and the target must match the shape.
    unsafe fn run(&self, scratch: &mut [f32], threads: &dyn Parallel) {
        let (Self { shape, weights, size, .. }, panels) = (*self, &self.weights.panels);
        let has_pixels = self.images.strides[3] == 1;
        let is_tall = !weights.is_compressed() && tall::pays(shape, panels, size);
        let has_few_outputs =
            shape.groups == 1 && !weights.is_compressed() && panels.are_few(shape.inputs, weights.depth);
        let line = line::choose(shape, panels, size).filter(|_| has_pixels);
        let trimmed =
            self.trimmed_last_tap().filter(|&(_, share)| line.is_none_or(|line| share < line.share));
        // SAFETY: the caller's contract.
        unsafe {
            match (trimmed, winograd::choose(shape, panels, size), line) {
                // Sums of pairs cannot be transformed.
                _ if panels.pairs.is_some() => self.run_direct(scratch, threads),
                (Some((last, _)), ..) => self.run_trimmed(last, threads),
                _ if is_tall => tall::run(self, scratch, threads),
                _ if has_few_outputs => self.run_direct(scratch, threads),
                (_, Some(side), _) if has_pixels => winograd::run(self, side, scratch, threads),
                (.., Some(line)) => line::run(self, line.method, scratch, threads),
                _ if self.is_stem() => self.run_stem(threads),
                _ => self.run_direct(scratch, threads),
            }
        }
    }
}
