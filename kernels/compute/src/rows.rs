//! Softmax and normalisation over the rows of a matrix.

use bytemuck::{cast_slice, cast_slice_mut};
use pteron_parallel::{Parallel, Serial};

use crate::shape::volume;
use crate::simd::{Vector, dispatch, math};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges, for_rows};
use crate::{Isa, copy_strided};

/// Computes the softmax of each run of `columns` floats. A row of minus infinities gives NaN.
///
/// # Panics
/// If the lengths differ or are not whole rows.
pub fn softmax(isa: Isa, input: &[f32], columns: usize, output: &mut [f32], threads: &dyn Parallel) {
    softmax_rows(isa, (input, columns), false, output, threads);
}

/// Computes the logarithm of the softmax of each run of `columns` floats.
///
/// # Panics
/// As [`softmax`].
pub fn log_softmax(isa: Isa, input: &[f32], columns: usize, output: &mut [f32], threads: &dyn Parallel) {
    softmax_rows(isa, (input, columns), true, output, threads);
}

/// Many short rows, such as the classes of each pixel, are turned so that each lane has one.
fn softmax_rows(
    isa: Isa,
    (input, columns): (&[f32], usize),
    log: bool,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    const SHORT: usize = 8;
    const PIECE: usize = 1024;
    if !(2..=SHORT).contains(&columns) || input.len() < PIECE / 4 {
        return each_row(
            input,
            columns,
            output,
            threads,
            &|x, y| dispatch!(isa, V => softmax_row::<V>(x, y, log)),
        );
    }
    check_rows(input, columns, output);
    let turn = |from: &[f32], [rows, columns]: [usize; 2], to: &mut [f32]| {
        copy_strided(isa, 4, cast_slice(from), &[columns, rows], &[1, columns], cast_slice_mut(to), &Serial)
    };
    for_rows(threads, output, columns, 4 * ELEMENT_WORK, &|first, output| {
        let (len, mut turned) = (PIECE / columns * columns, [0.0; PIECE]);
        for (x, y) in input[first * columns..].chunks(len).zip(output.chunks_mut(len)) {
            let (rows, turned) = (y.len() / columns, &mut turned[..y.len()]);
            turn(&x[..y.len()], [rows, columns], y);
            softmax_columns(isa, (y, [1, columns, rows]), log, turned, &Serial);
            turn(turned, [columns, rows], y);
        }
    });
}

/// Computes the softmax, or with `log` its logarithm, along the middle axis of `[outer, axis, inner]`.
///
/// # Panics
/// If a length does not match the shape.
#[allow(unsafe_code)]
pub fn softmax_columns(
    isa: Isa,
    (input, shape @ [outer, axis, inner]): (&[f32], [usize; 3]),
    log: bool,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    const COLUMNS: usize = 512;
    assert!(input.len() == volume(&shape) && output.len() == input.len(), "lengths do not match");
    let (pieces, output) = (inner.div_ceil(COLUMNS), Shared::new(output.as_mut_ptr()));
    for_ranges(
        threads,
        if axis > 0 { outer * pieces } else { 0 },
        axis * inner.min(COLUMNS) * 3 * ELEMENT_WORK,
        &|range, _| {
            for index in range {
                let (start, len) = (
                    index / pieces * axis * inner + index % pieces * COLUMNS,
                    COLUMNS.min(inner - index % pieces * COLUMNS),
                );
                let (mut max, mut sum) = ([0.0; COLUMNS], [0.0; COLUMNS]);
                let (max, sum) = (&mut max[..len], &mut sum[..len]);
                max.fill(f32::NEG_INFINITY);
                let row = |row: usize| {
                    // SAFETY: each task has its own columns, and holds one row of them at a time.
                    let y = unsafe {
                        core::slice::from_raw_parts_mut(output.get().add(start + row * inner), len)
                    };
                    (&input[start + row * inner..][..len], y)
                };
                dispatch!(isa, V => {
                    for (x, _) in (0..axis).map(row) {
                        each_vector!(V, len, part => V::read(&max[part()]).at_least(V::read(&x[part()])).write(&mut max[part()]));
                    }
                    for (x, y) in (0..axis).map(row) {
                        each_vector!(V, len, part => {
                            let e = math::raised_exp_of_negative(V::read(&x[part()]) - V::read(&max[part()]));
                            e.write(&mut y[part()]);
                            (V::read(&sum[part()]) + e).write(&mut sum[part()]);
                        });
                    }
                    each_vector!(V, len, part => {
                        let total = V::read(&sum[part()]);
                        if log { math::log(total / V::splat(math::RAISED)) } else { V::splat(1.0) / total }.write(&mut sum[part()]);
                    });
                    for (x, y) in (0..axis).map(row) {
                        each_vector!(V, len, part => match log {
                            true => V::read(&x[part()]) - V::read(&max[part()]) - V::read(&sum[part()]),
                            false => V::read(&y[part()]) * V::read(&sum[part()]),
                        }.write(&mut y[part()]));
                    }
                });
            }
        },
    );
}

