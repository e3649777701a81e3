//! The stages of the method along one axis, on a block of tiles.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::Method;
use crate::conv::Dense;
use crate::conv::points::{self, AT_ONE, MOST, Position};
use crate::conv::redo::Spoilt;
use crate::epilogue::Target;
use crate::gemm::Product;
use crate::gemm::compressed::{ROOM, Room};
use crate::gemm::tile::{Rows, ZEROS};
use crate::rows::each_vector;
use crate::simd::{Vector, dispatch, outline};
use crate::tasks::Pointers;

/// One group of a convolution.
pub(super) struct Job<'a> {
    pub conv: &'a Dense<'a>,
    pub method: Method,
    pub grid: [usize; 2],
    pub group: usize,
    pub positions: [Position; MOST],
    pub filter: *mut f32,
}

// SAFETY: it holds sizes, shared slices and raw pointers, which only unsafe functions follow.
unsafe impl Pointers for Job<'_> {}

/// Runs of floats to combine. One that is null stands for zeros.
type Sources = [*const f32; MOST];

/// Stores, for each of some positions and `stride` apart, `len` floats of the sum of the sources times its factors.
#[inline(always)]
unsafe fn combine<V: Vector, const N: usize>(
    sources: &Sources,
    factors: &[[f32; MOST]],
    len: usize,
    (to, stride): (*mut f32, usize),
) {
    let (mut starts, mut masks) = ([ZEROS.as_ptr(); N], [0; N]);
    for n in 0..N {
        if !sources[n].is_null() {
            (starts[n], masks[n]) = (sources[n], usize::MAX);
        }
    }
    // SAFETY: the caller vouches for both ends.
    each_vector!(V, len, part => unsafe {
        let mut values = [V::zero(); N];
        for n in 0..N {
            values[n] = V::load_first(starts[n].add(part().start & masks[n]), part().len());
        }
        for (position, factors) in factors.iter().enumerate() {
            let mut sum = values[0] * V::splat(factors[0]);
            for n in 1..N {
                sum = values[n].mul_add(V::splat(factors[n]), sum);
            }
            sum.store_first(to.add(position * stride + part().start), part().len());
        }
    });
}

