//! Attention for one new token, whose time is that of reading the cache once.
//!
//! The keys are cut into blocks. A block serves every head while it is in the first-level cache, and gives each
//! a softmax of its own; those are merged at the end. So any number of threads can share even one head.

use core::f32::consts::LOG2_E;
use core::ops::Range;

use pteron_parallel::{Parallel, for_each_chunk};

use crate::buffer::whole_lines;
use crate::rows::row_max;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch, math, prefetch};
use crate::tasks::task_count;
use crate::{Isa, Strided};

/// The most keys in a block.
const BLOCK: usize = 4 * MAX_LANES;

/// The shape of `softmax(scale × q Kᵀ + mask) V` for one query in each head. A fully masked query gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct Decode {
    /// The heads of the query and the output.
    pub heads: usize,
    /// The heads of the keys and values. It divides `heads`; neighbouring query heads share one.
    pub kv_heads: usize,
    /// The tokens in use.
    pub keys: usize,
    /// The length of every row: a multiple of [`DEPTH_STEP`](Self::DEPTH_STEP).
    pub depth: usize,
    /// The factor of the dot products.
    pub scale: f32,
}

/// Keys or values.
#[derive(Clone, Copy)]
pub enum Cache<'a> {
    /// Dense rows, with the axes `[head, token, element]`.
    Floats(Strided<'a, 3>),
    /// Writes a head's rows for some tokens, which are stored in another type.
    Converted(Convert<'a>),
}

type Convert<'a> = &'a (dyn Fn(usize, Range<usize>, &mut [f32]) + Sync);

impl<'a> Cache<'a> {
    /// A head's rows from the first of `tokens` on, and the distance between them.
    fn rows(
        &self,
        head: usize,
        tokens: Range<usize>,
        depth: usize,
        room: &'a mut [f32],
    ) -> (&'a [f32], usize) {
        match *self {
            Self::Floats(Strided { data, strides }) => {
                (&data[head * strides[0] + tokens.start * strides[1]..], strides[1])
            }
            Self::Converted(convert) => {
                convert(head, tokens.clone(), &mut room[..tokens.len() * depth]);
                (room, depth)
            }
        }
    }

    #[inline(always)]
    fn fetch(&self, head: usize, token: usize, depth: usize) {
        if let Self::Floats(Strided { data, strides }) = self {
            let row = data.as_ptr().wrapping_add(head * strides[0] + token * strides[1]);
            (0..depth / MAX_LANES).for_each(|line| prefetch(row.wrapping_add(line * MAX_LANES)));
        }
    }
}

struct Operands<'a> {
    query: &'a [f32],
    keys: Cache<'a>,
    values: Cache<'a>,
    mask: Option<&'a [f32]>,
}

impl Decode {
    /// What the depth must be a multiple of.
    pub const DEPTH_STEP: usize = MAX_LANES;

    /// Short contexts have small blocks, so that there are enough to share.
    fn block(&self) -> usize {
        whole_lines(self.keys.div_ceil(8)).clamp(MAX_LANES, BLOCK)
    }

    /// What a block leaves for a head: the weighted values, then the largest score and the sum of the weights.
    fn partial_len(&self) -> usize {
        self.depth.saturating_add(MAX_LANES)
    }

    /// The scratch that [`run`](Self::run) needs, in floats; saturates. It is enough for fewer keys too.
    pub fn scratch_len(&self) -> usize {
        // Equal tasks may have room for up to twice the blocks.
        let blocks = 2 * self.keys.div_ceil(BLOCK).max(8);
        volume(&[blocks, self.heads.saturating_add(BLOCK), self.partial_len()])
    }

