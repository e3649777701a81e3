//! Products in f64. The compiler vectorises the tile, and nothing is fused, so every processor gives the same bits.

use crate::Isa;
use crate::simd::{dispatch, unroll};

const ROWS: usize = 4;
const COLUMNS: usize = 8;
/// A panel of this depth stays in the first-level cache.
const DEPTH: usize = 256;

/// Computes the dense `output`, which has `columns` columns, from `[rows, depth]` and `[depth, columns]`.
///
/// Each operand comes with the strides of its rows and columns. A sum is one chain in order of depth.
///
/// # Panics
/// If an operand is too short, or `columns` is 0.
pub fn product_f64(
    isa: Isa,
    (a, [a_down, a_across]): (&[f64], [usize; 2]),
    (b, [b_down, b_across]): (&[f64], [usize; 2]),
    [depth, columns]: [usize; 2],
    output: &mut [f64],
) {
    let (mut panel, height) = ([[0.0; COLUMNS]; DEPTH], output.len() / columns);
    if depth == 0 {
        output.fill(0.0);
    }
    for start in (0..depth).step_by(DEPTH) {
        let panel = &mut panel[..DEPTH.min(depth - start)];
        for first in (0..columns).step_by(COLUMNS) {
            let width = COLUMNS.min(columns - first);
            for (k, row) in (start..).zip(&mut *panel) {
                let from = &b[k * b_down + first * b_across..];
                if b_across == 1 {
                    copy(&from[..width], &mut row[..width]);
                } else {
                    row[..width].iter_mut().enumerate().for_each(|(column, y)| *y = from[column * b_across]);
                }
            }
            for (tile, output) in output.chunks_mut(ROWS * columns).enumerate() {
                let (mut sums, last) = ([[0.0; COLUMNS]; ROWS], height - 1 - tile * ROWS);
                // Spare rows repeat the last, and are not stored.
                let rows = core::array::from_fn(|row| {
                    let from = (tile * ROWS + row.min(last)) * a_down + start * a_across;
                    a[from..=from + (panel.len() - 1) * a_across].as_ptr()
                });
                for (sums, row) in sums.iter_mut().zip(output.chunks(columns)).filter(|_| start > 0) {
                    copy(&row[first..][..width], &mut sums[..width]);
                }
                // SAFETY: each row reaches as deep as the panel.
                sums = dispatch!(isa, V => unsafe { multiply(sums, rows, a_across, panel) });
                for (sums, row) in sums.iter().zip(output.chunks_mut(columns)) {
                    copy(&sums[..width], &mut row[first..][..width]);
                }
            }
        }
    }
}

/// A whole row of a tile takes no call.
#[inline(always)]
fn copy(from: &[f64], to: &mut [f64]) {
    match (from.first_chunk::<COLUMNS>(), to.first_chunk_mut()) {
        (Some(from), Some(to)) => *to = *from,
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
unsafe fn multiply(
    mut sums: [[f64; COLUMNS]; ROWS],
    rows: [*const f64; ROWS],
    stride: usize,
    panel: &[[f64; COLUMNS]],
) -> [[f64; COLUMNS]; ROWS] {
    for (k, weights) in panel.iter().enumerate() {
        unroll!(row < ROWS => {
            // SAFETY: the caller vouches for the rows.
            let x = unsafe { *rows[row].add(k * stride) };
            unroll!(column < COLUMNS => { sums[row][column] += x * weights[column] });
        });
    }
    sums
}
