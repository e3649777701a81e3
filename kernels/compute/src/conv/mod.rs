//! Convolution on NHWC images: the choice of algorithm.
#![allow(unsafe_code)]

mod depthwise;
mod implicit;
pub(crate) mod inverted;
mod patch;
mod redo;
pub(crate) mod tall;
pub(crate) mod transposed;
mod trimmed;
pub(crate) mod winograd;

use crate::tasks::Pointers;
use pteron_parallel::Parallel;

use self::depthwise::Depthwise;

use crate::epilogue::Target;
use crate::gemm::Product;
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

/// A batch of input images.
#[derive(Clone, Copy)]
struct Images {
    data: *const f32,
    batch: usize,
    size: [usize; 2],
    /// For the batch, the rows, the pixels and the channels.
    strides: [usize; 4],
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Images {}

impl Images {
    #[track_caller]
    fn nhwc(data: &[f32], [batch, height, width]: [usize; 3], channels: usize) -> Self {
        let shape = [batch, height, width, channels];
        assert_eq!(data.len(), volume(&shape), "the input does not match its shape");
        Self {
            data: data.as_ptr(),
            batch,
            size: [height, width],
            strides: Strided::dense(data, shape).strides,
        }
    }

    #[inline(always)]
    fn pixel(&self, image: usize, y: usize, x: usize) -> *const f32 {
        self.data.wrapping_add(image * self.strides[0] + y * self.strides[1] + x * self.strides[2])
    }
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

    /// What it was made with.
    pub fn shape(&self) -> &ConvShape {
        &self.shape
    }

    /// The memory that the packed weights take.
    pub fn bytes(&self) -> usize {
        match &self.algorithm {
            Algorithm::Dense(weights) => weights.bytes(),
            Algorithm::Depthwise(depthwise) => depthwise.bytes(),
        }
    }

    /// Whether [`run_nchw`](Self::run_nchw) may be called: for all but depthwise convolutions.
    pub fn reads_nchw(&self) -> bool {
        matches!(self.algorithm, Algorithm::Dense(_))
    }

    /// The scratch, in floats, for inputs of up to `[batch, height, width]` in either layout; saturates.
    pub fn scratch_len(&self, [batch, height, width]: [usize; 3], threads: usize) -> usize {
        let Some(size) = self.shape.window.output_size([height, width]) else { return 0 };
        match &self.algorithm {
            Algorithm::Dense(weights) => implicit::scratch_len(&self.shape, size, threads)
                .max(tall::scratch_len(&self.shape, &weights.panels, threads))
                .max(winograd::scratch_len(&self.shape, weights, batch, size, threads)),
            Algorithm::Depthwise(depthwise) => depthwise.scratch_len([height, width], threads),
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
        self.convolve(Images::nhwc(input, size, self.shape.inputs), epilogue, output, scratch, threads);
    }

    /// As [`run`](Self::run), for NCHW input. The output is NHWC all the same.
    ///
    /// # Panics
    /// Also unless [`reads_nchw`](Self::reads_nchw).
    pub fn run_nchw(
        &self,
        input: &[f32],
        size: [usize; 3],
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        assert!(self.reads_nchw(), "a depthwise convolution needs NHWC input");
        let images = Images::nhwc(input, size, self.shape.inputs);
        let strides = [images.strides[0], size[2], 1, volume(&size[1..])];
        self.convolve(Images { strides, ..images }, epilogue, output, scratch, threads);
    }

    fn convolve(
        &self,
        images: Images,
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let (shape, size) = (&self.shape, self.shape.window.fit(images.size));
        let pixels = volume(&[images.batch, size[0], size[1]]);
        let target = Target::new(output, pixels, shape.outputs, epilogue);
        if output.is_empty() {
            return;
        }
        // SAFETY: the input and the target were checked against the shape.
        unsafe {
            match &self.algorithm {
                Algorithm::Depthwise(depthwise) => depthwise.run(images, target, scratch, threads),
                Algorithm::Dense(weights)
                    if self.is_pointwise() && images.strides[2..] == [shape.inputs, 1] =>
                {
                    let rows = Rows::matrix(images.data, pixels, shape.inputs, shape.inputs);
                    Product::with_weights(rows, weights, 0, target).spread(threads);
                }
                Algorithm::Dense(weights) => {
                    let conv = Dense { shape, weights, images, size, target };
                    // The methods round differently, so the choice may depend on the shapes, but never on the threads.
                    match (conv.trimmed_last_tap(), winograd::choose(shape, &weights.panels, size)) {
                        (Some(last), _) => conv.run_trimmed(last, threads),
                        (_, Some(side)) if images.strides[3] == 1 => {
                            winograd::run(&conv, side, scratch, threads)
                        }
                        _ if !weights.is_compressed() && tall::pays(shape, &weights.panels, size) => {
                            tall::run(&conv, scratch, threads)
                        }
                        _ => conv.run_direct(scratch, threads),
                    }
                }
            }
        }
    }

    fn is_pointwise(&self) -> bool {
        self.shape.groups == 1 && self.shape.window.is_pointwise()
    }
}
