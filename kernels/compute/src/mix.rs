//! Resizes one axis with any filter: each output is a weighted sum of a few inputs.

use pteron_parallel::{Parallel, Serial, for_each_chunk};

use crate::rows::each_vector;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_rows};
use crate::{Isa, permute};

/// The rows that are transposed at once, to bring the last axis out of the lanes.
const BAND: usize = 32;

/// For each output, `width` inputs and their weights.
#[derive(Clone, Copy, Debug)]
pub struct Mix<'a> {
    /// Not 0.
    pub width: usize,
    /// Positions along the axis.
    pub inputs: &'a [usize],
    /// One for each of those.
    pub weights: &'a [f32],
}

impl Mix<'_> {
    fn outputs(&self) -> usize {
        self.inputs.len() / self.width
    }

    /// The floats that [`run`](Self::run) needs for an input of `len`.
    pub fn scratch_len(&self, len: usize, [input, inner]: [usize; 2], threads: usize) -> usize {
        let rows = len / input.max(1);
        let band = (input + self.outputs()).saturating_mul(rows.min(BAND));
        if inner == 1 { band.saturating_mul(threads.min(rows.div_ceil(BAND))) } else { 0 }
    }

    /// Resizes the middle axis of `[outer, input, inner]`.
    ///
    /// # Panics
    /// If a length does not match the sizes, or a position is not on the axis.
    pub fn run(
        &self,
        isa: Isa,
        (x, [input, inner]): (&[f32], [usize; 2]),
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let outputs = self.outputs();
        if output.is_empty() {
            return;
        } else if inner > 1 {
            let work = inner.saturating_mul(self.width).saturating_mul(ELEMENT_WORK);
            return for_rows(threads, output, inner, work, &|first, rows| {
                self.rows(isa, x, [input, inner], first, rows)
            });
        }
        let rows = output.len() / outputs;
        let (band, tasks) = (rows.min(BAND), threads.threads().min(rows.div_ceil(BAND)));
        let (share, room) = (rows.div_ceil(BAND).div_ceil(tasks) * BAND, (input + outputs) * band);
        let scratch = crate::tasks::Shared::new(scratch[..tasks * room].as_mut_ptr());
        for_each_chunk(threads, output, share * outputs, &|task, output| {
            #[allow(unsafe_code)]
            // SAFETY: there are at most `tasks` chunks, and each has its own part of the scratch.
            let scratch = unsafe { core::slice::from_raw_parts_mut(scratch.get().add(task * room), room) };
            for (x, output) in
                x[task * share * input..].chunks(band * input).zip(output.chunks_mut(band * outputs))
            {
                let rows = output.len() / outputs;
                let (columns, mixed) = scratch[..(input + outputs) * rows].split_at_mut(input * rows);
                transpose(isa, x, [rows, input], columns);
                self.rows(isa, columns, [input, rows], 0, mixed);
                transpose(isa, mixed, [outputs, rows], output);
            }
        });
    }

    /// Computes the result's rows of `inner` elements, from number `first` on.
    fn rows(&self, isa: Isa, x: &[f32], [input, inner]: [usize; 2], first: usize, rows: &mut [f32]) {
        let (mut outer, mut index) = (first / self.outputs(), first % self.outputs());
        dispatch!(isa, V => for row in rows.chunks_exact_mut(inner) {
            let (x, taps) = (&x[outer * input * inner..][..input * inner], index * self.width..(index + 1) * self.width);
            let (inputs, weights) = (&self.inputs[taps.clone()], &self.weights[taps.clone()]);
            let whole = inner - inner % (2 * V::LANES);
            for at in (0..whole).step_by(2 * V::LANES) {
                let mut sums = [V::splat(-0.0); 2];
                for (&position, &weight) in inputs.iter().zip(weights) {
                    let (x, weight) = (&x[position * inner + at..][..2 * V::LANES], V::splat(weight));
                    sums = [V::read(x).mul_add(weight, sums[0]), V::read(&x[V::LANES..]).mul_add(weight, sums[1])];
                }
                sums[0].write(&mut row[at..][..V::LANES]);
                sums[1].write(&mut row[at + V::LANES..][..V::LANES]);
            }
            each_vector!(V, inner - whole, part => {
                let mut sum = V::splat(-0.0);
                for (&position, &weight) in inputs.iter().zip(weights) {
                    sum = V::read(&x[position * inner + whole..][part()]).mul_add(V::splat(weight), sum);
                }
                sum.write(&mut row[whole..][part()]);
            });
            (outer, index) = if taps.end == self.inputs.len() { (outer + 1, 0) } else { (outer, index + 1) };
        });
    }
}

fn transpose(isa: Isa, x: &[f32], shape: [usize; 2], output: &mut [f32]) {
    permute(isa, 4, (bytemuck::cast_slice(x), &shape), &[1, 0], bytemuck::cast_slice_mut(output), &Serial);
}
