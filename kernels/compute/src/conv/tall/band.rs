//! The stages of the vertical Winograd method on a band of four output rows.
#![allow(clippy::needless_range_loop)]

use crate::tasks::Pointers;
use core::ops::Range;

use super::{CHUNK, Sizes, WIDE};
use crate::conv::Dense;
use crate::conv::points::{self, AT_ONE, MOST, Position};
use crate::conv::redo::Spoilt;
use crate::epilogue::Target;
use crate::gemm::panels::Panel;
use crate::gemm::tile::{Rows, Strip};
use crate::rows::each_vector;
use crate::simd::{Vector, dispatch, outline};
use pteron_terms::inside;

/// The distance between the products of two positions.
const PRODUCTS: usize = Sizes::PRODUCTS / MOST;

/// Windows with shorter runs than this are read through the table.
const LONG_RUN: usize = 16;

pub(super) struct Job<'a> {
    pub conv: &'a Dense<'a>,
    pub sizes: Sizes,
    pub positions: [Position; MOST],
    /// Where each float of a window lies in the transformed rows, which are `[position][piece][row]`.
    pub table: *mut usize,
    pub filter: *mut f32,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

/// Rows to add up, each with its factor.
struct Terms([(*const f32, f32); MOST], usize);

impl Terms {
    fn new(terms: impl Iterator<Item = (*const f32, f32)>) -> Self {
        let mut kept = Self([(core::ptr::null(), 0.0); MOST], 0);
        for term in terms.filter(|term| term.1 != 0.0) {
            (kept.0[kept.1], kept.1) = (term, kept.1 + 1);
        }
        kept
    }

    /// Stores `len` floats of the sum, from `offset` on in each row.
    #[inline(always)]
    unsafe fn combine<V: Vector>(&self, offset: usize, len: usize, to: *mut f32) {
        let (terms, to) = (&self.0[..self.1], to.wrapping_sub(offset));
        // SAFETY: the caller vouches for the rows.
        unsafe {
            if len < 4 * V::LANES {
                return each_vector!(V, len, part => sum_rows::<V, 1>(terms, offset + part().start..offset + part().end, to));
            }
            // The last four vectors overlap those before them.
            for block in 0..len.div_ceil(4 * V::LANES) {
                let start = offset + (block * 4 * V::LANES).min(len - 4 * V::LANES);
                sum_rows::<V, 4>(terms, start..start + V::LANES, to);
            }
        }
    }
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
            sums[n].store_first(to.wrapping_add(first.start + n * V::LANES), lanes);
        }
    }
}

