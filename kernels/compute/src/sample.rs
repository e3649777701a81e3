//! Samples planes at arbitrary points, with the points in the lanes.
#![allow(unsafe_code)]

use pteron_parallel::Parallel;

use crate::Isa;
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};

type Locate<'a> = &'a (dyn Fn(usize, &mut [f32], &mut [f32]) + Sync);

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
/// If the input is empty, a plane has a side of 1 or 2²³ pixels or more, or the lengths are not whole planes.
pub fn sample_bilinear(
    isa: Isa,
    (input, [height, width]): (&[f32], [usize; 2]),
    locate: Locate<'_>,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let (area, planes) = (height * width, input.len() / (height * width));
    assert!(
        height.min(width) > 1
            && area < 1 << 23
            && planes * area == input.len()
            && output.len().is_multiple_of(planes),
        "lengths do not match"
    );
    let (count, output) = (output.len() / planes, Shared::new(output.as_mut_ptr()));
    for_ranges(threads, count.div_ceil(POINTS), POINTS * (planes + 1) * 6 * ELEMENT_WORK, &|pieces, _| {
        let (mut xs, mut ys) = ([0.0; POINTS], [0.0; POINTS]);
        // For each corner of a point's square: its weight, and all ones if it counts.
        let (mut corners, mut offsets) = ([[[0.0; POINTS]; 2]; 4], [0.0f32; POINTS]);
        // Neighbours are fetched together, which is faster than any processor's gather.
        let (mut upper, mut lower) = ([[0.0; 2]; POINTS], [[0.0; 2]; POINTS]);
        for first in pieces.map(|piece| piece * POINTS) {
            let len = POINTS.min(count - first);
            locate(first, &mut xs[..len], &mut ys[..len]);
            dispatch!(isa, V => for at in (0..len).step_by(V::LANES) {
                let ((left, columns), (top, rows)) = (taps(V::read(&xs[at..]), width), taps(V::read(&ys[at..]), height));
                let offset = top * V::splat(width as f32) + left + V::splat(TWO_23);
                (offset & V::from_bits((1 << 23) - 1)).write(&mut offsets[at..]);
                for (corner, [weights, masks]) in corners.iter_mut().enumerate() {
                    let (row, column) = (rows[corner / 2], columns[corner % 2]);
                    (row[0] * column[0]).write(&mut weights[at..]);
                    (row[1] & column[1]).write(&mut masks[at..]);
                }
            });
            for (index, plane) in input.chunks_exact(area).enumerate() {
                // SAFETY: each task has its own points, and every square lies on the plane.
                let output = unsafe {
                    for ((upper, lower), offset) in upper.iter_mut().zip(&mut lower).zip(&offsets[..len]) {
                        let corner = plane.as_ptr().add(offset.to_bits() as usize);
                        (*upper, *lower) =
                            (*corner.cast::<[f32; 2]>(), *corner.add(width).cast::<[f32; 2]>());
                    }
                    core::slice::from_raw_parts_mut(output.get().add(index * count + first), len)
                };
                dispatch!(isa, V => blend(&upper, &lower, &corners, output));
            }
        }
    });
}

#[inline(always)]
fn blend(
    upper: &[[f32; 2]; POINTS],
    lower: &[[f32; 2]; POINTS],
    corners: &[[[f32; POINTS]; 2]; 4],
    output: &mut [f32],
) {
    for (at, y) in (0..POINTS).zip(output) {
        let mut sum = 0.0;
        for (pixel, [weights, masks]) in
            [upper[at][0], upper[at][1], lower[at][0], lower[at][1]].into_iter().zip(corners)
        {
            sum += f32::from_bits(pixel.to_bits() & masks[at].to_bits()) * weights[at];
        }
        *y = sum;
    }
}

/// The first of the two pixels of an axis that are nearest to each position, and for both their weight, and all ones if
/// they are the position's neighbours.
#[inline(always)]
fn taps<V: Vector>(at: V, size: usize) -> (V, [[V; 2]; 2]) {
    let (below, one, last) = (at.floor(), V::splat(1.0), V::splat((size - 2) as f32));
    let (first, all) = (V::zero().if_less(below, below.at_most(last), V::zero()), V::from_bits(u32::MAX));
    let mut taps = [[first; 2], [first + one; 2]];
    for tap in &mut taps {
        let [index, _] = *tap;
        tap[0] = index.if_equal(below, one - (at - below), at - below);
        tap[1] = index.if_equal(below, all, index.if_equal(below + one, all, V::zero()));
    }
    (first, taps)
}
