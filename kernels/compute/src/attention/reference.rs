//! Attention as its definition has it, in f64. It shares nothing with the kernels that are checked against it.

use super::{Attention, AttentionInputs};
use crate::Strided;

impl Attention {
    /// Computes what [`run`](Self::run) does, slowly, with room for a score of each key.
    ///
    /// # Panics
    /// If an operand, the output or the room is too short.
    pub fn run_as_defined(
        &self,
        inputs: AttentionInputs<'_>,
        (output, strides): (&mut [f32], [usize; 3]),
        scores: &mut [f64],
    ) {
        let at = |x: &Strided<'_, 4>, position: [usize; 4]| {
            f64::from(x.data[position.iter().zip(x.strides).map(|(at, stride)| at * stride).sum::<usize>()])
        };
        for index in 0..self.batch * self.heads * self.queries {
            let (batch, head, query) =
                (index / self.queries / self.heads, index / self.queries % self.heads, index % self.queries);
            let shared = head / (self.heads / self.kv_heads);
            let scores = &mut scores[..self
                .causal
                .map_or(self.keys, |offset| self.keys.min(query.saturating_add(offset).saturating_add(1)))];
            for (key, score) in scores.iter_mut().enumerate() {
                let terms = (0..self.depth).map(|i| {
                    at(&inputs.query, [batch, head, query, i]) * at(&inputs.key, [batch, shared, key, i])
                });
                let mask = inputs.mask.map_or(0.0, |mask| at(&mask, [batch, head, query, key]));
                *score = if self.mask_replaces && mask != 0.0 {
                    mask
                } else {
                    terms.sum::<f64>() * f64::from(self.scale) + mask
                };
            }
            let is_empty = scores.is_empty()
                || self.zero_masked_rows && scores.iter().all(|&score| score == f64::NEG_INFINITY);
            let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            scores.iter_mut().for_each(|score| *score = libm::exp(*score - largest));
            let (total, start) =
                (scores.iter().sum::<f64>(), batch * strides[0] + head * strides[1] + query * strides[2]);
            for i in 0..self.value_depth {
                let terms = scores
                    .iter()
                    .enumerate()
                    .map(|(key, weight)| weight * at(&inputs.value, [batch, shared, key, i]));
                output[start + i] = if is_empty { 0.0 } else { (terms.sum::<f64>() / total) as f32 };
            }
        }
    }
}
