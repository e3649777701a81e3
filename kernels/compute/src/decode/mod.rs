//! Attention for one new token, whose time is that of reading the cache once.
//!
//! The keys are cut into blocks. A block serves every head while it is in the first-level cache, and gives each
//! a softmax of its own; those are merged at the end. So any number of threads can share even one head.

mod ahead;
mod block;

use core::f32::consts::LOG2_E;
use core::ops::Range;

use pteron_parallel::{Parallel, for_each_chunk};

use self::ahead::Ahead;
use crate::buffer::whole_lines;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch, math};
use crate::tasks::task_count;
use crate::{Isa, Strided};

/// The most keys in a block.
const BLOCK: usize = 4 * MAX_LANES;

/// The shape of `softmax(scale × q Kᵀ + mask) V` for one query in each head.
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
    /// Whether a query whose scores are all minus infinity gives zeros rather than NaN.
    pub zero_masked_rows: bool,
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
    /// The size must not follow the threads: where the blocks are cut decides how the sums round.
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
        let tasks = task_count(threads, volume(&[self.keys, kv_heads, depth, 32]));
        // One task for each thread at most, since each has to wait for its first block to arrive.
        let each = blocks.div_ceil(tasks.min(threads.threads()));
        let (tasks, task_len) = (blocks.div_ceil(each), each * block_len + BLOCK * depth);
        let scratch = &mut scratch[..tasks * task_len];
        for_each_chunk(threads, scratch, task_len, &|task, scratch| {
            let (partials, room) = scratch.split_at_mut(each * block_len);
            let tokens = |index: usize| self.keys.min(index * block)..self.keys.min((index + 1) * block);
            let ahead = |index| Ahead::new([keys, values], tokens(index), kv_heads * depth);
            ahead(task * each).finish();
            for (index, partials) in (task * each..blocks).zip(partials.chunks_exact_mut(block_len)) {
                // Each block arrives while the one before is used.
                let next = &mut ahead(if (index + 1) % each == 0 { blocks } else { index + 1 });
                self.attend(isa, &operands, tokens(index), next, partials, room);
            }
        });
        // Every block has its own result, whichever task made it, and they are merged in order.
        let partials =
            scratch.chunks_exact(task_len).flat_map(|task| task.chunks_exact(block_len).take(each));
        dispatch!(isa, V => for (head, output) in output.chunks_exact_mut(depth).enumerate() {
            merge::<V>(partials.clone().take(blocks).map(|block| &block[head * self.partial_len()..]), self.zero_masked_rows, output);
        });
    }
}

/// Joins what the blocks left for one head.
#[inline(always)]
fn merge<'a, V: Vector>(
    partials: impl Iterator<Item = &'a [f32]> + Clone,
    zero_if_masked: bool,
    output: &mut [f32],
) {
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
    let factor = total.if_equal(
        V::zero(),
        V::splat(if zero_if_masked { 0.0 } else { f32::NAN }),
        V::splat(1.0) / total,
    );
    for sums in output.chunks_exact_mut(V::LANES) {
        (V::read(sums) * factor).write(sums);
    }
}
