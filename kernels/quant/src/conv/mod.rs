//! Convolution with 8-bit weights. A fully connected layer is the case of a 1 × 1 filter.
//!
//! A layer is one or more [`Pass`]es over the input. Each multiplies tiles of pixels by *panels* of output
//! channels. A panel starts with three rows of one number per channel, then has a row for every four inputs.
#![allow(unsafe_code)]

mod dense;
mod depthwise;
mod order;
mod pack;
mod pairs;
mod pass;
pub(crate) mod results;
mod risks;
#[cfg(target_arch = "x86_64")]
mod rolling;
pub(crate) mod tile;
mod widened;
mod winograd;

use alloc::vec::Vec;
use pteron_compute::tasks::Pointers;

use pteron_compute::{ConvShape, Isa, Window};
use pteron_parallel::Parallel;

pub use self::pack::Filter;
use self::pass::Pass;
use self::results::Finish;
use crate::dynamic::Tokens;
use crate::scratch::{Parts, room, volume};
use crate::simd::{Register, with_register};
use crate::{Affine, Clamped};

/// The rows at the start of a panel: initial sums (or totals of weights), scales and addends.
const HEADER: usize = 3;

/// What a layer reads and writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    /// Bytes to bytes.
    Static {
        /// What the input means.
        input: Affine,
        /// How the output is encoded.
        output: Clamped,
    },
    /// Floats to floats, quantising each pixel by its own range. Only for layers that are [`linear`](Conv::linear).
    PerRow,
    /// Floats to floats, quantising each image by its own range.
    PerImage,
    /// Floats to floats, quantising all the input as PyTorch's `choose_qparams` has it, with a scale of at least this.
    PerTensor(f32),
}

/// A convolution, transposed convolution or fully connected layer, without its weights.
#[derive(Clone, Debug)]
pub struct Conv {
    isa: Isa,
    shape: ConvShape,
    precision: Precision,
    /// For a transposed convolution, what extends its output.
    extra: Option<[usize; 2]>,
    depthwise: bool,
    passes: Vec<Pass>,
    /// The lanes of a register, and the registers of a whole panel.
    lanes: usize,
    width: usize,
    /// The register's constants of these names.
    has_pairs: bool,
    widens: bool,
}

/// One call's operands.
#[derive(Clone, Copy)]
struct Job<'a> {
    packed: &'a [u8],
    input: &'a [u8],
    /// `[batch, height, width]`.
    size: [usize; 3],
    output: *mut u8,
    output_size: [usize; 2],
    /// With `Floats`, its pointers are for the start of the output.
    finish: Finish,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

impl Conv {
    /// A convolution or, given what extends its output, a transposed one.
    ///
    /// `None` if the shape is not valid or has no channels, or a transposed stride is over 64.
    pub fn new(isa: Isa, shape: ConvShape, extra: Option<[usize; 2]>, precision: Precision) -> Option<Self> {
        let fits = precision != Precision::PerRow || (is_pointwise(&shape.window) && extra.is_none());
        if !shape.is_valid() || shape.inputs == 0 || shape.outputs == 0 || !fits {
            return None;
        }
        let depthwise = matches!(precision, Precision::Static { .. })
            && shape.groups > 1
            && [shape.inputs, shape.outputs] == [shape.groups; 2];
        let (lanes, width, has_pairs, widens) =
            with_register!(bytes isa, V => (V::LANES, V::WIDTH, V::HAS_PAIRS, V::WIDENS));
        let passes = Pass::all(&shape, extra.is_some(), depthwise, has_pairs)?;
        Some(Self { isa, shape, precision, extra, depthwise, passes, lanes, width, has_pairs, widens })
    }

    /// A fully connected layer. Run it on `[1, rows, 1]` pixels.
    pub fn linear(isa: Isa, [outputs, inputs]: [usize; 2], precision: Precision) -> Option<Self> {
        Self::new(isa, ConvShape { window: Window::new([1, 1]), groups: 1, inputs, outputs }, None, precision)
    }

