//! Scaled dot-product attention, a head and a block of queries at a time, with the scores kept in cache.
#![allow(unsafe_code)]

use core::f32::consts::LOG2_E;
use core::ops::Range;

use pteron_parallel::Parallel;

use crate::buffer::{Scratch, whole_lines};
use crate::epilogue::Target;
use crate::gemm::Product;
use crate::gemm::matmul::{dot, weighted_rows};
use crate::gemm::panels::Panels;
use crate::gemm::tile::Rows;
use crate::rows::{each_vector, row_max};
use crate::shape::{extent, volume};
use crate::simd::{MAX_LANES, Vector, dispatch, math};
use crate::tasks::{self, Shared, share, task_count};
use crate::{Isa, Strided};

/// The most queries whose scores exist at once.
const BLOCK: usize = 48;
/// With fewer queries than this, packing the keys and values costs more than it saves.
const FEW_QUERIES: usize = 4;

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
        Scratch::len(0, self.parts().into_iter().fold(0, usize::saturating_add), threads)
    }

    /// The room for the scores, the packed keys and the packed values.
    fn parts(&self) -> [usize; 3] {
        let (keys, value_depth) = (whole_lines(self.keys), whole_lines(self.value_depth));
        [[self.queries.min(BLOCK), self.score_stride()], [keys, self.depth], [self.keys, value_depth]]
            .map(|sizes| volume(&sizes))
    }

    /// An odd number of cache lines, so that rows do not share cache sets.
    fn score_stride(&self) -> usize {
        whole_lines(self.keys) | MAX_LANES
    }

    /// Computes the output, whose rows are dense and whose strides are for `[batch, head, row]`.
    ///
    /// # Panics
    /// If an operand does not match the shape, output rows overlap, or the scratch is too short.
    pub fn run(
        &self,
        isa: Isa,
        inputs: AttentionInputs<'_>,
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
        let mut axes = [0, 1, 2].map(|axis| (output_strides[axis], [batch, heads, queries][axis]));
        axes.sort_unstable();
        let reach = axes.into_iter().try_fold(value_depth, |inner, (stride, size)| {
            (size == 1 || stride >= inner).then(|| (extent(&[size], &[stride]) - 1).saturating_add(inner))
        });
        assert!(
            reach.is_some_and(|reach| reach <= output.len()),
            "output rows overlap or reach beyond the slice"
        );

        let each = self.parts().into_iter().fold(0, usize::saturating_add);
        let scratch = Scratch::new(scratch, 0, each, threads.threads());
        let job = Job { shape: self, isa, inputs, output: output.as_mut_ptr(), output_strides };
        let (job, groups) = (Shared::new(&job), batch * kv_heads);
        let tasks =
            task_count(threads, volume(&[batch, heads, queries.max(8), keys, depth + value_depth + 16]));
        // Each part of a head packs its keys and values again.
        let parts = (2 * tasks)
            .div_ceil(groups)
            .min(queries / 256)
            .max(tasks.min(threads.threads()).div_ceil(groups));
        let parts = if tasks > 1 { parts.min(queries) } else { 1 };
        tasks::run(threads, tasks > 1, groups * parts, &|index, worker| {
            let (group, rows) = (index / parts, share(queries, parts, index % parts));
            // SAFETY: all operands were checked; tasks have disjoint rows, and each worker its own scratch.
            unsafe { job.get().group(group / kv_heads, group % kv_heads, rows, scratch.of(worker)) }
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

fn row(array: &Strided<'_, 4>, [batch, head, row]: [usize; 3]) -> *const f32 {
    let [batches, heads, rows, _] = array.strides;
    array.data.as_ptr().wrapping_add(
        batch
            .wrapping_mul(batches)
            .wrapping_add(head.wrapping_mul(heads))
            .wrapping_add(row.wrapping_mul(rows)),
    )
}

impl Job<'_> {
    /// How many keys a query sees.
    fn seen(&self, query: usize) -> usize {
        self.shape.causal.map_or(usize::MAX, |offset| offset.saturating_add(query + 1)).min(self.shape.keys)
    }

    /// Computes some rows of all heads that share the key head `kv_head`.
    unsafe fn group(&self, batch: usize, kv_head: usize, rows: Range<usize>, scores: *mut f32) {
        let (Attention { depth, value_depth, .. }, isa) = (*self.shape, self.isa);
        let AttentionInputs { query, key, value, .. } = &self.inputs;
        let (sharing, stride) = (self.shape.heads / self.shape.kv_heads, self.shape.score_stride());
        let (keys, values, most) =
            (row(key, [batch, kv_head, 0]), row(value, [batch, kv_head, 0]), self.seen(rows.end - 1));
        let packs = self.shape.queries >= FEW_QUERIES || key.strides[3] != 1 || value.strides[3] != 1;
        let (key_panels, value_panels) = (Panels::new(isa, most), Panels::new(isa, value_depth));
        let [scores_len, keys_len, _] = self.shape.parts();
        // SAFETY: the caller vouches for the operands, and the scratch has the room of `parts`.
        unsafe {
            let (packed_keys, packed_values) = (scores.add(scores_len), scores.add(scores_len + keys_len));
            if packs {
                key_panels.pack(
                    0..key_panels.count,
                    keys,
                    [key.strides[3], key.strides[2]],
                    depth,
                    packed_keys,
                );
                value_panels.pack(
                    0..value_panels.count,
                    values,
                    [value.strides[2], value.strides[3]],
                    most,
                    packed_values,
                );
            }
            let block =
                if packs { rows.len().div_ceil(rows.len().div_ceil(BLOCK)).next_multiple_of(6) } else { 1 };
            for (head, first) in (kv_head * sharing..)
                .take(sharing)
                .flat_map(|head| rows.clone().step_by(block).map(move |first| (head, first)))
            {
                let count = block.min(rows.end - first);
                let (queries, seen) = (row(query, [batch, head, first]), self.seen(first + count - 1));
                let [batches, heads, output_stride] = self.output_strides;
                let output = self.output.add(batch * batches + head * heads + first * output_stride);
                if packs {
                    let queries = Rows::matrix(queries, count, depth, query.strides[2]);
                    let panels =
                        (0..key_panels.count).take_while(|&index| key_panels.get(index).first < seen).count();
                    Product::new(queries, key_panels, packed_keys, Target::raw(scores, stride, None))
                        .run(0..count, 0..panels);
                } else {
                    dispatch!(isa, V => for index in 0..seen {
                        *scores.add(index) = dot::<V>(queries, keys.wrapping_add(index * key.strides[2]), depth);
                    });
                }
                let mut factors = [0.0; BLOCK];
                dispatch!(isa, V => for (index, factor) in factors[..count].iter_mut().enumerate() {
                    *factor = self.weigh::<V>([batch, head, first + index], scores.add(index * stride), seen);
                });
                if packs {
                    let (weights, target) =
                        (Rows::matrix(scores, count, seen, stride), Target::raw(output, output_stride, None));
                    Product {
                        panel_depth: most,
                        ..Product::new(weights, value_panels, packed_values, target)
                    }
                    .run_all();
                } else {
                    let target = Target::raw(output, 0, None);
                    dispatch!(isa, V => weighted_rows::<V>(scores, values, value.strides[2], [seen, value_depth], &target));
                }
                dispatch!(isa, V => for (index, &factor) in factors[..count].iter().enumerate() {
                    let output = core::slice::from_raw_parts_mut(output.add(index * output_stride), value_depth);
                    each_vector!(V, value_depth, part => (V::read(&output[part()]) * V::splat(factor)).write(&mut output[part()]));
                });
            }
        }
    }

    /// Turns a query's `len` dot products into weights, and returns the factor that makes their sum 1.
    #[inline(always)]
    unsafe fn weigh<V: Vector>(&self, query: [usize; 3], scores: *mut f32, len: usize) -> f32 {
        let (seen, mut scale) = (self.seen(query[2]), self.shape.scale);
        // SAFETY: the row has room for whole vectors, and the mask was checked.
        unsafe {
            let scores = core::slice::from_raw_parts_mut(scores, len.next_multiple_of(V::LANES));
            // A plain positive scale keeps the order of the scores, so it can wait for the exponential.
            if seen > 0 && (self.inputs.mask.is_some() || !(1e-6..1e6).contains(&scale)) {
                let mask =
                    self.inputs.mask.as_ref().map_or((core::ptr::from_ref(&0.0f32), 0), |mask| {
                        (row(mask, query), mask.strides[3])
                    });
                each_vector!(V, seen, part => {
                    let mask = if mask.1 == 0 { V::splat(*mask.0) } else { V::load_first(mask.0.add(part().start), part().len()) };
                    let at = scores.as_mut_ptr().add(part().start);
                    V::load(at).mul_add(V::splat(scale), mask).store(at);
                });
                scale = 1.0;
            }
            let (scores, unseen) = scores.split_at_mut(seen.next_multiple_of(V::LANES));
            if seen % V::LANES > 0 {
                let last = &mut scores[seen - seen % V::LANES..];
                V::read(last).keep_first(seen % V::LANES, V::splat(f32::NEG_INFINITY)).write(last);
            }
            unseen.fill(0.0);
            // With a finite maximum, a row of minus infinities sums to 0.
            let (max, mut sum) = (V::splat(row_max::<V>(scores).max(f32::MIN)), V::zero());
            for vector in scores.chunks_exact_mut(V::LANES) {
                let weight = math::exp2_of_negative((V::read(vector) - max) * V::splat(scale * LOG2_E));
                weight.write(vector);
                sum = sum + weight;
            }
            let sum = sum.sum();
            if sum == 0.0 && (self.shape.zero_masked_rows || seen == 0) { 0.0 } else { 1.0 / sum }
        }
    }
}
