//! Arithmetic on two quantised operands.

use pteron_compute::Isa;
use pteron_compute::tasks::{ELEMENT_WORK, for_rows};
use pteron_parallel::Parallel;

use crate::convert::each_run;
use crate::simd::{Register, dispatch, unroll};
use crate::{Affine, Clamped};

/// A function of two real numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `a + b`.
    Add,
    /// `a - b`.
    Sub,
    /// `a b`.
    Mul,
}

/// Applies `function` to each pair of elements. An operand that is shorter than the output repeats.
///
/// # Panics
/// Unless one operand is as long as the output, and the other's length divides that.
pub fn binary(
    isa: Isa,
    function: Arithmetic,
    (a, a_affine): (&[u8], Affine),
    (b, b_affine): (&[u8], Affine),
    to: Clamped,
    output: &mut [u8],
    threads: &dyn Parallel,
) {
    if output.is_empty() {
        return;
    }
    let period = a.len().min(b.len());
    assert!(
        a.len().max(b.len()) == output.len() && output.len().is_multiple_of(period),
        "the lengths do not match"
    );
    let (a_zero, b_zero, zero) =
        (f32::from(a_affine.zero), f32::from(b_affine.zero), f32::from(to.affine.zero));
    let a_factor = a_affine.scale / to.affine.scale;
    let b_factor =
        if function == Arithmetic::Sub { -b_affine.scale } else { b_affine.scale } / to.affine.scale;
    // Decoding both operands and encoding the result fold into these, so that a sum is two multiply-adds.
    let terms = match function {
        Arithmetic::Mul => [a_factor * b_affine.scale, -a_zero * a_factor * b_affine.scale, -b_zero, zero],
        _ => [a_factor, b_factor, zero - a_zero * a_factor - b_zero * b_factor, 0.0],
    };
    let unit = if period == 1 || period == output.len() { 1 } else { period };
    for_rows(threads, output, unit, ELEMENT_WORK, &|first, output| {
        let step = if unit == 1 { output.len() } else { unit };
        for (index, output) in output.chunks_exact_mut(step).enumerate() {
            let start = first * unit + index * step;
            let [a, b] =
                [a, b].map(|all| if all.len() == 1 { all } else { &all[start % all.len()..][..step] });
            dispatch!(no_products isa, V => apply::<V>(function == Arithmetic::Mul, terms, [a, b], to, output));
        }
    });
}

#[inline(always)]
fn apply<V: Register>(multiply: bool, terms: [f32; 4], [a, b]: [&[u8]; 2], to: Clamped, output: &mut [u8]) {
    let [p, q, r, s] = [V::float(terms[0]), V::float(terms[1]), V::float(terms[2]), V::float(terms[3])];
    each_run!(V, output.len(), run => {
        let a = if let [only] = a { V::bytes(*only) } else { V::read(&a[run()]) }.floats();
        let mut b = if let [only] = b { V::bytes(*only) } else { V::read(&b[run()]) }.floats();
        if multiply {
            unroll!(part < 4 => { b[part] = a[part].mul_add(p, q).mul_add(b[part].mul_add(V::float(1.0), r), s) });
        } else {
            unroll!(part < 4 => { b[part] = a[part].mul_add(p, b[part].mul_add(q, r)) });
        }
        unroll!(part < 4 => { b[part] = b[part].at_most(V::float(to.max.into())).round() });
        V::narrow(b).max_bytes(V::bytes(to.min)).write(&mut output[run()]);
    });
}
