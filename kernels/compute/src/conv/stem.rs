//! The usual first layer: a few planes, read where they lie, to a few outputs at every other pixel.
//!
//! Its sums are so short and narrow that a general tile spends longer on addresses than on products. Here neighbouring
//! windows are a constant apart, so one address serves a whole tile.
#![allow(clippy::needless_range_loop)]

use pteron_parallel::Parallel;

use super::Dense;
use crate::epilogue::Target;
use crate::gemm::panels::Panel;
use crate::shape::volume;
use crate::simd::{MAX_LANES, Steps, Vector, dispatch, outline, prefetch, unroll, with_vector};
use crate::tasks::{Shared, for_ranges};

const STRIDE: usize = 2;
/// The most floats in a window.
const MOST_TAPS: usize = 128;
/// The most pixels in a tile.
const PIXELS: usize = 14;

/// Elsewhere a broadcast from memory is not free.
const fn serves<V: Vector>() -> bool {
    matches!(V::TUNING.steps, Steps::Unrolled) && V::LANES >= 8
}

/// One output row.
#[derive(Clone, Copy)]
struct Row<'a> {
    conv: &'a Dense<'a>,
    /// Where its first window would begin, padding included.
    corner: *const f32,
    /// Where each float lies in a window, for the rows of taps that are on the image, and how many come before those.
    taps: &'a [usize],
    skipped: usize,
    /// The distance to the windows of the next row, and how many of their last taps this row has not read.
    row_stride: usize,
    fresh: usize,
    target: Target,
}

impl Dense<'_> {
    /// The output columns whose windows have no padding.
    fn inner_columns(&self) -> core::ops::Range<usize> {
        let across = self.shape.window.slide(1);
        let room = (self.images.size[1] + across.pad + 1).saturating_sub(across.span(1));
        across.pad.div_ceil(STRIDE)..room.div_ceil(STRIDE).min(self.size[1])
    }

    pub(super) fn is_stem(&self) -> bool {
        let (panels, inner) = (&self.weights.panels, self.inner_columns().len());
        with_vector!(panels.isa, V => serves::<V>())
            && (self.shape.groups, self.shape.window.stride[1], self.images.strides[2]) == (1, STRIDE, 1)
            && (1..=MOST_TAPS).contains(&self.weights.depth)
            && !(self.images.is_mapped() || self.weights.is_compressed())
            && panels.get(0).vectors <= 2
            && inner >= PIXELS.max(8 * (self.size[1] - inner))
    }

    /// # Safety
    /// It must be a [stem](Self::is_stem), whose images and target match the shape.
    pub(super) unsafe fn run_stem(&self, threads: &dyn Parallel) {
        let ([height, width], inputs, strides) = (self.size, self.shape.inputs, self.images.strides);
        let ([down, across], mut taps) = ([0, 1].map(|axis| self.shape.window.slide(axis)), [0; MOST_TAPS]);
        for (index, tap) in taps[..self.weights.depth].iter_mut().enumerate() {
            let [y, x] = [index / inputs / across.kernel, index / inputs % across.kernel];
            *tap = (y * down.dilation)
                .wrapping_mul(strides[1])
                .wrapping_add(x * across.dilation + index % inputs * strides[3]);
        }
        let (this, work) =
            (Shared::new(self), volume(&[width, self.weights.panels.width(), self.weights.depth + 8]));
        for_ranges(threads, self.images.batch * height, work, &|rows, _| {
            let (conv, each) = (this.get(), across.kernel * inputs);
            for (image, y) in rows.map(|row| (row / height, row % height)) {
                let (real, top) =
                    (down.taps(y, conv.images.size[0]), down.input(y, 0).wrapping_mul(strides[1]));
                let row = Row {
                    conv,
                    corner: conv.images.start(image).wrapping_add(top).wrapping_sub(across.pad),
                    taps: taps.get(real.start * each..real.end * each).unwrap_or_default(),
                    skipped: real.start * each,
                    row_stride: down.stride.wrapping_mul(strides[1]),
                    fresh: down.stride.min(down.kernel) * each,
                    target: conv.target.at((image * height + y) * width, 0),
                };
                // SAFETY: the caller's contract; tasks have disjoint rows.
                dispatch!(conv.weights.panels.isa, V => if const { serves::<V>() } { unsafe { row.run::<V>() } });
            }
        });
    }
}

