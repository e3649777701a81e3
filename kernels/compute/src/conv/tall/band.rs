//! The stages of the vertical Winograd method on a band of four output rows.
#![allow(clippy::needless_range_loop)]

use crate::tasks::Pointers;
use core::ops::Range;

use super::points::{self, AT_ONE, MOST, Position};
use super::{CHUNK, Sizes, WIDE};
use crate::conv::Dense;
use crate::conv::redo::Spoilt;
use crate::epilogue::Target;
use crate::gemm::panels::Panel;
use crate::gemm::tile::{Rows, Strip};
use crate::rows::each_vector;
use crate::simd::{Vector, dispatch, outline};
use pteron_terms::inside;

/// The distance between the products of two positions.
const PRODUCTS: usize = Sizes::PRODUCTS / MOST;

pub(super) struct Job<'a> {
    pub conv: &'a Dense<'a>,
    pub sizes: Sizes,
    pub positions: [Position; MOST],
    /// Where each float of a window lies in the transformed rows, which are `[position][phase][row]`.
    pub table: *mut usize,
    pub filter: *mut f32,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

/// Stores `len` floats: the sum of some rows, each times its factor.
unsafe fn combine(job: &Job<'_>, terms: impl Iterator<Item = (*const f32, f32)>, len: usize, to: *mut f32) {
    let (mut kept, mut count) = ([(core::ptr::null(), 0.0); MOST], 0);
    for term in terms.filter(|term| term.1 != 0.0) {
        (kept[count], count) = (term, count + 1);
    }
    // SAFETY: the caller vouches for the rows.
    dispatch!(job.conv.weights.panels.isa, V => unsafe {
        if len < 4 * V::LANES {
            return each_vector!(V, len, part => sum_rows::<V, 1>(&kept[..count], part(), to));
        }
        // The last four vectors overlap those before them.
        for block in 0..len.div_ceil(4 * V::LANES) {
            let start = (block * 4 * V::LANES).min(len - 4 * V::LANES);
            sum_rows::<V, 4>(&kept[..count], start..start + V::LANES, to);
        }
    });
}

/// Stores `N` vectors of the sum, of which `first` is the first.
#[inline(always)]
unsafe fn sum_rows<V: Vector, const N: usize>(
    terms: &[(*const f32, f32)],
    first: Range<usize>,
    to: *mut f32,
) {
    let (mut sums, lanes) = ([V::zero(); N], if N > 1 { V::LANES } else { first.len() });
    // SAFETY: the caller vouches for the rows.
    unsafe {
        for &(row, factor) in terms {
            for n in 0..N {
                sums[n] = V::load_first(row.add(first.start + n * V::LANES), lanes)
                    .mul_add(V::splat(factor), sums[n]);
            }
        }
        for n in 0..N {
            sums[n].store_first(to.add(first.start + n * V::LANES), lanes);
        }
    }
}

