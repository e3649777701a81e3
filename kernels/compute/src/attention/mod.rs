//! Scaled dot-product attention, a head at a time, with the scores kept in cache.
#![allow(unsafe_code)]

mod blocks;
mod reference;
mod single;
mod softmax;

use pteron_parallel::Parallel;

use crate::buffer::{Scratch, whole_lines};
use crate::gemm::panels::Panels;
use crate::shape::{extent, volume};
use crate::simd::Vector;
use crate::tasks::{self, Pointers, Shared, share, task_count};
use crate::{Cache, Decode, Isa, Strided};

/// With fewer queries than this, copying the keys and values costs more than it saves.
const FEW_QUERIES: usize = 6;
/// Fewer keys than this stay in the cache from one head to the next.
const MANY_KEYS: usize = 64;

/// The shape and options of `softmax(scale × Q Kᵀ + mask) V`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The number of independent sequences.
    pub batch: usize,
    /// The heads of the queries and the output.
    pub heads: usize,
    /// The heads of the keys and values. It divides `heads`; neighbouring query heads share one.
    pub kv_heads: usize,
    /// The rows of the queries and the output.
    pub queries: usize,
    /// The rows of the keys and values.
    pub keys: usize,
    /// The length of a query or key.
    pub depth: usize,
    /// The length of a value or an output row.
    pub value_depth: usize,
    /// The factor of the dot products.
    pub scale: f32,
    /// With `Some(offset)`, query `i` sees only the keys up to `i + offset`.
    pub causal: Option<usize>,
    /// Whether a query whose scores are all minus infinity gives zeros rather than NaN.
    pub zero_masked_rows: bool,
    /// Whether the mask's elements that are not zero take the place of their scores, rather than being added.
    pub mask_replaces: bool,
}

/// The operands of [`Attention`]. The axes of each are `[batch, head, row, element]`.
#[derive(Clone, Copy, Debug)]
pub struct AttentionInputs<'a> {
    /// Its last stride must be 1.
    pub query: Strided<'a, 4>,
    /// Any strides will do, so keys may be stored transposed.
    pub key: Strided<'a, 4>,
    /// Any strides will do.
    pub value: Strided<'a, 4>,
    /// Added to the scores, with the axes `[batch, head, query, key]`. Its last stride must be 1 or 0.
    pub mask: Option<Strided<'a, 4>>,
}

impl Attention {
    /// The scratch that [`run`](Self::run) needs, in floats; saturates. It is enough for smaller shapes too.
    pub fn scratch_len(&self, threads: usize) -> usize {
        Scratch::len(0, self.worker_len(), threads).max(self.as_decode().scratch_len())
    }

    fn as_decode(&self) -> Decode {
        let Self { heads, kv_heads, keys, depth, scale, zero_masked_rows, .. } = *self;
        Decode { heads, kv_heads, keys, depth, scale, zero_masked_rows }
    }

    /// Whether one query reads many tokens that have their heads side by side. Those are better read once, for all heads.
    fn reads_tokens(&self, AttentionInputs { query, key, value, mask }: &AttentionInputs<'_>) -> bool {
        let is_tokens =
            |x: &Strided<'_, 4>| x.strides[3] == 1 && x.strides[1] == self.depth && x.strides[2] > self.depth;
        let is_shared =
            |mask: Strided<'_, 4>| !self.mask_replaces && [mask.strides[1], mask.strides[3]] == [0, 1];
        (self.queries, self.causal, self.value_depth, query.strides[1]) == (1, None, self.depth, self.depth)
            && self.keys >= MANY_KEYS
            && self.depth.is_multiple_of(Decode::DEPTH_STEP)
            && is_tokens(key)
            && is_tokens(value)
            && mask.is_none_or(is_shared)
    }

    fn worker_len(&self) -> usize {
        blocks::buffer_lens(self).into_iter().fold(0, usize::saturating_add).max(whole_lines(self.keys))
    }

