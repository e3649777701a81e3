//! Seeded shapes and layouts for FFTs, after the idea of PyTorch's `SpectralOpFuzzer`.

use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_runtime::{DType, DimOrder};

use crate::rng::Rng;

pub const SMALLEST: usize = 16;
pub const LARGEST: usize = 16384;

/// An endless sequence of shapes.
pub struct SpectralShapes {
    pub rng: Rng,
    /// The chance that a size is drawn from those of the form 2^a 3^b 5^c, and not log-uniformly.
    pub regular: f64,
    /// The most elements before the steps are taken. Three axes need at least `SMALLEST` cubed.
    pub max_elements: usize,
}

#[derive(Debug, PartialEq)]
pub struct SpectralShape {
    pub sizes: Vec<usize>,
    /// The signal is every so many elements, along each axis, of a larger tensor.
    pub steps: Vec<usize>,
    pub order: DimOrder,
}

pub fn is_regular(size: usize) -> bool {
    size == 1 || [2, 3, 5].into_iter().any(|factor| size.is_multiple_of(factor) && is_regular(size / factor))
}

impl SpectralShapes {
    fn size(&mut self, most: usize) -> usize {
        let most = most.clamp(SMALLEST, LARGEST);
        if self.rng.chance(self.regular) {
            return self.rng.pick(&Vec::from_iter((SMALLEST..=most).filter(|&size| is_regular(size))));
        }
        (SMALLEST as f64 * ((most + 1) as f64 / SMALLEST as f64).powf(self.rng.unit())) as usize
    }
}

impl Iterator for SpectralShapes {
    type Item = SpectralShape;

    fn next(&mut self) -> Option<SpectralShape> {
        let rank = self.rng.between(1, (self.max_elements.ilog(SMALLEST) as usize).min(3));
        let mut shape = SpectralShape {
            sizes: vec![SMALLEST; rank],
            steps: vec![1; rank],
            order: self.rng.dim_order(rank),
        };
        // Each axis, in a random order, takes some of the room that is left.
        for axis in self.rng.permutation(rank) {
            let room = self.max_elements / (shape.stored().iter().product::<usize>() / SMALLEST);
            let step = if self.rng.chance(0.2) { self.rng.pick(&[2, 4, 8, 16]) } else { 1 };
            shape.steps[axis] = if step * SMALLEST <= room { step } else { 1 };
            shape.sizes[axis] = self.size(room / shape.steps[axis]);
        }
        Some(shape)
    }
}

impl SpectralShape {
    /// The shape before the steps are taken.
    pub fn stored(&self) -> Vec<usize> {
        self.sizes.iter().zip(&self.steps).map(|(size, step)| size * step).collect()
    }

    pub fn dims(&self) -> Vec<usize> {
        (0..self.sizes.len()).collect()
    }

    /// Takes the steps, as the exporter writes them.
    pub fn signal<'m>(&self, m: &'m MethodBuilder, stored: Var<'m>) -> Var<'m> {
        self.steps.iter().enumerate().filter(|(_, step)| **step > 1).fold(stored, |x, (axis, &step)| {
            let mut spec = x.spec();
            spec.shape[axis] = self.sizes[axis];
            m.call("aten::slice_copy.Tensor_out", args![x, axis, (), (), step], spec)
        })
    }

    /// The result of a real transform over all axes.
    pub fn half_spectrum(&self, dtype: DType) -> Spec {
        let mut spec = Spec::new(dtype, &self.sizes);
        *spec.shape.last_mut().unwrap() = self.sizes[self.sizes.len() - 1] / 2 + 1;
        spec
    }
}
