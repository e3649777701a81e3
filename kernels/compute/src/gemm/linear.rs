//! A product with constant weights.

use pteron_parallel::Parallel;

use super::Product;
use super::panels::Weights;
use super::tile::Rows;
use crate::epilogue::Target;
use crate::{Compressed, Epilogue, Isa, OutOfMemory, Strided};

/// A fully connected layer, with its weights packed.
#[derive(Debug)]
pub struct Linear(Weights);

impl Linear {
    /// Packs `weights` of shape `[outputs, inputs]`. Weights stored as `[inputs, outputs]` have the strides
    /// `[1, outputs]`.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// If `weights` or `bias` does not match the shape.
    pub fn new<'a>(
        isa: Isa,
        weights: Strided<'_, 2>,
        [outputs, inputs]: [usize; 2],
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        let filter =
            Strided { data: weights.data, strides: [0, weights.strides[0], 0, 0, weights.strides[1]] };
        Weights::new(isa, filter, [1, outputs, 1, 1, inputs], bias, packing.into()).map(Self)
    }

    /// As [`new`](Self::new), for weights that stay compressed.
    ///
    /// # Errors
    /// If there is no memory for the packed weights.
    ///
    /// # Panics
    /// If there are no inputs, or the groups, the palettes or `bias` do not match.
    pub fn compressed<'a>(
        isa: Isa,
        weights: &Compressed<'_>,
        [outputs, inputs]: [usize; 2],
        bias: Option<&[f32]>,
        packing: impl Into<crate::Packing<'a>>,
    ) -> Result<Self, OutOfMemory> {
        Weights::compressed(isa, weights, [1, outputs, inputs], bias, packing.into()).map(Self)
    }

    /// Makes it a layer of bf16 products: each float of its weights and of its input is two neighbours in bf16.
    ///
    /// # Panics
    /// Unless [`Isa::has_bf16`], or if it is compressed.
    #[must_use]
    pub fn of_pairs(mut self) -> Self {
        assert!(!self.0.is_compressed(), "compressed weights are no pairs");
        self.0.panels.take_pairs();
        self
    }

    /// The length of an input row.
    pub fn inputs(&self) -> usize {
        self.0.depth
    }

    /// The length of an output row.
    pub fn outputs(&self) -> usize {
        self.0.panels.columns
    }

    /// The memory that the packed weights take.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// The scratch, in floats, for up to `rows`.
    pub fn scratch_len(&self, rows: usize, threads: usize) -> usize {
        self.0.scratch_len(rows, threads)
    }

    /// Computes `rows` dense rows of output from as many of input.
    ///
    /// # Panics
    /// If a length does not match, or the scratch is too short.
    pub fn run(
        &self,
        input: &[f32],
        rows: usize,
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        assert_eq!(input.len(), rows.saturating_mul(self.inputs()), "the input does not match its shape");
        let target = Target::new(output, rows, self.outputs(), epilogue);
        if !output.is_empty() {
            let rows = Rows::matrix(input.as_ptr(), rows, self.inputs(), self.inputs());
            // SAFETY: the lengths were checked.
            unsafe { self.0.multiply(rows, target, scratch, threads) }
        }
    }

    /// As [`run`](Self::run) for one row, but with the last weights first. If they are about as large as the cache, taking
    /// turns with the two orders finds most of them still there.
    ///
    /// # Panics
    /// If a length does not match.
    pub fn run_backwards(
        &self,
        input: &[f32],
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        threads: &dyn Parallel,
    ) {
        assert_eq!(input.len(), self.inputs(), "the input does not match its shape");
        let (row, target) = (
            Rows::matrix(input.as_ptr(), 1, input.len(), 0),
            Target::new(output, 1, self.outputs(), epilogue),
        );
        if !output.is_empty() {
            // SAFETY: the lengths were checked.
            unsafe {
                Product { backwards: true, ..Product::with_weights(row, &self.0, 0, target) }.spread(threads)
            }
        }
    }
}