    /// What it was made with.
    pub fn shape(&self) -> &ConvShape {
        &self.shape
    }

    /// The height and width of the output, if the window fits the input.
    pub fn output_size(&self, input: [usize; 2]) -> Option<[usize; 2]> {
        match self.extra {
            None if is_pointwise(&self.shape.window) => Some(input),
            None => self.shape.window.output_size(input),
            Some(extra) => self.shape.window.transposed_size(input, extra),
        }
    }

    /// The groups that have panels of their own, and the output channels of each.
    fn groups(&self) -> [usize; 2] {
        let groups = if self.depthwise { 1 } else { self.shape.groups };
        [groups, self.shape.outputs / groups]
    }

    /// The bytes that one group takes in a pass; saturates.
    fn group_len(&self, pass: &Pass) -> usize {
        volume(&[self.groups()[1].div_ceil(self.lanes), 4 * self.lanes, pass.steps().saturating_add(HEADER)])
    }

    /// The size of the packed weights; saturates.
    pub fn packed_len(&self) -> usize {
        let each = self.passes.iter().map(|pass| self.group_len(pass).saturating_mul(self.groups()[0]));
        each.fold(0, usize::saturating_add)
    }

    /// The byte that means 0 in an image. Padding has it, so the correction for the zero point holds at the borders too.
    ///
    /// # Safety
    /// The job must have been checked, and have that image.
    unsafe fn zero(&self, job: &Job<'_>, image: usize) -> u8 {
        match (self.precision, job.finish) {
            (Precision::Static { input, .. }, _) => input.zero,
            // SAFETY: there is a token for each image, or more.
            (_, Finish::Floats { tokens, .. }) => unsafe { (*tokens.add(image)).zero },
            (_, Finish::Bytes { .. }) => unreachable!(),
        }
    }

    /// How many tokens dynamic quantisation makes, and the length of each.
    fn tokens(&self, [batch, height, width]: [usize; 3]) -> [usize; 2] {
        match self.precision {
            Precision::Static { .. } => [0, 0],
            Precision::PerRow => [volume(&[batch, height, width]), self.shape.inputs],
            Precision::PerImage | Precision::PerTensor(_) => {
                [batch, volume(&[height, width, self.shape.inputs])]
            }
        }
    }

    /// Without a window, images are just a column of pixels.
    fn flatten(&self, size: [usize; 3]) -> [usize; 3] {
        match self.precision {
            _ if self.extra.is_some() || !is_pointwise(&self.shape.window) => size,
            Precision::PerImage => [size[0], volume(&size[1..]), 1],
            _ => [1, volume(&size), 1],
        }
    }

    fn worker_len(&self, [_, height, width]: [usize; 3]) -> usize {
        let size = self.output_size([height, width]).unwrap_or_default();
        let each = |pass| match (self.depthwise, self.has_pairs) {
            #[cfg(target_arch = "x86_64")]
            _ if self.rolls(pass) => volume(&[width, self.shape.inputs]),
            (true, true) => self.pairs_len(pass, size),
            (true, false) => self.depthwise_len(pass, size),
            _ => {
                self.dense_len(pass, size).saturating_add(self.widened_len(pass)).max(self.winograd_len(size))
            }
        };
        self.passes.iter().map(each).max().unwrap_or(0)
    }

    /// The scratch, in bytes, for inputs of up to `[batch, height, width]`; saturates.
    pub fn scratch_len(&self, size: [usize; 3], threads: usize) -> usize {
        let [count, len] = self.tokens(size);
        Tokens::scratch_len(count, len).saturating_add(room(self.worker_len(self.flatten(size)), threads))
    }