/// The parameters of [`layer_norm`] and [`rms_norm`].
#[derive(Clone, Copy, Debug)]
pub struct Norm<'a> {
    /// The length of a row.
    pub columns: usize,
    /// Added to the variance.
    pub epsilon: f32,
    /// A factor for each column.
    pub gamma: Option<&'a [f32]>,
    /// An addend for each column.
    pub beta: Option<&'a [f32]>,
}

/// Computes `(x - mean) / √(variance + epsilon) × gamma + beta` over each row.
///
/// # Panics
/// If the lengths differ or are not whole rows, or `gamma` or `beta` is not one row.
pub fn layer_norm(isa: Isa, norm: Norm<'_>, input: &[f32], output: &mut [f32], threads: &dyn Parallel) {
    normalise(isa, norm, true, input, output, threads);
}

/// Computes `x / √(mean(x²) + epsilon) × gamma + beta` over each row.
///
/// # Panics
/// As [`layer_norm`].
pub fn rms_norm(isa: Isa, norm: Norm<'_>, input: &[f32], output: &mut [f32], threads: &dyn Parallel) {
    normalise(isa, norm, false, input, output, threads);
}

fn normalise(
    isa: Isa,
    norm: Norm<'_>,
    centre: bool,
    input: &[f32],
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let fits = |row: Option<&[f32]>| row.is_none_or(|row| row.len() == norm.columns);
    assert!(fits(norm.gamma) && fits(norm.beta), "gamma or beta is not one row");
    each_row(
        input,
        norm.columns,
        output,
        threads,
        &|x, y| dispatch!(isa, V => norm_row::<V>(norm, centre, x, y)),
    );
}

type RowKernel<'a> = &'a (dyn Fn(&[f32], &mut [f32]) + Sync);

#[track_caller]
fn check_rows(input: &[f32], columns: usize, output: &[f32]) {
    assert!(
        input.len() == output.len() && input.len().is_multiple_of(columns),
        "lengths are not the same rows"
    );
}

fn each_row(
    input: &[f32],
    columns: usize,
    output: &mut [f32],
    threads: &dyn Parallel,
    kernel: RowKernel<'_>,
) {
    check_rows(input, columns, output);
    for_rows(threads, output, columns, 2 * ELEMENT_WORK, &|first, output| {
        let rows = input[first * columns..].chunks_exact(columns);
        rows.zip(output.chunks_exact_mut(columns)).for_each(|(x, y)| kernel(x, y));
    });
}

/// Folds a row into a vector with four independent chains. Lanes past the end read as `fill`.
#[inline(always)]
pub(crate) fn fold<V: Vector>(row: &[f32], start: V, fill: V, step: impl Fn(V, V) -> V) -> [V; 4] {
    let mut chains = [start; 4];
    let mut blocks = row.chunks_exact(4 * V::LANES);
    for block in &mut blocks {
        for (index, chain) in chains.iter_mut().enumerate() {
            *chain = step(*chain, V::read(&block[index * V::LANES..]));
        }
    }
    for part in blocks.remainder().chunks(V::LANES) {
        chains[0] = step(chains[0], V::read_or(part, fill));
    }
    chains
}

