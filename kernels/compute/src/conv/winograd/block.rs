//! The three stages of Winograd's method on one block of tiles.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;
use core::sync::atomic::AtomicU32;

use super::filters::Filters;
use super::{DEPTH, MOST_INPUTS, transforms};
use crate::conv::Dense;
use crate::conv::redo::Spoilt;
use crate::gemm::panels::Panel;
use crate::gemm::tile::{Rows, Strip};
use crate::simd::{MAX_LANES, Vector, dispatch, outline, prefetch_near};

/// Zeros that are never written. As atomics they take no room in the program's file.
static PADDING: [AtomicU32; MOST_INPUTS] = [const { AtomicU32::new(0) }; MOST_INPUTS];

/// Consecutive tiles, counted over all images.
///
/// Each buffer has a matrix for each position in a tile. A spare cache line after each matrix keeps them from
/// sharing cache sets.
#[derive(Clone, Copy)]
pub(super) struct Block<'a> {
    pub conv: &'a Dense<'a>,
    pub side: usize,
    /// The tiles down and across an image.
    pub grid: [usize; 2],
    pub first: usize,
    pub tiles: usize,
    /// `[pass][position][tile][DEPTH]`.
    pub inputs: *mut f32,
    /// `[position][tile][panel width]`.
    pub products: *mut f32,
    /// `[position][DEPTH][panel width]`: one or two rows of positions at a time, unless it `keeps_filters`.
    pub filters: *mut f32,
    /// `[tap][DEPTH][panel width]`, if the filter is compressed.
    pub taps: *mut f32,
    pub keeps_filters: bool,
    /// Whether an earlier block has left them.
    pub has_filters: bool,
}