    /// Runs a static layer on NHWC images of `size = [batch, height, width]`.
    ///
    /// # Panics
    /// If the layer is dynamic, the window does not fit, a length does not match, or the scratch is too short.
    pub fn run(
        &self,
        packed: &[u8],
        (input, size): (&[u8], [usize; 3]),
        output: &mut [u8],
        scratch: &mut [u8],
        threads: &dyn Parallel,
    ) {
        let Precision::Static { output: Clamped { min, max, .. }, .. } = self.precision else {
            panic!("the layer takes floats");
        };
        let (size, output_size) = self.check(packed, size, [input.len(), output.len()]);
        let finish = Finish::Bytes { min, max };
        self.spread(
            Job { packed, input, size, output: output.as_mut_ptr(), output_size, finish },
            scratch,
            threads,
        );
    }

    /// Runs a dynamic layer, and adds `residual` to its results.
    ///
    /// # Panics
    /// If the layer is static, the input has no pixels but the output does, or as [`run`](Self::run).
    pub fn run_dynamic(
        &self,
        packed: &[u8],
        (input, size): (&[f32], [usize; 3]),
        residual: Option<&[f32]>,
        output: &mut [f32],
        mut scratch: &mut [u8],
        threads: &dyn Parallel,
    ) {
        assert!(!matches!(self.precision, Precision::Static { .. }), "the layer takes bytes");
        assert!(
            residual.is_none_or(|residual| residual.len() == output.len()),
            "the residual does not match"
        );
        let (size, output_size) = self.check(packed, size, [input.len(), output.len()]);
        if output.is_empty() {
            return;
        }
        assert!(!input.is_empty(), "the input has no pixels");
        let tokens = match self.precision {
            Precision::PerTensor(least) => {
                Tokens::of_tensor(self.isa, input, (size[0], least), &mut scratch, threads)
            }
            _ => Tokens::new(self.isa, input, self.tokens(size), &mut scratch, threads),
        };
        let finish = Finish::Floats {
            tokens: tokens.affines.as_ptr(),
            per_row: self.precision == Precision::PerRow,
            residual: residual.map_or(core::ptr::null(), |residual| residual.as_ptr().cast()),
        };
        let output = output.as_mut_ptr().cast();
        self.spread(Job { packed, input: tokens.bytes, size, output, output_size, finish }, scratch, threads);
    }

    /// Checks the lengths, and gives the flattened sizes of the input and the output.
    #[track_caller]
    fn check(
        &self,
        packed: &[u8],
        size: [usize; 3],
        [input, output]: [usize; 2],
    ) -> ([usize; 3], [usize; 2]) {
        let size @ [batch, height, width] = self.flatten(size);
        let [rows, columns] = self.output_size([height, width]).expect("the window does not fit the input");
        assert_eq!(packed.len(), self.packed_len(), "the packed weights are another layer's");
        assert_eq!(
            input,
            volume(&[batch, height, width, self.shape.inputs]),
            "the input does not match its shape"
        );
        assert_eq!(output, volume(&[batch, rows, columns, self.shape.outputs]), "the output does not match");
        (size, [rows, columns])
    }

    fn spread(&self, mut job: Job<'_>, scratch: &mut [u8], threads: &dyn Parallel) {
        let parts = Parts::new(scratch, self.worker_len(job.size), threads.threads());
        for pass in &self.passes {
            let packed;
            (packed, job.packed) = job.packed.split_at(self.group_len(pass) * self.groups()[0]);
            if job.size[0] > 0 && !pass.outputs(job.output_size).contains(&0) {
                let run = match () {
                    #[cfg(target_arch = "x86_64")]
                    () if self.rolls(pass) => Self::run_rolling,
                    () if self.depthwise => Self::run_depthwise,
                    () if self.winograd_pays(job.output_size) => Self::run_winograd,
                    () => Self::run_dense,
                };
                // SAFETY: `check` has seen all lengths, and the parts have the room of `worker_len`.
                unsafe { run(self, pass, &Job { packed, ..job }, &parts, threads) }
            }
        }
    }
}

fn is_pointwise(window: &Window) -> bool {
    Window { dilation: [1; 2], ..*window } == Window::new([1, 1])
}