impl Job<'_> {
    /// The planes of a row, and the floats of a pixel in each. A transformed row has the input's layout.
    fn layout(&self) -> [usize; 2] {
        let inputs = self.conv.shape.inputs;
        if self.conv.images.strides[3] == 1 { [1, inputs] } else { [inputs, 1] }
    }

    fn weights(&self, position: usize, panel: Panel) -> *mut f32 {
        self.filter
            .wrapping_add((position * self.conv.weights.panels.width() + panel.first) * self.sizes.depth)
    }

    /// Each position, with each piece that it takes.
    fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let pieces = self.sizes.pieces;
        (0..pieces.positions())
            .flat_map(move |position| (0..pieces.at(position)).map(move |piece| (position, piece)))
    }

    /// Makes the table and transforms the filter.
    pub(super) unsafe fn prepare(&self) {
        let (Dense { shape, weights, .. }, Sizes { pieces, depth, row, .. }) = (*self.conv, self.sizes);
        let ([planes, each], run) = (self.layout(), depth / pieces.count);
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
                for (position, piece) in self.rows() {
                    let rows =
                        (pieces.first_tap(piece)..shape.window.kernel[0]).step_by(shape.window.stride[0]);
                    let terms =
                        rows.take(pieces.taps).map(|y| from.add(y * len)).zip(self.positions[position].taps);
                    let (terms, to) = (Terms::new(terms), self.weights(position, panel).add(piece * len));
                    dispatch!(weights.panels.isa, V => terms.combine::<V>(0, len, to));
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
                    let windows = Rows::matrix(windows, chunk.min(columns.end - x), 0, step);
                    let (target, rows) =
                        (target.at((image * height + top) * width + x, panel.first), 4.min(height - top));
                    let isa = weights.panels.isa;
                    if dispatch!(isa, V => self.chunk::<V>(windows, panel, (target, rows), scratch)) {
                        self.conv.redo([image, 0], [top..top + rows, x..x + windows.count], panel);
                    }
                    (0..rows).for_each(|y| {
                        target.at(y * width, 0).activate_late(isa, windows.count, panel.columns)
                    });
                }
            }
        }
    }

    unsafe fn transform_inputs(&self, image: usize, top: usize, columns: Range<usize>, to: *mut f32) {
        let (Dense { shape, weights, images, .. }, Sizes { pieces, row, .. }) = (*self.conv, self.sizes);
        let ([planes, each], [down, across]) = (self.layout(), [0, 1].map(|axis| shape.window.slide(axis)));
        let (start, span) = (columns.start * across.stride, across.span(columns.len()));
        let real = inside(start, 1, span, across.pad, images.size[1]);
        for ((position, piece), plane) in
            self.rows().flat_map(|row| (0..planes).map(move |plane| (row, plane)))
        {
            let rows = self.positions[position].inputs.into_iter().enumerate().filter_map(|(nth, factor)| {
                let y = down.input(top + nth, pieces.first_tap(piece));
                let offset = || images.stored(0, y) * images.strides[1] + plane * images.strides[3];
                (y < images.size[0]).then(|| (images.start(image).wrapping_add(offset()), factor))
            });
            let (terms, mut pixel) = (Terms::new(rows), real.start);
            // SAFETY: the `real` pixels lie in the image, and the whole span in the row.
            unsafe {
                let to = to.add((position * pieces.count + piece) * row + plane * (row / planes));
                to.write_bytes(0, real.start * each);
                dispatch!(weights.panels.isa, V => while pixel < real.end {
                    let x = start + pixel - across.pad;
                    let len = if images.strides[2] == each { images.run(x, 1, real.end - pixel) } else { 1 };
                    terms.combine::<V>(images.stored(1, x) * images.strides[2], len * each, to.add(pixel * each));
                    pixel += len;
                });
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
        let (Dense { weights, size: [_, width], .. }, Sizes { pieces, depth, row, .. }) =
            (*self.conv, self.sizes);
        let (run, below) = (depth / pieces.count, width * target.stride);
        // SAFETY: the caller vouches for the chunk and the scratch.
        unsafe {
            for position in 0..pieces.positions() {
                let (start, len) =
                    (windows.start.add(position * pieces.count * row), run * pieces.at(position));
                let windows = match self.layout() {
                    [1, _] if run >= LONG_RUN => Rows {
                        start,
                        segments: pieces.at(position),
                        segment_stride: row,
                        len: run,
                        ..windows
                    },
                    _ => Rows { start, len, taps: self.table, ..windows },
                };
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
                    strip.upcoming_width = if position == 6 { 2 * part } else { part }.div_ceil(len.max(1));
                }
                strip.run::<V>();
            }
            outline!(V, store::<V>(products, pieces.positions(), panel, [rows, windows.count], target, below))
        }
    }
}

/// Transforms the products of `[rows, columns]` pixels into the target, whose rows are `below` apart. Says
/// whether any is not finite.
#[inline(always)]
unsafe fn store<V: Vector>(
    products: *const f32,
    positions: usize,
    panel: Panel,
    [rows, columns]: [usize; 2],
    target: Target,
    below: usize,
) -> bool {
    let (column_of_pixels, mut spoilt) = (Target { stride: below, ..target }, Spoilt::<V>::new());
    for x in 0..columns {
        // SAFETY: the caller vouches for the pixels, and the lanes keep within the panel's columns.
        each_vector!(V, panel.columns, part => unsafe {
            let outputs = points::outputs::<V>(products.add(x * panel.width + part().start), PRODUCTS, positions);
            let offset = x * target.stride + part().start;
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