impl Row<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector>(&self) {
        let panels = &self.conv.weights.panels;
        // SAFETY: the caller's contract.
        unsafe {
            for panel in (0..panels.count).map(|index| panels.get(index)) {
                match panel.vectors {
                    1 => outline!(V, self.panel::<V, PIXELS, 1>(panel)),
                    _ if const { V::MANY_REGISTERS } => outline!(V, self.panel::<V, PIXELS, 2>(panel)),
                    _ => outline!(V, self.panel::<V, 6, 2>(panel)),
                }
            }
            self.target.activate_late(panels.isa, self.conv.size[1], panels.columns);
        }
    }

    /// Computes `H` pixels at a time. The last tile overlaps the one before it.
    #[inline(always)]
    unsafe fn panel<V: Vector, const H: usize, const W: usize>(self, panel: Panel) {
        let (conv, inner, target) = (self.conv, self.conv.inner_columns(), self.target.at(0, panel.first));
        let (weights, across) = (conv.weights.locate(panel, self.skipped).0, conv.shape.window.slide(1));
        let lanes = |w: usize| V::LANES.min(panel.columns - w * V::LANES);
        // SAFETY: only the taps that lie on the image are read, and `lanes` keeps within the columns.
        unsafe {
            let mut bias = [V::zero(); W];
            for w in 0..W {
                bias[w] = V::load(conv.weights.bias(0).add(panel.first + w * V::LANES));
            }
            for x in (0..inner.start).chain(inner.end..conv.size[1]) {
                let (mut sums, real) = (bias, across.taps(x, conv.images.size[1]));
                for row in (0..self.taps.len()).step_by(across.kernel * conv.shape.inputs) {
                    for index in row + real.start * conv.shape.inputs..row + real.end * conv.shape.inputs {
                        let input =
                            V::splat(*self.corner.wrapping_add(x * STRIDE).wrapping_add(self.taps[index]));
                        for w in 0..W {
                            sums[w] =
                                V::load(weights.add((index * W + w) * V::LANES)).mul_add(input, sums[w]);
                        }
                    }
                }
                for w in 0..W {
                    target.store(x * target.stride + w * V::LANES, [sums[w]], lanes(w));
                }
            }
            for x in inner.clone().step_by(H).map(|x| x.min(inner.end - H)) {
                let (mut sums, mut weights) = ([[bias[0]; H]; W], weights);
                sums[W - 1] = [bias[W - 1]; H];
                // The picture and the result are seldom in a near cache, so each tile fetches for the one below it.
                let below = self.corner.wrapping_add(x * STRIDE).wrapping_add(self.row_stride);
                for &tap in &self.taps[self.taps.len().saturating_sub(self.fresh)..] {
                    prefetch(below.wrapping_add(tap));
                    prefetch(below.wrapping_add(tap).wrapping_add(MAX_LANES));
                }
                let below = target.at(conv.size[1] + x, 0).output;
                (0..(H * target.stride).min(4 * H * MAX_LANES))
                    .step_by(MAX_LANES)
                    .for_each(|at| prefetch(below.wrapping_add(at)));
                for &tap in self.taps {
                    let (input, mut factors) = (self.corner.wrapping_add(x * STRIDE).wrapping_add(tap), bias);
                    for w in 0..W {
                        (factors[w], weights) = (V::load(weights), weights.add(V::LANES));
                    }
                    unroll!(h < H => {
                        for w in 0..W {
                            sums[w][h] = factors[w].mul_add(V::splat(*input.add(h * STRIDE)), sums[w][h]);
                        }
                    });
                }
                unroll!(w < W => { target.store(x * target.stride + w * V::LANES, sums[w], lanes(w)) });
            }
        }
    }
}
