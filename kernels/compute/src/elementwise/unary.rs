//! Functions of one float.
#![allow(unsafe_code)]

use pteron_parallel::Parallel;

use crate::simd::{MAX_LANES, Pair, Vector, dispatch, math, outline};
use crate::tasks::{ELEMENT_WORK, Shared, for_ranges};
use crate::{Isa, Unary};

/// The cost of an element, in multiply-adds.
pub(crate) fn work(function: Unary) -> usize {
    use Unary::*;
    match function {
        Exp | Log | Sigmoid | Tanh | Erf | Gelu | GeluTanh | Silu | Swish { .. } | Elu { .. } | Sin | Cos => {
            3 * ELEMENT_WORK
        }
        _ => ELEMENT_WORK,
    }
}

/// Applies a function in place to `rows` runs of `columns` floats, `stride` apart.
///
/// # Safety
/// The runs must be readable and writable.
pub(crate) unsafe fn apply(
    function: Unary,
    isa: Isa,
    data: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
) {
    let (rows, columns) = if columns == stride { (1, rows * columns) } else { (rows, columns) };
    // SAFETY: the caller's contract.
    unsafe { map(isa, function, &Block { from: data, to: data, rows, columns, stride }) }
}

/// Computes `output[i] = function(input[i])`.
///
/// # Panics
/// If the lengths differ.
pub fn unary(isa: Isa, function: Unary, input: &[f32], output: &mut [f32], threads: &dyn Parallel) {
    assert_eq!(input.len(), output.len(), "input and output differ in length");
    // SAFETY: both hold that many floats.
    unsafe { spread(isa, function, input.as_ptr(), output.as_mut_ptr(), input.len(), threads) }
}

/// Computes `data[i] = function(data[i])`.
pub fn unary_in_place(isa: Isa, function: Unary, data: &mut [f32], threads: &dyn Parallel) {
    let start = data.as_mut_ptr();
    // SAFETY: it holds that many floats, and each is read before it is written.
    unsafe { spread(isa, function, start, start, data.len(), threads) }
}

/// The same as [`unary`], with nothing spent on threads.
pub(super) fn dense(isa: Isa, function: Unary, input: &[f32], output: &mut [f32]) {
    let (from, to, columns) = (input[..output.len()].as_ptr(), output.as_mut_ptr(), output.len());
    // SAFETY: both hold that many floats.
    unsafe { map(isa, function, &Block { from, to, rows: 1, columns, stride: 0 }) }
}

unsafe fn spread(
    isa: Isa,
    function: Unary,
    from: *const f32,
    to: *mut f32,
    len: usize,
    threads: &dyn Parallel,
) {
    let ends = Shared::new((from, to));
    for_ranges(threads, len.div_ceil(MAX_LANES), MAX_LANES * work(function), &|lines, _| {
        let ((from, to), start) = (ends.get(), lines.start * MAX_LANES);
        let columns = len.min(lines.end * MAX_LANES) - start;
        // SAFETY: the ranges are disjoint and lie in both arrays.
        unsafe {
            map(
                isa,
                function,
                &Block { from: from.add(start), to: to.add(start), rows: 1, columns, stride: 0 },
            )
        }
    });
}

#[derive(Clone, Copy)]
struct Block {
    from: *const f32,
    to: *mut f32,
    rows: usize,
    columns: usize,
    stride: usize,
}

unsafe fn map(isa: Isa, function: Unary, block: &Block) {
    // SAFETY: the caller vouches for the block.
    dispatch!(isa, V => unsafe { choose::<V>(function, block) })
}

#[inline(always)]
unsafe fn choose<V: Vector>(function: Unary, block: &Block) {
    macro_rules! each {
        ($x:ident => $y:expr) => {
            each!(V, false, $x => $y)
        };
        ($vector:ty, $x:ident => $y:expr) => {
            each!($vector, true, $x => $y)
        };
        ($vector:ty, $is_long:literal, $x:ident => $y:expr) => {
            // SAFETY: the caller vouches for the block.
            outline!(V, unsafe {
                map_with::<_, $is_long>(
                    *block,
                    #[inline(always)]
                    move |$x: $vector| $y,
                )
            })
        };
    }
    match function {
        Unary::Clamp { min, max } => each!(x => x.at_least(V::splat(min)).at_most(V::splat(max))),
        Unary::Abs => each!(x => x.abs()),
        Unary::Neg => each!(x => x.negate()),
        Unary::Square => each!(x => x * x),
        Unary::Sqrt => each!(x => x.sqrt()),
        Unary::Rsqrt => each!(x => V::splat(1.0) / x.sqrt()),
        Unary::Reciprocal => each!(x => V::splat(1.0) / x),
        Unary::Floor => each!(x => x.floor()),
        Unary::Ceil => each!(x => x.negate().floor().negate()),
        Unary::Exp => each!(Pair<V>, x => math::exp(x)),
        Unary::Log => each!(Pair<V>, x => math::log(x)),
        Unary::Sigmoid => each!(Pair<V>, x => math::sigmoid(x)),
        Unary::Tanh => each!(Pair<V>, x => math::tanh(x)),
        Unary::Erf => each!(Pair<V>, x => math::erf(x)),
        Unary::Gelu => each!(Pair<V>, x => math::gelu(x)),
        Unary::GeluTanh => each!(Pair<V>, x => math::gelu_tanh(x)),
        Unary::Silu => each!(Pair<V>, x => x / math::logistic_divisor(x)),
        Unary::Swish { slope } => each!(Pair<V>, x => x / math::logistic_divisor(x * Pair::splat(slope))),
        Unary::HardSwish => each!(x => x * math::hard_sigmoid(x)),
        Unary::HardSigmoid => each!(x => math::hard_sigmoid(x)),
        Unary::LeakyRelu { slope } => each!(x => x.if_less(V::zero(), x * V::splat(slope), x)),
        Unary::Elu { alpha } => each!(V, x => math::elu(x, V::splat(alpha))),
        Unary::Sin => each!(V, x => math::sine::<V, false>(x)),
        Unary::Cos => each!(V, x => math::sine::<V, true>(x)),
    }
}

/// A `LONG` function is compiled once, for whole vectors and for the rest of a row alike.
#[inline(always)]
unsafe fn map_with<V: Vector, const LONG: bool>(block: Block, function: impl Fn(V) -> V) {
    let whole = if LONG { 0 } else { block.columns / V::LANES };
    for row in 0..block.rows {
        // SAFETY: every access lies in the row.
        unsafe {
            let (mut from, mut to) = (block.from.add(row * block.stride), block.to.add(row * block.stride));
            for _ in 0..whole {
                function(V::load(from)).store(to);
                (from, to) = (from.add(V::LANES), to.add(V::LANES));
            }
            let mut rest = block.columns - whole * V::LANES;
            while rest > 0 {
                let is_whole = LONG && rest >= V::LANES;
                let y = function(if is_whole { V::load(from) } else { V::load_first(from, rest) });
                if !is_whole {
                    y.store_first(to, rest);
                    break;
                }
                y.store(to);
                (from, to, rest) = (from.add(V::LANES), to.add(V::LANES), rest - V::LANES);
            }
        }
    }
}