    /// Computes a row of `output` for each row of `query`. The mask has a term for each key.
    ///
    /// # Panics
    /// If the shape is not valid or is empty, an operand does not match it, or the scratch is too short.
    pub fn run(
        &self,
        isa: Isa,
        (query, [keys, values], mask): (&[f32], [Cache<'_>; 2], Option<&[f32]>),
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let Self { heads, kv_heads, depth, .. } = *self;
        assert!(heads.is_multiple_of(kv_heads) && depth.is_multiple_of(MAX_LANES), "the shape is not valid");
        assert!(
            query.len() == heads * depth && output.len() == query.len(),
            "the rows do not match the shape"
        );
        let (operands, block) = (Operands { query, keys, values, mask }, self.block());
        let (blocks, block_len) = (self.keys.div_ceil(block), heads * self.partial_len());
        // A float from memory takes as long as many multiplications.
        let each = blocks.div_ceil(task_count(threads, volume(&[self.keys, kv_heads, depth, 32])));
        let (tasks, task_len) = (blocks.div_ceil(each), each * block_len + BLOCK * depth);
        let scratch = &mut scratch[..tasks * task_len];
        for_each_chunk(threads, scratch, task_len, &|task, scratch| {
            let (partials, room) = scratch.split_at_mut(each * block_len);
            for (index, partials) in (task * each..blocks).zip(partials.chunks_exact_mut(block_len)) {
                let tokens = index * block..self.keys.min((index + 1) * block);
                dispatch!(isa, V => self.attend::<V>(&operands, tokens, partials, room));
            }
        });
        let partials =
            scratch.chunks_exact(task_len).flat_map(|task| task.chunks_exact(block_len).take(each));
        dispatch!(isa, V => for (head, output) in output.chunks_exact_mut(depth).enumerate() {
            merge::<V>(partials.clone().take(blocks).map(|block| &block[head * self.partial_len()..]), output);
        });
    }

    #[inline(always)]
    fn attend<V: Vector>(
        &self,
        operands: &Operands<'_>,
        tokens: Range<usize>,
        partials: &mut [f32],
        room: &mut [f32],
    ) {
        let (depth, sharing, len) = (self.depth, self.heads / self.kv_heads, tokens.len());
        for (kv_head, partials) in partials.chunks_exact_mut(sharing * self.partial_len()).enumerate() {
            // Up to four heads read each key and each value together.
            for (group, partials) in partials.chunks_mut(4 * self.partial_len()).enumerate() {
                let count = partials.len() / self.partial_len();
                let queries = &operands.query[(kv_head * sharing + 4 * group) * depth..][..count * depth];
                let mut weights = [[f32::NEG_INFINITY; BLOCK]; 4];
                let (keys, stride) = operands.keys.rows(kv_head, tokens.clone(), depth, room);
                for (index, token) in tokens.clone().enumerate() {
                    operands.values.fetch(kv_head, token, depth);
                    let (key, term) =
                        (&keys[index * stride..][..depth], operands.mask.map_or(0.0, |mask| mask[token]));
                    for (head, weights) in weights[..count].iter_mut().enumerate() {
                        let mut sum = V::zero();
                        for (q, k) in
                            queries[head * depth..].chunks_exact(V::LANES).zip(key.chunks_exact(V::LANES))
                        {
                            sum = V::read(q).mul_add(V::read(k), sum);
                        }
                        weights[index] = sum.sum() * self.scale + term;
                    }
                }
                for (weights, partial) in
                    weights.iter_mut().zip(partials.chunks_exact_mut(self.partial_len()))
                {
                    [partial[depth], partial[depth + 1]] =
                        exponentiate::<V>(&mut weights[..whole_lines(len)]);
                }

                let (values, stride) = operands.values.rows(kv_head, tokens.clone(), depth, room);
                let (next_head, next) =
                    if kv_head + 1 < self.kv_heads { (kv_head + 1, tokens.start) } else { (0, tokens.end) };
                let vectors = depth / V::LANES;
                for vector in 0..vectors {
                    (vector * len / vectors..(vector + 1) * len / vectors)
                        .for_each(|at| operands.keys.fetch(next_head, next + at, depth));
                    let mut sums = [V::zero(); 4];
                    for index in 0..len.min(BLOCK) {
                        let value = V::read(&values[index * stride + vector * V::LANES..][..V::LANES]);
                        for (sum, weights) in sums.iter_mut().zip(&weights) {
                            *sum = value.mul_add(V::splat(weights[index]), *sum);
                        }
                    }
                    for (head, sum) in sums.into_iter().enumerate().take(count) {
                        sum.write(&mut partials[head * self.partial_len() + vector * V::LANES..][..V::LANES]);
                    }
                }
            }
        }
    }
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

/// Joins what the blocks left for one head.
#[inline(always)]
fn merge<'a, V: Vector>(partials: impl Iterator<Item = &'a [f32]> + Clone, output: &mut [f32]) {
    let (depth, mut total) = (output.len(), V::zero());
    let max = partials.clone().fold(f32::MIN, |max, partial| max.max(partial[depth]));
    output.fill(0.0);
    for partial in partials {
        let factor = math::exp2_of_negative(V::splat((partial[depth] - max) * LOG2_E));
        total = factor.mul_add(V::splat(partial[depth + 1]), total);
        for (sums, part) in output.chunks_exact_mut(V::LANES).zip(partial.chunks_exact(V::LANES)) {
            V::read(part).mul_add(factor, V::read(sums)).write(sums);
        }
    }
    let factor = total.if_equal(V::zero(), V::zero(), V::splat(1.0) / total);
    for sums in output.chunks_exact_mut(V::LANES) {
        (V::read(sums) * factor).write(sums);
    }
}
