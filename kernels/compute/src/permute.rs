//! Reorders the axes of an array.
#![allow(unsafe_code)]

use pteron_parallel::Parallel;

use crate::Isa;
use crate::shape::{Axes, MAX_RANK, extent, volume};
use crate::simd::{Vector, dispatch};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::weave::{can_interleave, thin_out, weave};

/// The side of the blocks in which a transposition stays in the first-level cache.
const BLOCK: usize = 32;

/// Writes the dense array whose axis `j` is axis `order[j]` of the dense `input`.
///
/// Elements are `width` bytes each, and need no alignment.
///
/// # Panics
/// If `order` is no permutation of the axes, or as [`copy_strided`].
pub fn permute(
    isa: Isa,
    width: usize,
    (input, shape): (&[u8], &[usize]),
    order: &[usize],
    output: &mut [u8],
    threads: &dyn Parallel,
) {
    let rank = shape.len();
    assert!(order.len() == rank && (0..rank).all(|axis| order.contains(&axis)), "not a permutation");
    assert_eq!(input.len(), output.len(), "input and output differ in length");
    let (mut sizes, mut strides) = ([0; MAX_RANK], [0; MAX_RANK]);
    for (to, &from) in order.iter().enumerate() {
        (sizes[to], strides[to]) = (shape[from], volume(&shape[from + 1..]));
    }
    copy_strided(isa, width, input, &sizes[..rank], &strides[..rank], output, threads);
}

/// Writes densely the array of `shape` that lies in `input` with `strides`, counted in elements.
///
/// This covers permuting, slicing and, with strides of 0, expanding.
///
/// # Panics
/// If `width` is not 1, 2, 4, 8 or 16, the rank exceeds [`MAX_RANK`], or a length does not match.
pub fn copy_strided(
    isa: Isa,
    width: usize,
    input: &[u8],
    shape: &[usize],
    strides: &[usize],
    output: &mut [u8],
    threads: &dyn Parallel,
) {
    assert!(width.is_power_of_two() && width <= 16, "unsupported element width");
    assert!(
        shape.len() == strides.len() && extent(shape, strides) <= input.len() / width,
        "input is too short"
    );
    assert_eq!(output.len(), volume(shape).saturating_mul(width), "the output does not match the shape");
    if output.is_empty() {
        return;
    }
    let (mut axes, mut dense) = (Axes::new(), 1);
    for (&size, &stride) in shape.iter().zip(strides).rev() {
        axes.push(size, [stride, dense]);
        dense *= size;
    }
    // Work on planes of the output's innermost axis and, if that is another, the input's.
    let across = axes.take(0);
    let contiguous = across.strides[0] == 1;
    let dense_axis = axes.as_slice().iter().position(|axis| axis.strides[0] == 1).filter(|_| !contiguous);
    // Finding a plane takes longer than copying a tiny one, so it then goes along the first long axis.
    let down = dense_axis.unwrap_or(0);
    let is_tiny = axes.as_slice().get(down).is_some_and(|down| down.size.saturating_mul(across.size) < BLOCK);
    let long_axis = axes.as_slice().iter().position(|axis| axis.size >= BLOCK).filter(|_| is_tiny);
    let down = axes.take(long_axis.unwrap_or(down));
    let columns = across.size.min(if contiguous { 8192 } else { BLOCK * BLOCK / down.size.min(BLOCK) });
    let rows = (4 * BLOCK * BLOCK / columns).max(if contiguous { 1 } else { BLOCK }).min(down.size);
    let (wide, high) = (across.size.div_ceil(columns), down.size.div_ceil(rows));
    let arrays = Shared::new((input.as_ptr(), output.as_mut_ptr()));
    for_ranges(threads, axes.volume() * high * wide, rows * columns * ELEMENT_WORK, &|blocks, _| {
        for index in blocks {
            let (row, column) = (index / wide % high * rows, index % wide * columns);
            let offsets = axes.offsets(index / wide / high);
            let at = |side: usize| {
                (offsets[side] + row * down.strides[side] + column * across.strides[side]) * width
            };
            let plane = Plane {
                from: arrays.get().0.wrapping_add(at(0)),
                from_strides: [down.strides[0], across.strides[0]],
                to: arrays.get().1.wrapping_add(at(1)),
                to_stride: down.strides[1],
                rows: rows.min(down.size - row),
                columns: columns.min(across.size - column),
            };
            // SAFETY: the block lies in both arrays, and no other block has its part of the output.
            unsafe {
                match width {
                    _ if plane.copy_woven(isa, width) => {}
                    1 => plane.copy::<1>(),
                    2 => plane.copy::<2>(),
                    4 => plane.copy_floats(isa),
                    8 => plane.copy::<8>(),
                    _ => plane.copy::<16>(),
                }
            }
        }
    });
}

