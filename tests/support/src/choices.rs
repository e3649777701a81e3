//! Where generators get their decisions: a fuzzer's bytes for as long as they last, and then a seed.

use std::ops::Range;

pub struct Choices {
    bytes: std::vec::IntoIter<u8>,
    rng: fastrand::Rng,
}

impl Choices {
    pub fn new(bytes: &[u8], seed: u64) -> Self {
        Self { bytes: Vec::from(bytes).into_iter(), rng: fastrand::Rng::with_seed(seed) }
    }

    /// A number in a range of at most 256.
    pub fn usize(&mut self, range: Range<usize>) -> usize {
        range.start + self.bytes.next().map_or_else(|| self.rng.usize(..), usize::from) % range.len()
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.usize(0..count) == 0
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.usize(0..items.len())]
    }

    /// Numbers between `-scale` and `scale`. They take none of the fuzzer's bytes.
    pub fn floats(&mut self, count: usize, scale: f32) -> Vec<f32> {
        (0..count).map(|_| scale * (2.0 * self.rng.f32() - 1.0)).collect()
    }
}
