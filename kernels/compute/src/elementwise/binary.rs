//! Functions of two floats, with NumPy broadcasting.
#![allow(unsafe_code)]

use pteron_parallel::Parallel;

use crate::shape::{Axes, volume};
use crate::simd::{Vector, dispatch, outline};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::{Binary, Isa, Unary};

/// Floats to compute before a fused function follows, so that it finds them in the first-level cache.
const BLOCK: usize = 2048;

/// Computes `output = then(function(a, b))`. Each operand is its data and its dense row-major shape.
///
/// # Panics
/// If the shapes do not broadcast or exceed [`MAX_RANK`](crate::MAX_RANK), or a length does not match.
pub fn binary(
    isa: Isa,
    function: Binary,
    (a, a_shape): (&[f32], &[usize]),
    (b, b_shape): (&[f32], &[usize]),
    then: Option<Unary>,
    output: &mut [f32],
    threads: &dyn Parallel,
) {
    let axes = Axes::broadcast(a_shape, b_shape);
    assert!(a.len() == volume(a_shape) && b.len() == volume(b_shape), "an operand does not match its shape");
    assert_eq!(output.len(), axes.volume(), "the output does not match the broadcast shape");
    // SAFETY: the lengths match the axes.
    unsafe { spread(isa, function, then, axes, (a.as_ptr(), b.as_ptr(), output.as_mut_ptr()), threads) }
}

/// Computes `a = then(function(a, b))`, where `b` broadcasts to the shape of `a`.
///
/// # Panics
/// As [`binary`].
pub fn binary_in_place(
    isa: Isa,
    function: Binary,
    (a, a_shape): (&mut [f32], &[usize]),
    (b, b_shape): (&[f32], &[usize]),
    then: Option<Unary>,
    threads: &dyn Parallel,
) {
    let axes = Axes::broadcast(a_shape, b_shape);
    assert!(a.len() == volume(a_shape) && b.len() == volume(b_shape), "an operand does not match its shape");
    assert_eq!(a.len(), axes.volume(), "the first operand does not have the broadcast shape");
    let a = a.as_mut_ptr();
    // SAFETY: the lengths match the axes, and each element of `a` is read only just before it is written.
    unsafe { spread(isa, function, then, axes, (a, b.as_ptr(), a), threads) }
}

/// Dense rows of the output. Along a row, an operand is dense or one repeated value.
#[derive(Clone, Copy)]
struct Block {
    operands: [*const f32; 2],
    row_strides: [usize; 2],
    repeats: [bool; 2],
    output: *mut f32,
    rows: usize,
    columns: usize,
}

unsafe fn spread(
    isa: Isa,
    function: Binary,
    then: Option<Unary>,
    mut axes: Axes,
    arrays: (*const f32, *const f32, *mut f32),
    threads: &dyn Parallel,
) {
    if axes.volume() == 0 {
        return;
    }
    let (inner, middle, arrays) = (axes.take(0), axes.take(0), Shared::new(arrays));
    let (columns, rows) = (inner.size.min(BLOCK), (BLOCK / inner.size).clamp(1, middle.size));
    let (across, down) = (inner.size.div_ceil(BLOCK), middle.size.div_ceil(rows));
    let work = rows * columns * then.map_or(ELEMENT_WORK, super::unary::work);
    for_ranges(threads, axes.volume() * down * across, work, &|blocks, _| {
        let (a, b, output) = arrays.get();
        for index in blocks {
            let (outer, row, column) =
                (index / across / down, index / across % down * rows, index % across * BLOCK);
            let offsets = axes.offsets(outer);
            let at = |side: usize| offsets[side] + row * middle.strides[side] + column * inner.strides[side];
            // SAFETY: the block lies in all three arrays, and no other block has its part of the output.
            unsafe {
                let block = Block {
                    operands: [a.add(at(0)), b.add(at(1))],
                    row_strides: middle.strides,
                    repeats: inner.strides.map(|stride| stride == 0),
                    output: output.add((outer * middle.size + row) * inner.size + column),
                    rows: rows.min(middle.size - row),
                    columns: columns.min(inner.size - column),
                };
                dispatch!(isa, V => choose::<V>(function, &block));
                if let Some(then) = then {
                    super::unary::apply(then, isa, block.output, block.rows, block.columns, block.columns);
                }
            }
        }
    });
}

#[inline(always)]
unsafe fn choose<V: Vector>(function: Binary, block: &Block) {
    macro_rules! each {
        ($a:ident, $b:ident => $y:expr) => {
            // SAFETY: the caller vouches for the block.
            outline!(V, unsafe {
                combine(
                    *block,
                    #[inline(always)]
                    |$a: V, $b: V| $y,
                )
            })
        };
    }
    match function {
        Binary::Add => each!(a, b => a + b),
        Binary::Sub => each!(a, b => a - b),
        Binary::Mul => each!(a, b => a * b),
        Binary::Div => each!(a, b => a / b),
        Binary::Min => each!(a, b => a.minimum(b)),
        Binary::Max => each!(a, b => a.maximum(b)),
        Binary::Prelu => each!(a, b => a.if_less(V::zero(), a * b, a)),
    }
}

#[inline(always)]
unsafe fn combine<V: Vector>(block: Block, function: impl Fn(V, V) -> V) {
    let (whole, rest) = (block.columns / V::LANES, block.columns % V::LANES);
    // A repeated value is read again and again from the stack, so that one loop serves every case.
    let steps = block.repeats.map(|repeats| if repeats { 0 } else { V::LANES });
    for row in 0..block.rows {
        // SAFETY: every access lies in the row or in `repeated`.
        unsafe {
            let mut a = block.operands[0].add(row * block.row_strides[0]);
            let mut b = block.operands[1].add(row * block.row_strides[1]);
            let mut output = block.output.add(row * block.columns);
            let repeated = [V::splat(*a), V::splat(*b)];
            a = if block.repeats[0] { (&raw const repeated[0]).cast() } else { a };
            b = if block.repeats[1] { (&raw const repeated[1]).cast() } else { b };
            for _ in 0..whole {
                function(V::load(a), V::load(b)).store(output);
                (a, b, output) = (a.add(steps[0]), b.add(steps[1]), output.add(V::LANES));
            }
            if rest > 0 {
                function(V::load_first(a, rest), V::load_first(b, rest)).store_first(output, rest);
            }
        }
    }
}
