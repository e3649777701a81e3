//! Batched products of two operands that both change from run to run.

use pteron_parallel::Parallel;

use super::Product;
use super::panels::Panels;
use super::tile::Rows;
use crate::buffer::{Scratch, whole_lines};
use crate::epilogue::Target;
use crate::permute::Plane;
use crate::shape::{Axes, extent, volume};
use crate::simd::{Vector, dispatch};
use crate::tasks::{self, Shared, share, task_count};
use crate::{Epilogue, Isa};

/// The columns of `b` that are packed at a time.
const COLUMNS: usize = 192;
/// The depth that is packed at a time.
const DEPTH: usize = 384;
/// The rows of `a` that are copied at a time, if they are not dense.
const ROWS: usize = 48;

/// The shape of `[batch.., m, k] × [batch.., k, n]`.
#[derive(Clone, Copy, Debug)]
pub struct MatMul<'a> {
    /// The leading axes of the output.
    pub batch: &'a [usize],
    /// The rows of the output.
    pub m: usize,
    /// The length of each dot product.
    pub k: usize,
    /// The columns of the output.
    pub n: usize,
}

impl MatMul<'_> {
    /// The scratch that [`run`](Self::run) needs, in floats. It is enough for smaller shapes too.
    pub fn scratch_len(&self, threads: usize) -> usize {
        Scratch::len(0, self.packed_len() + self.m.min(ROWS) * self.k.min(DEPTH), threads)
    }

    fn packed_len(&self) -> usize {
        whole_lines(self.n.min(COLUMNS)) * self.k.min(DEPTH)
    }

    /// Computes the dense `[batch.., m, n]`. Each operand is its data and its strides: one for each batch
    /// axis, 0 where it broadcasts, and then those of its rows and of its columns.
    ///
    /// # Panics
    /// If an operand or the output does not match the shape, or the scratch is too short.
    #[allow(clippy::too_many_arguments)]
    pub fn run(
        &self,
        isa: Isa,
        (a, a_strides): (&[f32], &[usize]),
        (b, b_strides): (&[f32], &[usize]),
        epilogue: Epilogue<'_>,
        output: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        let Self { batch, m, k, n } = *self;
        let [a_inner, b_inner] =
            [(a, a_strides, [m, k]), (b, b_strides, [k, n])].map(|(data, strides, sizes)| {
                assert_eq!(strides.len(), batch.len() + 2, "an operand has the wrong number of strides");
                let inner = [strides[batch.len()], strides[batch.len() + 1]];
                let (outer, matrix) = (extent(batch, strides), extent(&sizes, &inner));
                assert!(
                    outer.min(matrix) == 0 || (outer - 1).saturating_add(matrix) <= data.len(),
                    "an operand is too short"
                );
                inner
            });
        let target = Target::new(output, volume(&[volume(batch), m]), n, epilogue);
        if output.is_empty() {
            return;
        }
        let mut axes = Axes::new();
        (0..batch.len()).rev().for_each(|axis| axes.push(batch[axis], [a_strides[axis], b_strides[axis]]));
        // Matrices of `a` that follow one another and share `b` are one taller matrix.
        let stacks = axes.as_slice().first().is_some_and(|axis| axis.strides == [m * a_inner[0], 0]);
        let each = self.packed_len() + m.min(ROWS) * k.min(DEPTH);
        let m = if stacks && (a_inner[1] == 1 || m >= ROWS) { m * axes.take(0).size } else { m };
        let scratch = Scratch::new(scratch, 0, each, threads.threads());

        let tasks = task_count(threads, volume(&[axes.volume(), m.max(8), whole_lines(n), k + 8]));
        let across = n.div_ceil(COLUMNS);
        let down = tasks.div_ceil(axes.volume() * across).min(m.div_ceil(ROWS));
        let (blocks, arrays) = (axes.volume() * across * down, Shared::new((a.as_ptr(), b.as_ptr(), target)));
        let parts = tasks.min(blocks);
        tasks::run(threads, true, parts, &|part, worker| {
            for index in share(blocks, parts, part) {
                let (matrix, rows, column) =
                    (index / across / down, share(m, down, index / across % down), index % across * COLUMNS);
                let ((a, b, target), offsets) = (arrays.get(), axes.offsets(matrix));
                let block = Block {
                    a: a.wrapping_add(offsets[0] + rows.start * a_inner[0]),
                    a_strides: a_inner,
                    b: b.wrapping_add(offsets[1] + column * b_inner[1]),
                    b_strides: b_inner,
                    sizes: [rows.len(), k, COLUMNS.min(n - column)],
                    target: target.at(matrix * m + rows.start, column),
                };
                // SAFETY: the lengths were checked; blocks are disjoint, and each worker has its own scratch.
                unsafe {
                    if m.min(n) == 1 && a_inner[1] == 1 && b_inner[0] == 1 {
                        dispatch!(isa, V => block.dots::<V>(isa));
                    } else if m == 1 && a_inner[1] == 1 && b_inner[1] == 1 {
                        dispatch!(isa, V => weighted_rows::<V>(block.a, block.b, b_inner[0], [k, block.sizes[2]], &block.target));
                        block.target.activate_late(isa, 1, block.sizes[2]);
                    } else {
                        block.multiply(isa, scratch.of(worker), scratch.of(worker).add(self.packed_len()));
                    }
                }
            }
        });
    }
}