impl Job<'_> {
    /// The planes of a row, and the floats of a pixel in each. A transformed row has the input's layout.
    fn layout(&self) -> [usize; 2] {
        let inputs = self.conv.shape.inputs;
        if self.conv.images.strides[2] == inputs { [1, inputs] } else { [inputs, 1] }
    }

    fn weights(&self, position: usize, panel: Panel) -> *mut f32 {
        self.filter
            .wrapping_add((position * self.conv.weights.panels.width() + panel.first) * self.sizes.depth)
    }

    /// Makes the table and transforms the filter.
    pub(super) unsafe fn prepare(&self) {
        let (Dense { shape, weights, .. }, Sizes { taps, depth, row, .. }) = (*self.conv, self.sizes);
        let ([planes, each], phases) = (self.layout(), shape.window.stride[0]);
        let run = depth / phases;
        // SAFETY: the caller vouches for the scratch, and only the filter's own rows are read.
        unsafe {
            for index in 0..depth {
                let (x, input) = (index % run / shape.inputs, index % shape.inputs);
                self.table
                    .add(index)
                    .write(index / run * row + input / each * (row / planes) + x * each + input % each);
            }
            for panel in (0..weights.panels.count).map(|index| weights.panels.get(index)) {
                let (from, len) = (weights.data(0).add(panel.first * weights.depth), run * panel.width);
                for (position, phase) in
                    (0..taps + 3).flat_map(|position| (0..phases).map(move |phase| (position, phase)))
                {
                    let rows = (phase..shape.window.kernel[0]).step_by(phases).map(|y| from.add(y * len));
                    combine(
                        self,
                        rows.zip(self.positions[position].taps),
                        len,
                        self.weights(position, panel).add(phase * len),
                    );
                }
            }
        }
    }

    /// Computes the outputs `columns` of the rows from `top` on.
    pub(super) unsafe fn band(&self, image: usize, top: usize, columns: Range<usize>, scratch: *mut f32) {
        let (Dense { weights, size: [height, width], target, .. }, inputs) =
            (*self.conv, scratch.wrapping_add(Sizes::PRODUCTS));
        let step = self.conv.shape.window.stride[1] * self.layout()[1];
        // SAFETY: the caller vouches for the band and the scratch.
        unsafe {
            self.transform_inputs(image, top, columns.clone(), inputs);
            for panel in (0..weights.panels.count).map(|index| weights.panels.get(index)) {
                let chunk = CHUNK / panel.width.div_ceil(WIDE);
                for x in columns.clone().step_by(chunk) {
                    let windows = inputs.add((x - columns.start) * step);
                    let windows = Rows {
                        taps: self.table,
                        ..Rows::matrix(windows, chunk.min(columns.end - x), 0, step)
                    };
                    let (target, rows) =
                        (target.at((image * height + top) * width + x, panel.first), 4.min(height - top));
                    let isa = weights.panels.isa;
                    if dispatch!(isa, V => self.chunk::<V>(windows, panel, (target, rows), scratch)) {
                        self.conv.redo(image, [top..top + rows, x..x + windows.count], panel);
                    }
                    (0..rows).for_each(|y| {
                        target.at(y * width, 0).activate_late(isa, windows.count, panel.columns)
                    });
                }
            }
        }
    }

    unsafe fn transform_inputs(&self, image: usize, top: usize, columns: Range<usize>, to: *mut f32) {
        let (Dense { shape, images, .. }, Sizes { taps, row, .. }) = (*self.conv, self.sizes);
        let ([planes, each], [down, across]) = (self.layout(), [0, 1].map(|axis| shape.window.slide(axis)));
        let (start, span) = (columns.start * across.stride, across.span(columns.len()));
        let real = inside(start, 1, span, across.pad, images.size[1]);
        let x = (start + real.start).saturating_sub(across.pad);
        for (index, plane) in
            (0..(taps + 3) * down.stride).flat_map(|index| (0..planes).map(move |plane| (index, plane)))
        {
            let rows = self.positions[index / down.stride].inputs.into_iter().enumerate().filter_map(
                |(nth, factor)| {
                    let y = down.input(top + nth, index % down.stride);
                    (y < images.size[0])
                        .then(|| (images.pixel(image, y, x).wrapping_add(plane * images.strides[3]), factor))
                },
            );
            // SAFETY: the `real` pixels lie in the image, and the whole span in the row.
            unsafe {
                let to = to.add(index * row + plane * (row / planes));
                to.write_bytes(0, real.start * each);
                combine(self, rows, real.len() * each, to.add(real.start * each));
                to.add(real.end * each).write_bytes(0, (span - real.end) * each);
            }
        }
    }

    /// Computes `rows` rows of a few columns and one panel, and says whether any is not finite.
    #[inline(always)]
    unsafe fn chunk<V: Vector>(
        &self,
        windows: Rows,
        panel: Panel,
        (target, rows): (Target, usize),
        products: *mut f32,
    ) -> bool {
        let (Dense { shape, weights, size: [_, width], .. }, Sizes { taps, depth, row, .. }) =
            (*self.conv, self.sizes);
        let (phases, below) = (shape.window.stride[0], width * target.stride);
        // SAFETY: the caller vouches for the chunk and the scratch.
        unsafe {
            for position in 0..taps + 3 {
                // The position at infinity takes only the last tap, which some phases lack.
                let len = if position == 0 {
                    depth / phases * (shape.window.kernel[0] - (taps - 1) * phases)
                } else {
                    depth
                };
                let windows = Rows { start: windows.start.add(position * phases * row), len, ..windows };
                let (whole, output) =
                    (Panel { columns: panel.width, ..panel }, products.add(position * PRODUCTS));
                let mut strip = Strip::new(windows, whole, self.weights(position, panel), output, false);
                if position == AT_ONE {
                    strip.initial = weights.bias(0).add(panel.first);
                }
                if target.far && panel.first == 0 {
                    // Meanwhile fetch the outputs, half a row at a time.
                    let (y, half, part) = (position / 2, position % 2, windows.count * target.stride / 2);
                    strip.upcoming = target.output.wrapping_add(y * below + half * part);
                    strip.upcoming_width = if position == 6 { 2 * part } else { part }.div_ceil(len);
                }
                strip.run::<V>();
            }
            outline!(V, store::<V>(products, taps + 3 == MOST, panel, [rows, windows.count], target, below))
        }
    }
}

/// Transforms the products of `[rows, columns]` pixels into the target, whose rows are `below` apart. Says
/// whether any is not finite.
#[inline(always)]
unsafe fn store<V: Vector>(
    products: *const f32,
    has_last: bool,
    panel: Panel,
    [rows, columns]: [usize; 2],
    target: Target,
    below: usize,
) -> bool {
    let (column_of_pixels, mut spoilt) = (Target { stride: below, ..target }, Spoilt::<V>::new());
    for x in 0..columns {
        // SAFETY: the caller vouches for the pixels, and the lanes keep within the panel's columns.
        each_vector!(V, panel.columns, part => unsafe {
            let (from, mut m) = (products.add(x * panel.width + part().start), [V::zero(); MOST]);
            for position in 0..MOST {
                if position + 1 < MOST || has_last {
                    m[position] = V::load(from.add(position * PRODUCTS));
                }
            }
            let (outputs, offset) = (points::outputs(m), x * target.stride + part().start);
            spoilt.watch(outputs[0], outputs[3]);
            if rows == 4 {
                column_of_pixels.store(offset, outputs, part().len());
            } else {
                for y in 0..3 {
                    if y < rows {
                        target.store(offset + y * below, [outputs[y]], part().len());
                    }
                }
            }
        });
    }
    spoilt.is_set()
}
