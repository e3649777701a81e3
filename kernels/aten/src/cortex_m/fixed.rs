//! Fixed-point arithmetic, with CMSIS-NN's rounding. It wraps on numbers that no exporter writes.

use crate::support::prelude::*;

/// `value × multiplier × 2^(shift - 31)`, rounded twice.
pub fn rescale(value: i32, multiplier: i32, shift: i32) -> i32 {
    let (left, right) = (shift.clamp(0, 31), -shift.clamp(-40, 0));
    let high = (i64::from(value) << left).wrapping_mul(multiplier.into()).wrapping_add(1 << 30) >> 31;
    // Halves go away from zero.
    let half = if right == 0 { 0 } else { (1 << (right - 1)) - i64::from(high < 0) };
    ((high + half) >> right) as i32
}

/// `Σ (x + offset) × weight`, over the weights.
#[inline]
pub fn dot<'a>(x: impl IntoIterator<Item = &'a i8>, offset: i32, weights: &[i8]) -> i32 {
    let term = |(&x, &weight)| i32::from(x).wrapping_add(offset).wrapping_mul(i32::from(weight));
    x.into_iter().zip(weights).map(term).fold(0, i32::wrapping_add)
}

/// A result's zero point, and the range that its activation leaves.
#[derive(Clone, Copy)]
pub struct Levels {
    zero: i32,
    min: i32,
    max: i32,
}

impl Levels {
    pub fn new(zero: i64, min: i64, max: i64) -> Result<Self> {
        ensure!(-128 <= min && min <= max && max <= 127, "the range from {min} to {max} does not fit int8");
        Ok(Self { zero: zero as i32, min: min as i32, max: max as i32 })
    }

    pub fn of(self, value: i32) -> i8 {
        value.saturating_add(self.zero).max(self.min).min(self.max) as i8
    }
}

/// An int32 for each of `count` channels, or none at all.
pub fn per_channel<'a>(name: &str, tensor: Option<&Tensor<'a>>, count: usize) -> Result<&'a [i32]> {
    let Some(tensor) = tensor else { return Ok(&[]) };
    ensure!(
        tensor.dtype() == DType::I32 && tensor.numel() == count,
        "the {name} should be {count} int32 elements, not {} of shape {:?}",
        tensor.dtype(),
        tensor.shape()
    );
    tensor.data()
}

/// The elements, in memory order.
pub fn int8<'a>(name: &str, tensor: &Tensor<'a>) -> Result<&'a [i8]> {
    ensure!(tensor.dtype() == DType::I8, "the {name} is {}, not int8", tensor.dtype());
    tensor.data()
}