    /// Computes the output, whose rows are dense and whose strides are for `[batch, head, row]`.
    ///
    /// # Panics
    /// If an operand does not match the shape, output rows overlap, or the scratch is too short.
    pub fn run<'a>(
        &self,
        isa: Isa,
        inputs: AttentionInputs<'a>,
        (output, output_strides): (&mut [f32], [usize; 3]),
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let Self { batch, heads, kv_heads, queries, keys, depth, value_depth, .. } = *self;
        assert!(heads.is_multiple_of(kv_heads), "the key heads do not divide the query heads");
        inputs.query.check([batch, heads, queries, depth]);
        inputs.key.check([batch, kv_heads, keys, depth]);
        inputs.value.check([batch, kv_heads, keys, value_depth]);
        inputs.mask.inspect(|mask| mask.check([batch, heads, queries, keys]));
        assert!(depth <= 1 || inputs.query.strides[3] == 1, "a query is not dense");
        assert!(keys <= 1 || inputs.mask.is_none_or(|mask| mask.strides[3] <= 1), "a mask row is not dense");
        if volume(&[batch, heads, queries, value_depth]) == 0 {
            return;
        }
        // Tasks write rows through raw pointers, so rows must not overlap. They cannot if each stride clears all that
        // the smaller ones reach.
        let mut axes = [0, 1, 2].map(|axis| (output_strides[axis], [batch, heads, queries][axis]));
        // Three exchanges sort them, with far less code than the library's sort.
        for at in [0, 1, 0] {
            (axes[at], axes[at + 1]) = (axes[at].min(axes[at + 1]), axes[at].max(axes[at + 1]));
        }
        let reach = axes.into_iter().try_fold(value_depth, |inner, (stride, size)| {
            (size == 1 || stride >= inner).then(|| (extent(&[size], &[stride]) - 1).saturating_add(inner))
        });
        assert!(
            reach.is_some_and(|reach| reach <= output.len()),
            "output rows overlap or reach beyond the slice"
        );

        if self.reads_tokens(&inputs) && output_strides[1] == depth {
            for sequence in 0..batch {
                let part = |x: Strided<'a, 4>| &x.data[sequence * x.strides[0]..];
                let caches = [inputs.key, inputs.value]
                    .map(|x| Cache::Floats(Strided { data: part(x), strides: [depth, x.strides[2], 1] }));
                let (operands, output) = (
                    (&part(inputs.query)[..heads * depth], caches, inputs.mask.map(part)),
                    &mut output[sequence * output_strides[0]..],
                );
                self.as_decode().run(isa, operands, &mut output[..heads * depth], scratch, threads);
            }
            return;
        }
        let scratch = Scratch::new(scratch, 0, self.worker_len(), threads.threads());
        let job = Job { shape: self, isa, inputs, output: output.as_mut_ptr(), output_strides };
        let (job, groups) = (Shared::new(&job), batch * kv_heads);
        let tasks =
            task_count(threads, volume(&[batch, heads, queries.max(8), keys, depth + value_depth + 16]));
        if queries < FEW_QUERIES && inputs.key.strides[3] == 1 && inputs.value.strides[3] == 1 {
            return tasks::run(threads, tasks > 1, batch * heads, &|index, worker| {
                for query in 0..queries {
                    // SAFETY: all operands were checked; tasks have disjoint heads, and each worker its own scratch.
                    unsafe { job.get().single([index / heads, index % heads, query], scratch.of(worker)) }
                }
            });
        }
        // Each part of a head copies its keys and values again.
        let panels = Panels::new(isa, queries).count;
        let parts = (2 * tasks).div_ceil(groups).min(queries / 256);
        let parts = parts.max(tasks.min(threads.threads()).div_ceil(groups));
        let parts = if tasks > 1 { parts.min(panels) } else { 1 };
        tasks::run(threads, tasks > 1, groups * parts, &|index, worker| {
            let (group, panels) = (index / parts, share(panels, parts, index % parts));
            // SAFETY: all operands were checked; tasks have disjoint rows, and each worker its own scratch.
            unsafe { job.get().blocks(group / kv_heads, group % kv_heads, panels, scratch.of(worker)) }
        });
    }
}

struct Job<'a> {
    shape: &'a Attention,
    isa: Isa,
    inputs: AttentionInputs<'a>,
    output: *mut f32,
    output_strides: [usize; 3],
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

fn row(array: &Strided<'_, 4>, [batch, head, row]: [usize; 3]) -> *const f32 {
    let [batches, heads, rows, _] = array.strides;
    array.data.as_ptr().wrapping_add(
        batch
            .wrapping_mul(batches)
            .wrapping_add(head.wrapping_mul(heads))
            .wrapping_add(row.wrapping_mul(rows)),
    )
}

/// Scales some scores and applies their mask.
#[inline(always)]
fn masked<V: Vector>(scores: V, scale: V, mask: V, replaces: bool) -> V {
    let sums = scores.mul_add(scale, mask);
    // Adding could not hide a score that is NaN or infinite, as `masked_fill` does.
    if replaces { mask.if_equal(V::zero(), sums, mask) } else { sums }
}

impl Job<'_> {
    /// How many keys a query sees.
    fn seen(&self, query: usize) -> usize {
        self.shape.causal.map_or(usize::MAX, |offset| offset.saturating_add(query + 1)).min(self.shape.keys)
    }

    fn output(&self, [batch, head, query]: [usize; 3]) -> *mut f32 {
        let [batches, heads, rows] = self.output_strides;
        self.output.wrapping_add(batch * batches + head * heads + query * rows)
    }
}