impl Job<'_> {
    /// As [`combine`], of `count` sources, for the positions that take a piece.
    unsafe fn transform(
        &self,
        (sources, count): (&Sources, usize),
        (factors, piece): (&[[f32; MOST]; MOST], usize),
        len: usize,
        (to, stride): (*mut f32, usize),
    ) {
        let first = usize::from(piece >= self.method.pieces.whole);
        let (factors, to) =
            (&factors[first..self.method.pieces.positions()], (to.wrapping_add(first * stride), stride));
        // SAFETY: the caller's contract. Spare sources are null.
        dispatch!(self.conv.weights.panels.isa, V => unsafe {
            match count {
                ..=2 => outline!(V, combine::<V, 2>(sources, factors, len, to)),
                3..=5 => outline!(V, combine::<V, 5>(sources, factors, len, to)),
                6 => outline!(V, combine::<V, 6>(sources, factors, len, to)),
                _ => outline!(V, combine::<V, MOST>(sources, factors, len, to)),
            }
        })
    }

    /// Transforms one piece of one panel.
    pub(super) unsafe fn transform_filter(&self, panel: usize, piece: usize) {
        let (Dense { shape, weights, .. }, method @ Method { axis, pieces, run, .. }) =
            (*self.conv, self.method);
        let (panel, kernel, inputs) =
            (weights.panels.get(panel), shape.window.kernel, shape.inputs / shape.groups);
        let (room, factors) = (&mut Room::new(), self.positions.map(|position| position.taps));
        let most = ROOM / pieces.taps / panel.width;
        for (other, input) in
            (0..kernel[1 - axis]).flat_map(|other| (0..inputs).step_by(most).map(move |input| (other, input)))
        {
            let (count, mut sources) = (most.min(inputs - input), [core::ptr::null(); MOST]);
            let taps =
                (pieces.first_tap(piece)..kernel[axis]).step_by(shape.window.stride[axis]).take(pieces.taps);
            // SAFETY: those depths exist, each tap has its part of the room, and the scratch holds the filter.
            unsafe {
                for (nth, tap) in taps.enumerate() {
                    let start = if axis == 0 { tap * kernel[1] + other } else { other * kernel[1] + tap }
                        * inputs
                        + input;
                    sources[nth] = weights.floats(
                        self.group,
                        panel,
                        start..start + count,
                        room.start().add(nth * most * panel.width),
                    );
                }
                let to = self
                    .filter
                    .add(panel.first * method.depth() + (piece * run + other * inputs + input) * panel.width);
                self.transform(
                    (&sources, pieces.taps),
                    (&factors, piece),
                    count * panel.width,
                    (to, method.depth() * method.width),
                );
            }
        }
    }

    /// The image of a tile, and its first output.
    fn place(&self, tile: usize) -> (usize, [usize; 2]) {
        let (row, axis) = (tile / self.grid[1], self.method.axis);
        let (mut first, dilation) =
            ([row % self.grid[0], tile % self.grid[1]], self.conv.shape.window.dilation[axis]);
        first[axis] = first[axis] / dilation * 4 * dilation + first[axis] % dilation;
        (row / self.grid[0], first)
    }

    /// Computes some tiles, counted over all images.
    pub(super) unsafe fn block(&self, tiles: Range<usize>, inputs: *mut f32) {
        let (method @ Method { pieces, run, width, .. }, weights) = (self.method, self.conv.weights);
        let [inputs_len, products_len] = method.matrix_lens();
        // SAFETY: the caller vouches for the tiles and for the scratch, which has a matrix of each kind for each position.
        unsafe {
            let products = inputs.add(pieces.positions() * inputs_len);
            for (row, tile) in tiles.clone().enumerate() {
                self.transform_inputs(tile, (inputs.add(row * method.row_len()), inputs_len));
            }
            for position in 0..pieces.positions() {
                let rows = Rows::matrix(
                    inputs.add(position * inputs_len),
                    tiles.len(),
                    pieces.at(position) * run,
                    method.row_len(),
                );
                let (filter, target) = (
                    self.filter.add(position * method.depth() * width),
                    Target::raw(products.add(position * products_len), width, None),
                );
                let bias = if position == AT_ONE { weights.bias(self.group) } else { core::ptr::null() };
                // Whole vectors are stored, so that no lane of them is left as it was.
                let mut panels = weights.panels;
                panels.columns = width;
                Product { panel_depth: method.depth(), bias, ..Product::new(rows, panels, filter, target) }
                    .run_all();
            }
            for (row, tile) in tiles.enumerate() {
                self.finish(tile, products.add(row * width), products_len);
            }
        }
    }

    unsafe fn transform_inputs(&self, tile: usize, (to, stride): (*mut f32, usize)) {
        let (Dense { shape, images, .. }, Method { axis, pieces, run, .. }) = (self.conv, self.method);
        let ((image, first), [along, across]) =
            (self.place(tile), [axis, 1 - axis].map(|axis| shape.window.slide(axis)));
        let (inputs, factors) = (shape.inputs / shape.groups, self.positions.map(|position| position.inputs));
        for (piece, other) in
            (0..pieces.count).flat_map(|piece| (0..across.kernel).map(move |other| (piece, other)))
        {
            let (mut at, mut sources) =
                ([across.input(first[1 - axis], other); 2], [core::ptr::null(); MOST]);
            // The last input goes only into the position at infinity.
            let count = pieces.positions() - usize::from(piece >= pieces.whole);
            for nth in 0..count {
                at[axis] = along.input(first[axis] + nth * along.dilation, pieces.first_tap(piece));
                if at[0] < images.size[0] && at[1] < images.size[1] {
                    sources[nth] = images.pixel(image, at[0], at[1]).wrapping_add(self.group * inputs);
                }
            }
            // SAFETY: those pixels lie in the image, and each position's row has a run for each piece.
            unsafe {
                self.transform(
                    (&sources, count),
                    (&factors, piece),
                    inputs,
                    (to.add(piece * run + other * inputs), stride),
                )
            }
        }
    }

    /// Turns a tile's products, which are `stride` apart, into its outputs.
    unsafe fn finish(&self, tile: usize, products: *const f32, stride: usize) {
        let (Dense { shape, weights, size, target, .. }, axis) = (*self.conv, self.method.axis);
        let ((image, first), dilation, panels) =
            (self.place(tile), shape.window.dilation[axis], weights.panels);
        let target =
            target.at((image * size[0] + first[0]) * size[1] + first[1], self.group * panels.columns);
        let target = Target {
            stride: target.stride.wrapping_mul(dilation).wrapping_mul([size[1], 1][axis]),
            ..target
        };
        let count = (size[axis] - first[axis]).div_ceil(dilation).min(4);
        // SAFETY: `count` outputs lie in the target, and the lanes keep within the columns.
        unsafe {
            let is_spoilt = dispatch!(panels.isa, V => {
                let mut spoilt = Spoilt::<V>::new();
                each_vector!(V, panels.columns, part => {
                    let outputs = points::outputs::<V>(products.add(part().start), stride, self.method.pieces.positions());
                    spoilt.watch(outputs[0], outputs[3]);
                    for (nth, &output) in outputs[..count].iter().enumerate() {
                        target.store(nth * target.stride + part().start, [output], part().len());
                    }
                });
                spoilt.is_set()
            });
            for nth in (0..count).take_while(|_| is_spoilt) {
                let mut at = first;
                at[axis] += nth * dilation;
                (0..panels.count).for_each(|panel| {
                    self.conv.redo([image, self.group], at.map(|at| at..at + 1), panels.get(panel))
                });
            }
            target.activate_late(panels.isa, count, panels.columns);
        }
    }
}