#[inline(always)]
pub(crate) fn total<V: Vector>([a, b, c, d]: [V; 4]) -> f32 {
    ((a + b) + (c + d)).sum()
}

#[inline(always)]
pub(crate) fn row_sum<V: Vector>(row: &[f32]) -> f32 {
    total(fold(
        row,
        V::zero(),
        V::zero(),
        #[inline(always)]
        |sum, x| sum + x,
    ))
}

/// The largest of a row. A NaN may or may not win.
#[inline(always)]
pub(crate) fn row_max<V: Vector>(row: &[f32]) -> f32 {
    let least = V::splat(f32::NEG_INFINITY);
    let [a, b, c, d] = fold(
        row,
        least,
        least,
        #[inline(always)]
        |max, x| max.at_least(x),
    );
    a.at_least(b).at_least(c.at_least(d)).largest()
}

/// Evaluates `body` for each vector of a row of `len`, with `part` the range of its lanes.
macro_rules! each_vector {
    ($vector:ident, $len:expr, $part:ident => $body:expr) => {{
        let len = $len;
        // Counted like this, the compiler sees that each part is a whole vector.
        for index in 0..len / $vector::LANES {
            let $part = || index * $vector::LANES..(index + 1) * $vector::LANES;
            $body;
        }
        if !len.is_multiple_of($vector::LANES) {
            let $part = || len - len % $vector::LANES..len;
            $body;
        }
    }};
}
pub(crate) use each_vector;

#[inline(always)]
fn softmax_row<V: Vector>(x: &[f32], y: &mut [f32], log: bool) {
    let (max, mut sum, y) = (V::splat(row_max::<V>(x)), V::zero(), &mut y[..x.len()]);
    each_vector!(V, x.len(), part => {
        // The factor that these are raised by cancels in the division. The logarithm has to take it out.
        let e = math::raised_exp_of_negative(V::read(&x[part()]) - max);
        e.write(&mut y[part()]);
        sum = sum + e.keep_first(part().len(), V::zero());
    });
    if log {
        let log_sum = V::splat(libm::logf(sum.sum() / math::RAISED));
        each_vector!(V, x.len(), part => (V::read(&x[part()]) - max - log_sum).write(&mut y[part()]));
    } else {
        let scale = V::splat(1.0 / sum.sum());
        each_vector!(V, x.len(), part => (V::read(&y[part()]) * scale).write(&mut y[part()]));
    }
}

#[inline(always)]
fn norm_row<V: Vector>(norm: Norm<'_>, centre: bool, x: &[f32], y: &mut [f32]) {
    let (len, y) = (x.len(), &mut y[..x.len()]);
    let mean = V::splat(if centre { row_sum::<V>(x) / len as f32 } else { 0.0 });
    // A second pass over centred values, since the mean of squares less the square of the mean cancels badly. The lanes
    // past the end read as the mean, and so add nothing.
    let squares = total(fold(
        x,
        V::zero(),
        mean,
        #[inline(always)]
        |sum, x| (x - mean).mul_add(x - mean, sum),
    ));
    let scale = V::splat(1.0) / V::splat(squares / len as f32 + norm.epsilon).sqrt();
    let (gamma, beta) = (norm.gamma.map(|row| &row[..len]), norm.beta.map(|row| &row[..len]));
    each_vector!(V, len, part => {
        let mut value = (V::read(&x[part()]) - mean) * scale;
        if let Some(gamma) = gamma {
            value = value * V::read(&gamma[part()]);
        }
        if let Some(beta) = beta {
            value = value + V::read(&beta[part()]);
        }
        value.write(&mut y[part()]);
    });
}