/// Copies `rows` runs of `len` bytes. Each side is where its first run begins, and the distance between its runs.
///
/// # Panics
/// If a side is too short.
pub fn copy_runs(
    isa: Isa,
    (from, from_pitch): (&[u8], usize),
    (to, to_pitch): (&mut [u8], usize),
    [rows, len]: [usize; 2],
) {
    let reach = |pitch| extent(&[rows, len], &[pitch, 1]);
    assert!(reach(from_pitch) <= from.len() && reach(to_pitch) <= to.len(), "a side is too short");
    let width = if (from_pitch | to_pitch | len).is_multiple_of(4) { 4 } else { 1 };
    let (from, to, columns) = (from.as_ptr(), to.as_mut_ptr(), len / width);
    let plane =
        Plane { from, from_strides: [from_pitch / width, 1], to, to_stride: to_pitch / width, rows, columns };
    // SAFETY: both sides were checked.
    unsafe { if width == 4 { plane.copy_floats(isa.for_runs_of(columns)) } else { plane.copy::<1>() } }
}

/// A strided matrix to copy into one whose rows are dense. Strides count elements.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    pub from: *const u8,
    pub from_strides: [usize; 2],
    pub to: *mut u8,
    pub to_stride: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Plane {
    /// Copies it if one side is short and dense in the other matrix, or if it repeats each element, and says whether it did.
    unsafe fn copy_woven(&self, isa: Isa, width: usize) -> bool {
        const LONG: usize = 16;
        let Self { from, from_strides: [down, across], to, to_stride, rows, columns } = *self;
        // SAFETY: every access lies in the matrices.
        unsafe {
            if down == 1 && to_stride == columns && rows >= LONG && can_interleave(width, columns) {
                let parts = core::array::from_fn(|part| from.add(part % columns * across * width));
                weave(isa, width, columns, parts, rows, to);
            } else if columns >= LONG && can_interleave(width, across) {
                for row in 0..rows {
                    thin_out(
                        isa,
                        width,
                        across,
                        from.add(row * down * width),
                        columns,
                        to.add(row * to_stride * width),
                    );
                }
            } else {
                return false;
            }
        }
        true
    }

    /// Copies elements of four bytes.
    ///
    /// # Safety
    /// Both matrices must be accessible, and must not overlap.
    pub(crate) unsafe fn copy_floats(&self, isa: Isa) {
        // SAFETY: the caller's contract.
        dispatch!(isa, V => unsafe { self.copy_with::<V>() })
    }

    #[inline(always)]
    unsafe fn copy_with<V: Vector>(self) {
        let Self { from_strides: [down, across], to_stride, rows, columns, .. } = self;
        let (from, to) = (self.from.cast::<f32>(), self.to.cast::<f32>());
        // SAFETY: every access lies in the matrices: a last vector or square overlaps the one before it.
        unsafe {
            // Not `memcpy`, whose string instructions some processors take far longer over at some alignments.
            if across == 1 && columns >= V::LANES {
                for row in 0..rows {
                    for vector in 0..columns.div_ceil(V::LANES) {
                        let column = (vector * V::LANES).min(columns - V::LANES);
                        V::load(from.add(row * down + column)).store(to.add(row * to_stride + column));
                    }
                }
            } else if down == 1 && rows.min(columns) >= V::SQUARE {
                for row in 0..rows.div_ceil(V::SQUARE) {
                    let row = (row * V::SQUARE).min(rows - V::SQUARE);
                    for column in 0..columns.div_ceil(V::SQUARE) {
                        let column = (column * V::SQUARE).min(columns - V::SQUARE);
                        let to = to.add(row * to_stride + column);
                        V::transpose(from.add(row + column * across), across, to, to_stride);
                    }
                }
            } else {
                self.copy::<4>();
            }
        }
    }

    #[inline(never)]
    pub(crate) unsafe fn copy<const WIDTH: usize>(&self) {
        let Self { from_strides: [down, across], to_stride, rows, columns, .. } = *self;
        let (from, to) = (self.from.cast::<[u8; WIDTH]>(), self.to.cast::<[u8; WIDTH]>());
        // SAFETY: every access lies in the matrices.
        unsafe {
            if across == 1 && columns >= 8 {
                (0..rows).for_each(|row| {
                    to.add(row * to_stride).copy_from_nonoverlapping(from.add(row * down), columns)
                });
                return;
            }
            if across == 1 && columns == 2 {
                for row in 0..rows {
                    *to.add(row * to_stride).cast::<[[u8; WIDTH]; 2]>() = *from.add(row * down).cast();
                }
                return;
            }
            // The longer side goes inside.
            let sides = [(rows, down, to_stride), (columns, across, 1)];
            let [outer, inner] = if columns < rows.min(8) { [sides[1], sides[0]] } else { sides };
            for i in 0..outer.0 {
                for j in 0..inner.0 {
                    *to.add(i * outer.2 + j * inner.2) = *from.add(i * outer.1 + j * inner.1);
                }
            }
        }
    }
}
