//! Comparisons, and choices between two elements, without branches.
#![allow(unsafe_code)]

use crate::simd::{MAX_LANES, Vector, dispatch};
use crate::{Compare, Isa};

/// Takes `yes` where `a` and `b` are so related, and `no` elsewhere. An operand of one element stands for all.
///
/// # Panics
/// If another operand is shorter than `y`.
pub(super) fn choose(isa: Isa, relation: Compare, [a, b, yes, no]: [&[f32]; 4], y: &mut [f32]) {
    let operands = match relation {
        Compare::Gt | Compare::Ge => [b, a, yes, no],
        Compare::Ne => [a, b, no, yes],
        _ => [a, b, yes, no],
    };
    // Where each starts, and a mask for its positions.
    let (mut copies, mut sources) = ([[0.0; MAX_LANES]; 4], [(core::ptr::null(), 0); 4]);
    for ((operand, copies), source) in operands.into_iter().zip(&mut copies).zip(&mut sources) {
        *source = match *operand {
            [only] => {
                copies.fill(only);
                (copies.as_ptr(), 0)
            }
            _ => (operand[..y.len()].as_ptr(), usize::MAX),
        };
    }
    dispatch!(isa, V => {
        let (sources, len, to) = (sources, y.len(), y.as_mut_ptr());
        macro_rules! each {
            ($at:expr, $count:expr, $relation:expr) => {{
                let mut x = [V::zero(); 4];
                for (x, (start, mask)) in x.iter_mut().zip(sources) {
                    // An ordinary load would be merged with the choice, and then wait for the comparison.
                    // SAFETY: an operand has the elements of `y`, or a vector of copies.
                    *x = unsafe {
                        let from = start.add($at & mask);
                        if $count == V::LANES { V::load_early(from) } else { V::load_first(from, $count) }
                    };
                }
                let chosen = match $relation {
                    Compare::Eq | Compare::Ne => x[0].if_equal(x[1], x[2], x[3]),
                    Compare::Lt | Compare::Gt => x[0].if_less(x[1], x[2], x[3]),
                    Compare::Le | Compare::Ge => x[0].if_less(x[1], x[2], x[0].if_equal(x[1], x[2], x[3])),
                };
                // SAFETY: these lanes lie in `y`.
                unsafe { chosen.store_first(to.add($at), $count) }
            }};
        }
        let whole = (0..len / V::LANES).map(|index| index * V::LANES);
        match relation {
            Compare::Eq | Compare::Ne => for at in whole { each!(at, V::LANES, Compare::Eq) },
            Compare::Lt | Compare::Gt => for at in whole { each!(at, V::LANES, Compare::Lt) },
            Compare::Le | Compare::Ge => for at in whole { each!(at, V::LANES, Compare::Le) },
        }
        if len % V::LANES > 0 {
            each!(len - len % V::LANES, len % V::LANES, relation)
        }
    })
}

/// Writes 1 where the relation holds, and 0 elsewhere.
pub(super) fn compare(isa: Isa, relation: Compare, a: &[i64], b: &[i64], y: &mut [f32]) {
    let (a, b) = if matches!(relation, Compare::Gt | Compare::Le) { (b, a) } else { (a, b) };
    const ONE: u32 = 1f32.to_bits();
    let flip = if matches!(relation, Compare::Ne | Compare::Le | Compare::Ge) { ONE } else { 0 };
    dispatch!(isa, V => {
        let (pairs, flip) = (y.iter_mut().zip(a.iter().zip(b)), flip);
        if matches!(relation, Compare::Eq | Compare::Ne) {
            for (y, (a, b)) in pairs {
                *y = f32::from_bits(if a == b { ONE ^ flip } else { flip });
            }
        } else {
            for (y, (a, b)) in pairs {
                *y = f32::from_bits(if a < b { ONE ^ flip } else { flip });
            }
        }
    })
}

/// Takes bits of both sides by a mask, since a branch would be mispredicted.
pub(super) fn select(conditions: &[f32], a: &[i64], b: &[i64], y: &mut [i64]) {
    for ((y, &condition), (&a, &b)) in y.iter_mut().zip(conditions).zip(a.iter().zip(b)) {
        *y = b ^ ((a ^ b) & -i64::from(condition != 0.0));
    }
}
