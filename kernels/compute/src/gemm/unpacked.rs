//! One row times weights that are read where they lie.
//!
//! Each weight is used once, so packing would gain nothing, and cost time at load and a copy in memory.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use pteron_parallel::Parallel;

use crate::epilogue::Target;
use crate::rows::each_vector;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Vector, dispatch, prefetch_near};
use crate::tasks::{self, Shared, share, task_count};
use crate::{Element, Epilogue, Isa};

/// The parts of the matrix that are read side by side. Memory delivers several streams faster than one.
const STREAMS: usize = 8;

/// Computes `output = epilogue(weights × input + bias)`, where `weights` are dense `[outputs, inputs]`.
///
/// They are f32 or, with a multiple of 16 inputs, f16 or bf16. For a single row this is as fast as a
/// [`Linear`](crate::Linear), if the rows are not very short.
///
/// # Panics
/// If a length does not match, or the weights are of another type or misaligned.
pub fn matrix_vector(
    isa: Isa,
    (weights, element): (&[u8], Element),
    bias: Option<&[f32]>,
    input: &[f32],
    epilogue: Epilogue<'_>,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let outputs = output.len();
    let count = volume(&[outputs, input.len()]);
    assert_eq!(weights.len(), count.saturating_mul(element.size()), "the weights do not match their shape");
    assert!(
        count == 0 || weights.as_ptr().addr().is_multiple_of(element.size()),
        "the weights are misaligned"
    );
    let is_narrow = matches!(element, Element::F16 | Element::BF16);
    assert!(
        element == Element::F32 || is_narrow && input.len().is_multiple_of(MAX_LANES),
        "the weights have no kernel"
    );
    assert!(bias.is_none_or(|bias| bias.len() == outputs), "the bias does not match the outputs");
    let target = Shared::new(Target::new(output, 1, outputs, epilogue));
    let parts = task_count(threads, volume(&[count, 4])).min(threads.threads()).min(outputs);
    tasks::run(threads, true, parts, &|part, _| {
        let (rows, target) = (share(outputs, parts, part), target.get());
        // SAFETY: the lengths were checked, and tasks have disjoint outputs.
        unsafe {
            dispatch!(isa, V => dots::<V>((weights.as_ptr(), element), bias, input, rows.clone(), &target));
            target.at(0, rows.start).activate_late(isa, 1, rows.len());
        }
    });
}

/// Fetches a little beyond `offset`: a file's rows seldom begin on a cache line, so each load waits for two.
#[inline(always)]
fn fetch(row: *const u8, offset: usize) {
    prefetch_near(row.wrapping_add(offset + 512).cast_mut().cast());
}

#[inline(always)]
unsafe fn load_bf16<V: Vector>(from: *const u16) -> V {
    let mut lanes = [0.0; MAX_LANES];
    for index in 0..V::LANES {
        // SAFETY: the caller vouches for a vector of them.
        lanes[index] = f32::from_bits(u32::from(unsafe { *from.add(index) }) << 16);
    }
    V::read(&lanes)
}

#[inline(always)]
unsafe fn dots<V: Vector>(
    (weights, element): (*const u8, Element),
    bias: Option<&[f32]>,
    input: &[f32],
    rows: Range<usize>,
    target: &Target,
) {
    let (each, len) = (rows.len().div_ceil(STREAMS), input.len());
    for first in rows.start..rows.start + each {
        let (mut sums, mut starts) = ([V::zero(); STREAMS], [weights; STREAMS]);
        // SAFETY: the caller vouches for the rows, and the lanes keep within them.
        unsafe {
            for stream in 0..STREAMS {
                // Streams that have ended read the last row again.
                starts[stream] =
                    weights.add((first + stream * each).min(rows.end - 1) * len * element.size());
            }
            macro_rules! halves {
                ($load:expr) => {
                    for (at, x) in (0..).step_by(V::LANES).zip(input.chunks_exact(V::LANES)) {
                        for stream in 0..STREAMS {
                            fetch(starts[stream], 2 * at);
                            sums[stream] =
                                $load(starts[stream].cast::<u16>().add(at)).mul_add(V::read(x), sums[stream]);
                        }
                    }
                };
            }
            match element {
                Element::F16 => halves!(V::load_halves),
                Element::BF16 => halves!(load_bf16::<V>),
                _ => each_vector!(V, len, part => {
                    let x = V::read(&input[part()]);
                    for stream in 0..STREAMS {
                        fetch(starts[stream], 4 * part().start);
                        let weights = V::load_first(starts[stream].cast::<f32>().add(part().start), part().len());
                        sums[stream] = weights.mul_add(x, sums[stream]);
                    }
                }),
            }
            let mut totals = [0.0; STREAMS];
            for stream in 0..STREAMS {
                totals[stream] = sums[stream].sum();
            }
            for (row, total) in (first..rows.end).step_by(each).zip(totals) {
                target.store(row, [V::splat(total + bias.map_or(0.0, |bias| bias[row]))], 1);
            }
        }
    }
}
