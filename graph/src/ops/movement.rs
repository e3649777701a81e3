//! The settings of operations that only move elements.

use pteron_runtime::Scalar;

/// Python's `start:end:step` on one axis.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub axis: usize,
    pub start: i64,
    pub end: i64,
    pub step: usize,
}

impl Slice {
    /// The first index and the number of indices, on an axis of `size`.
    pub fn resolve(&self, size: usize) -> (usize, usize) {
        let size = size as i64;
        let clamp = |index: i64| (if index < 0 { index + size } else { index }).clamp(0, size) as usize;
        let start = clamp(self.start);
        (start, clamp(self.end).saturating_sub(start).div_ceil(self.step.max(1)))
    }
}

#[derive(Clone, Debug)]
pub struct Pad {
    /// What each axis gains before and after.
    pub sizes: Vec<[usize; 2]>,
    /// The new elements, which the operand's type can hold.
    pub fill: Scalar,
}
