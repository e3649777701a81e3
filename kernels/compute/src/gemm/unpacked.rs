//! One row times weights that are read where they lie.
//!
//! Each weight is used once, so packing would gain nothing, and cost time at load and a copy in memory.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use pteron_parallel::Parallel;

use crate::epilogue::Target;
use crate::rows::each_vector;
use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::{self, Shared, share, task_count};
use crate::{Epilogue, Isa};

/// The parts of the matrix that are read side by side. Memory delivers several streams faster than one.
const STREAMS: usize = 8;

/// Computes `output = epilogue(weights × input + bias)`, where `weights` are dense `[outputs, inputs]`.
///
/// For a single row this is as fast as a [`Linear`](crate::Linear), if the rows are not very short.
///
/// # Panics
/// If a length does not match.
pub fn matrix_vector(
    isa: Isa,
    weights: &[f32],
    bias: Option<&[f32]>,
    input: &[f32],
    epilogue: Epilogue<'_>,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let outputs = output.len();
    assert_eq!(weights.len(), volume(&[outputs, input.len()]), "the weights do not match their shape");
    assert!(bias.is_none_or(|bias| bias.len() == outputs), "the bias does not match the outputs");
    let target = Shared::new(Target::new(output, 1, outputs, epilogue));
    let parts = task_count(threads, volume(&[weights.len(), 4])).min(threads.threads()).min(outputs);
    tasks::run(threads, true, parts, &|part, _| {
        let (rows, target) = (share(outputs, parts, part), target.get());
        // SAFETY: the lengths were checked, and tasks have disjoint outputs.
        unsafe {
            dispatch!(isa, V => dots::<V>(weights.as_ptr(), bias, input, rows.clone(), &target));
            target.at(0, rows.start).activate_late(isa, 1, rows.len());
        }
    });
}

#[inline(always)]
unsafe fn dots<V: Vector>(
    weights: *const f32,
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
                starts[stream] = weights.add((first + stream * each).min(rows.end - 1) * len);
            }
            each_vector!(V, len, part => {
                let x = V::read(&input[part()]);
                for stream in 0..STREAMS {
                    sums[stream] = V::load_first(starts[stream].add(part().start), part().len()).mul_add(x, sums[stream]);
                }
            });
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
