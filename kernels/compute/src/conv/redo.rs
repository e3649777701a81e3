//! Computes part of a convolution again, by its definition.
//!
//! Winograd's transforms mix all inputs of a tile into all of its outputs, and rely on the extra terms to cancel.
//! Those of a NaN or an infinity do not, so a tile that is not finite is redone here.

use core::ops::Range;

use super::Dense;
use crate::gemm::panels::Panel;
use crate::simd::{MAX_LANES, Vector, dispatch};

/// Gathers whether any of some results is not finite.
#[derive(Clone, Copy)]
pub(super) struct Spoilt<V>(V);

impl<V: Vector> Spoilt<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self(V::zero())
    }

    /// Takes the first and the last output of a transform, which between them depend on all its products.
    #[inline(always)]
    pub fn watch(&mut self, first: V, last: V) {
        self.0 = (first + last).mul_add(V::zero(), self.0);
    }

    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.0.sum().is_nan()
    }
}

impl Dense<'_> {
    /// Stores one panel of some outputs of an image, before any late activation.
    ///
    /// # Safety
    /// The images and the target must match the shape, and hold those outputs.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn redo(
        &self,
        [image, group]: [usize; 2],
        [rows, columns]: [Range<usize>; 2],
        panel: Panel,
    ) {
        for (y, x) in rows.flat_map(|y| columns.clone().map(move |x| (y, x))) {
            // SAFETY: the caller's contract.
            dispatch!(self.weights.panels.isa, V => unsafe { self.redo_pixel::<V>([image, y, x, group], panel) });
        }
    }

    #[inline(always)]
    unsafe fn redo_pixel<V: Vector>(&self, [image, y, x, group]: [usize; 4], panel: Panel) {
        let Self { shape, weights, images, size: [height, width], target } = *self;
        let ([down, across], inputs) =
            ([0, 1].map(|axis| shape.window.slide(axis)), shape.inputs / shape.groups);
        // A panel has at most four vectors. Spare sums repeat its last one, and are not stored.
        let columns = [0, 1, 2, 3].map(|vector: usize| vector.min(panel.vectors - 1) * V::LANES);
        let (mut sums, mut room) = ([V::zero(); 4], [0.0; 4 * MAX_LANES]);
        // SAFETY: the taps lie on the image, and the panel has a padded row for each of their inputs.
        unsafe {
            for (sum, column) in sums.iter_mut().zip(columns) {
                *sum = V::load(weights.bias(group).add(panel.first + column));
            }
            for tap_y in down.taps(y, images.size[0]) {
                for tap_x in across.taps(x, images.size[1]) {
                    let pixel = images.pixel(image, down.input(y, tap_y), across.input(x, tap_x));
                    let first = (tap_y * across.kernel + tap_x) * inputs;
                    for input in 0..inputs {
                        let value = V::splat(*pixel.add((group * inputs + input) * images.strides[3]));
                        let row =
                            weights.floats(group, panel, first + input..first + input + 1, room.as_mut_ptr());
                        for (sum, column) in sums.iter_mut().zip(columns) {
                            *sum = V::load(row.add(column)).mul_add(value, *sum);
                        }
                    }
                }
            }
            let target =
                target.at((image * height + y) * width + x, group * weights.panels.columns + panel.first);
            for (&sum, column) in sums[..panel.vectors].iter().zip(columns) {
                target.store(column, [sum], V::LANES.min(panel.columns - column));
            }
        }
    }
}
