//! One block of keys: its scores, their softmax, and the weighted values.
#![allow(unsafe_code)]

use core::f32::consts::LOG2_E;
use core::ops::Range;

use super::{Ahead, BLOCK, Decode, Operands};
use crate::Isa;
use crate::buffer::whole_lines;
use crate::rows::row_max;
use crate::simd::{MAX_LANES, Vector, dispatch, math, unroll};

impl Decode {
    /// Writes the block's partial result for every head.
    pub(super) fn attend(
        &self,
        isa: Isa,
        operands: &Operands<'_>,
        tokens: Range<usize>,
        ahead: &mut Ahead,
        partials: &mut [f32],
        room: &mut [f32],
    ) {
        let (depth, sharing) = (self.depth, self.heads / self.kv_heads);
        for (kv_head, partials) in partials.chunks_exact_mut(sharing * self.partial_len()).enumerate() {
            // Up to four heads read each key and each value together.
            for (group, partials) in partials.chunks_mut(4 * self.partial_len()).enumerate() {
                let (query, tokens) =
                    (&operands.query[(kv_head * sharing + 4 * group) * depth..], tokens.clone());
                let operands = &Operands { query, ..*operands };
                match partials.len() / self.partial_len() {
                    1 => {
                        dispatch!(isa, V => self.group::<V, 1>(operands, kv_head, tokens, ahead, partials, room))
                    }
                    2 => {
                        dispatch!(isa, V => self.group::<V, 2>(operands, kv_head, tokens, ahead, partials, room))
                    }
                    3 => {
                        dispatch!(isa, V => self.group::<V, 3>(operands, kv_head, tokens, ahead, partials, room))
                    }
                    _ => {
                        dispatch!(isa, V => self.group::<V, 4>(operands, kv_head, tokens, ahead, partials, room))
                    }
                }
            }
        }
    }

    /// Computes a block's share of the first `H` heads of the query.
    #[inline(always)]
    fn group<V: Vector, const H: usize>(
        &self,
        operands: &Operands<'_>,
        kv_head: usize,
        tokens: Range<usize>,
        fetched: &mut Ahead,
        partials: &mut [f32],
        room: &mut [f32],
    ) {
        let (depth, len, partial_len, mut ahead) = (self.depth, tokens.len(), self.partial_len(), *fetched);
        // The scores past a short block stay at minus infinity, so whole vectors of them can be summed.
        let (queries, mut weights) = (operands.query[..H * depth].as_ptr(), [[f32::NEG_INFINITY; BLOCK]; H]);
        let (keys, stride) = operands.keys.rows(kv_head, tokens.clone(), depth, room);
        for index in 0..len.min(BLOCK) {
            let (key, mut sums) = (keys[index * stride..][..depth].as_ptr(), [V::zero(); H]);
            for vector in 0..depth / V::LANES {
                if vector % (4 * MAX_LANES / V::LANES) == 0 {
                    ahead.fetch();
                }
                // SAFETY: the key and each query have `depth` floats.
                unsafe {
                    let (at, key) = (vector * V::LANES, V::load(key.add(vector * V::LANES)));
                    unroll!(head < H => { sums[head] = V::load(queries.add(head * depth + at)).mul_add(key, sums[head]) });
                }
            }
            let term = operands.mask.map_or(0.0, |mask| mask[tokens.start + index]);
            unroll!(head < H => { weights[head][index] = sums[head].sum() * self.scale + term });
        }
        for (weights, partial) in weights.iter_mut().zip(partials.chunks_exact_mut(partial_len)) {
            [partial[depth], partial[depth + 1]] = exponentiate::<V>(&mut weights[..whole_lines(len)]);
        }

        let (values, stride) = operands.values.rows(kv_head, tokens, depth, room);
        let mut at = 0;
        while at < depth {
            let (values, partials) = ((&values[at..], stride), (&mut partials[at..], partial_len));
            at += if V::MANY_REGISTERS && at + 4 * V::LANES <= depth {
                weigh::<V, H, 4>(&weights, len, values, partials, &mut ahead)
            } else if at + 2 * V::LANES <= depth {
                weigh::<V, H, 2>(&weights, len, values, partials, &mut ahead)
            } else {
                weigh::<V, H, 1>(&weights, len, values, partials, &mut ahead)
            };
        }
        *fetched = ahead;
    }
}

/// Sums the first `W` vectors of `len` weighted rows for each head, and returns how many floats those are.
#[inline(always)]
fn weigh<V: Vector, const H: usize, const W: usize>(
    weights: &[[f32; BLOCK]; H],
    len: usize,
    (values, stride): (&[f32], usize),
    (output, output_stride): (&mut [f32], usize),
    ahead: &mut Ahead,
) -> usize {
    let (mut sums, width) = ([[V::zero(); W]; H], W * V::LANES);
    for index in 0..len.min(BLOCK) {
        if index % (4 * MAX_LANES / width) == 0 {
            ahead.fetch();
        }
        let row = &values[index * stride..][..width];
        for (vector, value) in row.chunks_exact(V::LANES).enumerate() {
            unroll!(head < H => { sums[head][vector] = V::read(value).mul_add(V::splat(weights[head][index]), sums[head][vector]) });
        }
    }
    unroll!(head < H => {
        let row = &mut output[head * output_stride..][..width];
        for vector in 0..W {
            sums[head][vector].write(&mut row[vector * V::LANES..]);
        }
    });
    width
}

/// Turns scores into weights of at most 1, and returns the largest score and the sum of the weights.
#[inline(always)]
fn exponentiate<V: Vector>(scores: &mut [f32]) -> [f32; 2] {
    // With a finite maximum, minus infinities sum to 0.
    let (max, mut sum) = (row_max::<V>(scores).max(f32::MIN), V::zero());
    for vector in scores.chunks_exact_mut(V::LANES) {
        let weights = math::exp2_of_negative((V::read(vector) - V::splat(max)) * V::splat(LOG2_E));
        weights.write(vector);
        sum = sum + weights;
    }
    [max, sum.sum()]
}
