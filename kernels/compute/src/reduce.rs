//! Sums, means and extremes over one axis.

use pteron_parallel::Parallel;

use crate::Isa;
use crate::rows::{each_vector, row_sum};
use crate::shape::volume;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, for_rows};

/// Terms that one chain adds before it joins the total, which keeps the error of long sums small.
const RUN: usize = 64;
/// Rows of fewer floats than this are not worth a vector.
const SHORT: usize = 6;

/// Sums `input`, of shape `[outer, axis, inner]`, over its middle axis.
///
/// # Panics
/// If a length does not match the shape.
pub fn sum(isa: Isa, input: &[f32], shape: [usize; 3], output: &mut [f32], threads: &dyn Parallel) {
    reduce(isa, input, shape, 1.0, output, threads);
}

/// Averages `input`, of shape `[outer, axis, inner]`, over its middle axis. An empty axis gives NaN.
///
/// # Panics
/// If a length does not match the shape.
pub fn mean(isa: Isa, input: &[f32], shape: [usize; 3], output: &mut [f32], threads: &dyn Parallel) {
    reduce(isa, input, shape, shape[1] as f32, output, threads);
}

fn reduce(
    isa: Isa,
    input: &[f32],
    shape: [usize; 3],
    divisor: f32,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let [outer, axis, inner] = shape;
    assert!(input.len() == volume(&shape) && output.len() == volume(&[outer, inner]), "lengths do not match");
    if axis == 0 {
        return output.fill(0.0 / divisor);
    }
    // Tasks divide the outputs and never the axis, so the threads cannot change the order of a sum.
    for_rows(threads, output, 1, axis * ELEMENT_WORK / 2, &|first, mut output| {
        if (axis, inner) == (2, 1) {
            let pairs = input[2 * first..].as_chunks().0;
            return output.iter_mut().zip(pairs).for_each(|(y, [a, b])| *y = (0.0 + a + b) / divisor);
        }
        if inner == 1 && axis < SHORT {
            // Term by term over many outputs, since a vector's sum across its lanes would take longer than the rest.
            for (y, x) in output.chunks_mut(256).zip(input[first * axis..].chunks(256 * axis)) {
                y.fill(0.0);
                for term in 0..axis {
                    y.iter_mut().zip(x.chunks_exact(axis)).for_each(|(y, row)| *y += row[term]);
                }
                y.iter_mut().for_each(|y| *y /= divisor);
            }
            return;
        }
        if inner == 1 {
            let rows = input[first * axis..].chunks_exact(axis);
            return dispatch!(isa, V => for (y, row) in output.iter_mut().zip(rows) {
                *y = long_sum::<V>(row) / divisor;
            });
        }
        let (mut matrix, mut column) = (first / inner, first % inner);
        while let Some(part) = output.split_off_mut(..output.len().min(inner - column))
            && !part.is_empty()
        {
            let input = &input[matrix * axis * inner + column..];
            dispatch!(isa, V => sum_columns::<V>(input, axis, inner, divisor, part));
            (matrix, column) = (matrix + 1, 0);
        }
    });
}

#[inline(always)]
fn long_sum<V: Vector>(row: &[f32]) -> f32 {
    let mut sum = 0.0;
    for run in row.chunks(RUN * 4 * V::LANES) {
        sum += f64::from(row_sum::<V>(run));
    }
    sum as f32
}

#[inline(always)]
fn sum_columns<V: Vector>(input: &[f32], rows: usize, stride: usize, divisor: f32, output: &mut [f32]) {
    output.fill(0.0);
    for first in (0..rows).step_by(RUN) {
        let end = rows.min(first + RUN);
        // Only the last run divides, so that a mean is the sum divided once.
        let divisor = V::splat(if end == rows { divisor } else { 1.0 });
        each_vector!(V, output.len(), part => {
            let (mut even, mut odd) = (V::zero(), V::zero());
            for row in first..end {
                (even, odd) = (odd, even + V::read(&input[row * stride + part().start..][..part().len()]));
            }
            ((V::read(&output[part()]) + (even + odd)) / divisor).write(&mut output[part()]);
        });
    }
}

/// The position of a row's first NaN, or else of its first largest or smallest element; 0 for an empty row.
pub fn best(isa: Isa, row: &[f32], largest: bool) -> usize {
    /// Only the run that has the winner is read again.
    const RUN: usize = 256;
    let sign = if largest { 0 } else { 1 << 31 };
    let (mut most, mut start) = (f32::NEG_INFINITY, 0);
    for (index, run) in row.chunks(RUN).enumerate() {
        let (here, has_nan) = dispatch!(isa, V => {
            let (lowest, sign) = (V::splat(f32::NEG_INFINITY), V::from_bits(sign));
            let (mut here, mut nans) = (lowest, V::zero());
            each_vector!(V, run.len(), part => {
                let x = V::read_or(&run[part()], lowest ^ sign) ^ sign;
                (here, nans) = (here.at_least(x), nans | x.if_equal(x, V::zero(), V::splat(1.0)));
            });
            (here.largest(), nans.largest() > 0.0)
        });
        if has_nan {
            return index * RUN + run.iter().position(|x| x.is_nan()).unwrap_or(0);
        }
        (most, start) = if here > most { (here, index * RUN) } else { (most, start) };
    }
    let wanted = f32::from_bits(most.to_bits() ^ sign);
    start + row[start..].iter().position(|&x| x == wanted).unwrap_or(0)
}