/// Part of one product.
struct Block {
    a: *const f32,
    a_strides: [usize; 2],
    b: *const f32,
    b_strides: [usize; 2],
    sizes: [usize; 3],
    target: Target,
}

impl Block {
    unsafe fn multiply(&self, isa: Isa, packed: *mut f32, copied: *mut f32) {
        let ([m, k, n], [a_row, a_column]) = (self.sizes, self.a_strides);
        let (panels, step) = (Panels::new(isa, n), if a_column == 1 { m } else { ROWS });
        // With no depth there is still one pass, which writes the zeros.
        for start in (0..k.max(1)).step_by(DEPTH) {
            let depth = DEPTH.min(k - start);
            // The epilogue applies to finished sums, so the earlier blocks of depth are stored raw.
            let target = if start + depth == k {
                self.target
            } else {
                Target::raw(self.target.output, self.target.stride, None)
            };
            // SAFETY: the caller vouches for the block, and the scratch holds these parts of it.
            unsafe {
                panels.pack(
                    0..panels.count,
                    self.b.wrapping_add(start * self.b_strides[0]),
                    self.b_strides,
                    depth,
                    packed,
                );
                for row in (0..m).step_by(step) {
                    let (a, count) = (self.a.wrapping_add(row * a_row + start * a_column), step.min(m - row));
                    let rows = if a_column == 1 {
                        Rows::matrix(a, count, depth, a_row)
                    } else {
                        let (from, to) = (a.cast(), copied.cast());
                        Plane {
                            from,
                            from_strides: self.a_strides,
                            to,
                            to_stride: depth,
                            rows: count,
                            columns: depth,
                        }
                        .copy_floats(isa);
                        Rows::matrix(copied, count, depth, depth)
                    };
                    Product {
                        accumulate: start > 0,
                        ..Product::new(rows, panels, packed, target.at(row, 0))
                    }
                    .run_all();
                }
            }
        }
    }

    /// A matrix times a vector, both dense along the depth, where packing would cost more than the product.
    #[inline(always)]
    unsafe fn dots<V: Vector>(&self, isa: Isa) {
        let [m, k, n] = self.sizes;
        // SAFETY: the caller vouches for the block.
        unsafe {
            for row in 0..m {
                for column in 0..n {
                    let a = self.a.wrapping_add(row * self.a_strides[0]);
                    let b = self.b.wrapping_add(column * self.b_strides[1]);
                    self.target.store(row * self.target.stride + column, [V::splat(dot::<V>(a, b, k))], 1);
                }
            }
            self.target.activate_late(isa, m, n);
        }
    }
}

/// # Safety
/// Both must hold `len` floats.
#[inline(always)]
pub(crate) unsafe fn dot<V: Vector>(a: *const f32, b: *const f32, len: usize) -> f32 {
    // Four chains, since each multiply-add has to wait for the one before it in its own.
    let (mut sums, mut at) = ([V::zero(); 4], 0);
    // SAFETY: `at` and the lanes after it stay under `len`.
    unsafe {
        while at + 4 * V::LANES <= len {
            for sum in &mut sums {
                *sum = V::load(a.add(at)).mul_add(V::load(b.add(at)), *sum);
                at += V::LANES;
            }
        }
        while at < len {
            let lanes = V::LANES.min(len - at);
            sums[0] = V::load_first(a.add(at), lanes).mul_add(V::load_first(b.add(at), lanes), sums[0]);
            at += lanes;
        }
    }
    crate::rows::total(sums)
}

/// Stores one row: the sum of `rows` dense rows of `columns`, `stride` apart, each times its weight.
///
/// # Safety
/// The weights and the rows must be readable, and the target's first row writable.
#[inline(always)]
pub(crate) unsafe fn weighted_rows<V: Vector>(
    weights: *const f32,
    matrix: *const f32,
    stride: usize,
    [rows, columns]: [usize; 2],
    target: &Target,
) {
    let (wide, target) = (columns - columns % (8 * V::LANES), Target { stride: V::LANES, ..*target });
    // SAFETY: the lanes keep within the columns.
    unsafe {
        for column in (0..wide).step_by(8 * V::LANES) {
            let mut sums = [V::zero(); 8];
            for row in 0..rows {
                let (weight, row) = (V::splat(*weights.add(row)), matrix.add(row * stride + column));
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = V::load(row.add(index * V::LANES)).mul_add(weight, *sum);
                }
            }
            target.store(column, sums, V::LANES);
        }
        for column in (wide..columns).step_by(V::LANES) {
            // With one vector of columns, four chains over the rows hide the latency instead.
            let (lanes, [mut a, mut b, mut c, mut d]) = (V::LANES.min(columns - column), [V::zero(); 4]);
            for row in 0..rows {
                let value = V::load_first(matrix.add(row * stride + column), lanes);
                [a, b, c, d] = [b, c, d, value.mul_add(V::splat(*weights.add(row)), a)];
            }
            target.store(column, [(a + b) + (c + d)], lanes);
        }
    }
}
