//! Unrolls windows into the columns of a matrix, and adds them back, which makes convolutions matrix products.
//!
//! The matrix has a row for each channel and tap, and a column for each window.

use core::ops::Range;

use crate::support::prelude::*;
use crate::support::window::Window;

/// Calls `run(columns, input)` for each run of `windows` in which `tap` lies on the input: the columns count from
/// the first of `windows`, and the inputs start at `input`, one stride of the last axis apart.
fn runs(window: &Window, tap: usize, windows: &Range<usize>, run: &mut dyn FnMut(Range<usize>, usize)) {
    let [z, y, x] = &window.axes;
    let taps = [tap / x.kernel / y.kernel, tap / x.kernel % y.kernel, tap % x.kernel];
    let inside = [z.windows_of(taps[0]), y.windows_of(taps[1]), x.windows_of(taps[2])];
    let first = windows.start / x.windows;
    let (mut depth, mut row) = (first / y.windows, first % y.windows);
    for start in (first * x.windows..windows.end).step_by(x.windows) {
        let part = (start + inside[2].start).max(windows.start)..(start + inside[2].end).min(windows.end);
        if inside[0].contains(&depth) && inside[1].contains(&row) && !part.is_empty() {
            let line = z.at(depth, taps[0]) * y.input + y.at(row, taps[1]);
            run(
                part.start - windows.start..part.end - windows.start,
                line * x.input + x.at(part.start - start, taps[2]),
            );
        }
        (depth, row) = if row + 1 == y.windows { (depth + 1, 0) } else { (depth, row + 1) };
    }
}

/// Writes the columns of `windows` over the planes of `input`.
#[inline(never)]
pub fn unroll<T: Number>(
    cx: &Context,
    window: &Window,
    input: &[T],
    windows: Range<usize>,
    matrix: &mut [T],
) {
    let (taps, plane, step, len) = (window.taps(), window.inputs(), window.axes[2].stride, windows.len());
    for_rows(cx.threads(), matrix, len, len / 2 + 16, &|first, rows| {
        for (index, row) in (first..).zip(rows.chunks_exact_mut(len)) {
            let input = &input[index / taps * plane..];
            row.fill(T::ZERO);
            runs(window, index % taps, &windows, &mut |columns, start| match (step, &mut row[columns]) {
                (1, run) => run.copy_from_slice(&input[start..][..run.len()]),
                (_, run) => {
                    run.iter_mut().zip(input[start..].iter().step_by(step)).for_each(|(y, x)| *y = *x)
                }
            });
        }
    });
}

/// Adds the columns of `windows` to the planes of `output`.
#[inline(never)]
pub fn add_back<T: Number>(
    cx: &Context,
    window: &Window,
    matrix: &[T],
    windows: Range<usize>,
    output: &mut [T],
) {
    let (taps, plane, step, len) = (window.taps(), window.inputs(), window.axes[2].stride, windows.len());
    for_rows(cx.threads(), output, plane, taps.saturating_mul(len), &|first, planes| {
        for (channel, output) in (first..).zip(planes.chunks_exact_mut(plane)) {
            for (tap, row) in matrix[channel * taps * len..].chunks_exact(len).take(taps).enumerate() {
                runs(window, tap, &windows, &mut |columns, start| {
                    output[start..]
                        .iter_mut()
                        .step_by(step)
                        .zip(&row[columns])
                        .for_each(|(y, x)| *y = y.plus(*x));
                });
            }
        }
    });
}

/// Cuts `0..windows` into ranges whose columns, of `rows` elements each, stay in the cache.
pub fn tiles(windows: usize, rows: usize) -> impl Iterator<Item = Range<usize>> {
    const ELEMENTS: usize = 1 << 17;
    const COLUMNS: usize = 192;
    let len = (ELEMENTS / rows.max(1) / COLUMNS).max(2) * COLUMNS;
    (0..windows).step_by(len).map(move |start| start..windows.min(start + len))
}