impl Block<'_> {
    /// The first stage, for some of the block's tiles.
    pub(super) unsafe fn transform_inputs(&self, tiles: Range<usize>) {
        for tile in tiles {
            // SAFETY: the caller vouches for the block.
            unsafe {
                match (self.side, self.conv.weights.panels.isa) {
                    (4, isa) => dispatch!(isa, V => self.input_tile::<V, 4>(tile)),
                    (_, isa) => dispatch!(isa, V => self.input_tile::<V, 6>(tile)),
                }
            }
        }
    }

    /// The other stages, for one panel of output channels.
    pub(super) unsafe fn finish_panel(&self, index: usize) {
        // SAFETY: the caller vouches for the block.
        unsafe {
            match (self.side, self.conv.weights.panels.isa) {
                (4, isa) => dispatch!(isa, V => self.panel::<V, 4>(index)),
                (_, isa) => dispatch!(isa, V => self.panel::<V, 6>(index)),
            }
        }
    }

    /// The image of a tile, and its first output row and column.
    #[inline(always)]
    fn place(&self, tile: usize) -> [usize; 3] {
        let (row, x) = ((self.first + tile) / self.grid[1], (self.first + tile) % self.grid[1]);
        [row / self.grid[0], row % self.grid[0] * (self.side - 2), x * (self.side - 2)]
    }

    #[inline(always)]
    fn matrix_len(&self, columns: usize) -> usize {
        self.tiles * columns + MAX_LANES
    }

    #[inline(always)]
    unsafe fn input_tile<V: Vector, const N: usize>(self, tile: usize) {
        let (images, shape, [image, top, left]) = (&self.conv.images, self.conv.shape, self.place(tile));
        let mut pixels = [[PADDING.as_ptr().cast::<f32>(); N]; N];
        for i in 0..N {
            for j in 0..N {
                let y = (top + i).wrapping_sub(shape.window.pad_before[0]);
                let x = (left + j).wrapping_sub(shape.window.pad_before[1]);
                if y < images.size[0] && x < images.size[1] {
                    pixels[i][j] = images.pixel(image, y, x);
                }
            }
        }
        let (channels, stride) = (shape.inputs, self.matrix_len(DEPTH));
        for channel in (0..channels).step_by(V::LANES) {
            // SAFETY: the lanes are within each pixel, and a whole vector within a row of `DEPTH`.
            unsafe {
                let to = self.inputs.add(channel / DEPTH * N * N * stride + tile * DEPTH + channel % DEPTH);
                match channels - channel {
                    lanes if lanes < V::LANES => input_vector::<V, N>(&pixels, channel, lanes, to, stride),
                    _ => input_vector::<V, N>(&pixels, channel, V::LANES, to, stride),
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn panel<V: Vector, const N: usize>(self, index: usize) {
        let (weights, channels) = (self.conv.weights, self.conv.shape.inputs);
        let (panel, next) =
            (weights.panels.get(index), weights.panels.get((index + 1) % weights.panels.count));
        let filter_len = DEPTH * panel.width + MAX_LANES;
        // SAFETY: the caller vouches for the block, whose buffers have the layouts that their fields describe.
        unsafe {
            for channel in (0..channels).step_by(DEPTH) {
                let depth = DEPTH.min(channels - channel);
                let (ahead, ahead_channel) =
                    if channel + depth < channels { (panel, channel + depth) } else { (next, 0) };
                // Each strip fetches an equal part of one of the next pass's nine taps.
                let parts = N * N / 9;
                let (mut from, mut tap_stride) = (weights.locate(panel, channel).0, channels * panel.width);
                if weights.is_compressed() && !self.has_filters {
                    (from, tap_stride) = (self.taps, filter_len);
                    for (tap, start) in (0..9).map(|tap| (tap, tap * channels + channel)) {
                        weights.floats(0, panel, start..start + depth, self.taps.add(tap * filter_len));
                    }
                }
                let mut upcoming = [(from, 0); 9];
                for (tap, upcoming) in upcoming.iter_mut().enumerate() {
                    *upcoming = weights.locate(ahead, tap * channels + ahead_channel);
                }
                for i in 0..N {
                    let len = depth * panel.width;
                    // The rows of opposite points are made together.
                    let second = i > 0 && i.is_multiple_of(2);
                    let filters = self
                        .filters
                        .add(if self.keeps_filters { i } else { usize::from(second) } * N * filter_len);
                    if !self.has_filters && !second {
                        Filters { from, tap_stride, len, to: filters, stride: filter_len }.make::<V, N>(i);
                    }
                    for position in i * N..(i + 1) * N {
                        let inputs =
                            self.inputs.add((channel / DEPTH * N * N + position) * self.matrix_len(DEPTH));
                        let output = self.products.add(position * self.matrix_len(panel.width));
                        let (upcoming, density) = upcoming[(position / parts).min(8)];
                        let (rows, whole) = (
                            Rows::matrix(inputs, self.tiles, depth, DEPTH),
                            Panel { columns: panel.width, ..panel },
                        );
                        let strip = Strip {
                            upcoming: upcoming.wrapping_add(position % parts * depth * density / parts),
                            upcoming_width: density.div_ceil(parts),
                            ..Strip::new(
                                rows,
                                whole,
                                filters.add(position % N * filter_len),
                                output,
                                channel > 0,
                            )
                        };
                        strip.run::<V>();
                    }
                }
            }
            for tile in 0..self.tiles {
                outline!(V, self.output_tile::<V, N>(tile, panel));
            }
        }
    }

    #[inline(always)]
    unsafe fn output_tile<V: Vector, const N: usize>(self, tile: usize, panel: Panel) {
        let ([image, top, left], [height, width]) = (self.place(tile), self.conv.size);
        let target = self.conv.target.at((image * height + top) * width + left, panel.first);
        let (rows, columns) = ((N - 2).min(height - top), (N - 2).min(width - left));
        let (stride, mut spoilt) = (self.matrix_len(panel.width), Spoilt::<V>::new());
        // SAFETY: `rows`, `columns` and `lanes` keep within the output.
        unsafe {
            for channel in (0..panel.columns).step_by(V::LANES) {
                let from = self.products.add(tile * panel.width + channel);
                let mut halfway = [[V::zero(); N]; 4];
                for j in 0..N {
                    let mut column = [V::zero(); 6];
                    for i in 0..N {
                        column[i] = V::load(from.add((i * N + j) * stride));
                    }
                    let column = transforms::output::<V, N>(column);
                    for i in 0..N - 2 {
                        halfway[i][j] = column[i];
                    }
                }
                let bias = V::load(self.conv.weights.bias(0).add(panel.first + channel));
                let lanes = V::LANES.min(panel.columns - channel);
                for i in 0..rows {
                    let mut row = [V::zero(); 6];
                    row[..N].copy_from_slice(&halfway[i]);
                    let [a, b, c, d] = transforms::output::<V, N>(row);
                    spoilt.watch(a, if N == 4 { b } else { d });
                    let (row, offset) =
                        ([a + bias, b + bias, c + bias, d + bias], i * width * target.stride + channel);
                    if columns == 4 {
                        target.store(offset, row, lanes);
                    } else {
                        for j in 0..columns {
                            target.store(offset + j * target.stride, [row[j]], lanes);
                        }
                    }
                }
            }
            if spoilt.is_set() {
                self.conv.redo([image, 0], [top..top + rows, left..left + columns], panel);
            }
            for i in 0..rows {
                target.at(i * width, 0).activate_late(self.conv.weights.panels.isa, columns, panel.columns);
            }
        }
    }
}

/// Transforms one vector of channels of a tile, and stores its positions `stride` apart.
#[inline(always)]
unsafe fn input_vector<V: Vector, const N: usize>(
    pixels: &[[*const f32; N]; N],
    channel: usize,
    lanes: usize,
    mut to: *mut f32,
    stride: usize,
) {
    let mut halfway = [[V::zero(); 6]; N];
    // SAFETY: the caller vouches for both ends.
    unsafe {
        for j in 0..N {
            let mut column = [V::zero(); 6];
            for i in 0..N {
                column[i] = V::load_first(pixels[i][j].add(channel), lanes);
            }
            let column = transforms::input::<V, N>(column);
            for i in 0..N {
                halfway[i][j] = column[i];
            }
        }
        for row in halfway {
            for value in &transforms::input::<V, N>(row)[..N] {
                prefetch_near(to.wrapping_add(MAX_LANES));
                value.store(to);
                to = to.wrapping_add(stride);
            }
        }
    }
}
