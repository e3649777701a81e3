//! Samples planes at arbitrary points, with the points in the lanes.
#![allow(unsafe_code)]

use pteron_parallel::Parallel;

use crate::Isa;
use crate::rows::each_vector;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};

/// The points whose taps are found at once, and then used for every plane.
const POINTS: usize = 256;
/// Adding this leaves a smaller whole number in the low bits.
const TWO_23: f32 = 8_388_608.0;

/// Interpolates each of the planes of `[height, width]` at the points, with zeros around them.
///
/// `locate(first, xs, ys)` writes the positions, in pixels, of the points from `first` on. The output has all the points
/// for each plane.
///
/// # Panics
/// If the input is empty, a plane has 2²³ pixels or more, or the lengths are not whole planes.
pub fn sample_bilinear(
    isa: Isa,
    (input, [height, width]): (&[f32], [usize; 2]),
    locate: &(dyn Fn(usize, &mut [f32], &mut [f32]) + Sync),
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let (area, planes) = (height * width, input.len() / (height * width));
    assert!(
        area < 1 << 23 && planes * area == input.len() && output.len().is_multiple_of(planes),
        "lengths do not match"
    );
    let (count, output) = (output.len() / planes, Shared::new(output.as_mut_ptr()));
    for_ranges(threads, count.div_ceil(POINTS), POINTS * (planes + 1) * 6 * ELEMENT_WORK, &|pieces, _| {
        let (mut xs, mut ys) = ([0.0; POINTS], [0.0; POINTS]);
        // For each corner: where it is, its weight, and all ones if it lies on the plane.
        let mut corners = [[[0.0; POINTS]; 3]; 4];
        for first in pieces.map(|piece| piece * POINTS) {
            let len = POINTS.min(count - first);
            locate(first, &mut xs[..len], &mut ys[..len]);
            dispatch!(isa, V => {
                for at in (0..len).step_by(V::LANES) {
                    let (columns, rows) = (taps(V::read(&xs[at..]), width), taps(V::read(&ys[at..]), height));
                    for (corner, [offsets, weights, masks]) in corners.iter_mut().enumerate() {
                        let (row, column) = (rows[corner / 2], columns[corner % 2]);
                        let offset = row[0] * V::splat(width as f32) + column[0] + V::splat(TWO_23);
                        (offset & V::from_bits((1 << 23) - 1) & row[2] & column[2]).write(&mut offsets[at..]);
                        (row[1] * column[1]).write(&mut weights[at..]);
                        (row[2] & column[2]).write(&mut masks[at..]);
                    }
                }
                for (index, plane) in input.chunks_exact(area).enumerate() {
                    // SAFETY: each task has its own points.
                    let output = unsafe { core::slice::from_raw_parts_mut(output.get().add(index * count + first), len) };
                    each_vector!(V, len, part => {
                        let (at, mut sum) = (part().start, V::zero());
                        for [offsets, weights, masks] in &corners {
                            // SAFETY: an offset is that of a pixel, or else masked to 0.
                            let pixels = unsafe { V::read(&offsets[at..]).pick(plane.as_ptr()) };
                            sum = (pixels & V::read(&masks[at..])).mul_add(V::read(&weights[at..]), sum);
                        }
                        sum.write(&mut output[part()]);
                    });
                }
            });
        }
    });
}

/// The two pixels around each position on an axis: the index, the weight, and all ones if it lies on the axis.
#[inline(always)]
fn taps<V: Vector>(at: V, size: usize) -> [[V; 3]; 2] {
    let (below, one) = (at.floor(), V::splat(1.0));
    let mut taps = [[below, one - (at - below), one], [below + one, at - below, one]];
    for [index, _, mask] in &mut taps {
        let is_before_end = index.if_less(V::splat(size as f32), V::from_bits(u32::MAX), V::zero());
        *mask = V::splat(-1.0).if_less(*index, is_before_end, V::zero());
    }
    taps
}
