//! Arithmetic on dense runs of `i64`, as PyTorch does it: it wraps, and a shift by too much leaves no bit.

use super::functions::ROUNDER;
use crate::simd::dispatch;
use crate::{Binary, Compare, Isa, Math, Unary};

#[inline(always)]
fn each(a: &[i64], b: &[i64], y: &mut [i64], function: impl Fn(i64, i64) -> i64) {
    y.iter_mut().zip(a.iter().zip(b)).for_each(|(y, (&a, &b))| *y = function(a, b));
}

pub(super) fn unary(function: Unary, x: &[i64], y: &mut [i64]) {
    match function {
        Unary::Neg => each(x, x, y, |x, _| x.wrapping_neg()),
        Unary::Abs => each(x, x, y, |x, _| x.wrapping_abs()),
        Unary::Square => each(x, x, y, i64::wrapping_mul),
        Unary::Clamp { min, max } => each(x, x, y, |x, _| x.max(min as i64).min(max as i64)),
        _ => unreachable!("it is no function of integers"),
    }
}

pub(super) fn binary(function: Binary, a: &[i64], b: &[i64], y: &mut [i64]) {
    match function {
        Binary::Add => each(a, b, y, i64::wrapping_add),
        Binary::Sub => each(a, b, y, i64::wrapping_sub),
        Binary::Mul => each(a, b, y, i64::wrapping_mul),
        Binary::Min => each(a, b, y, i64::min),
        Binary::Max => each(a, b, y, i64::max),
        Binary::Div | Binary::Prelu => unreachable!("it is no function of integers"),
    }
}

/// A divisor of zero gives zero: the caller must rule it out.
pub(super) fn math(isa: Isa, function: Math, a: &[i64], b: &[i64], y: &mut [i64]) {
    match function {
        Math::Not => each(a, a, y, |a, _| !a),
        Math::And => each(a, b, y, |a, b| a & b),
        Math::Or => each(a, b, y, |a, b| a | b),
        Math::Xor => each(a, b, y, |a, b| a ^ b),
        Math::ShiftLeft => each(a, b, y, |a, b| if (0..64).contains(&b) { a << b } else { 0 }),
        Math::ShiftRight => each(a, b, y, |a, b| a >> (b as u64).min(63)),
        Math::FloorDiv | Math::TruncDiv | Math::Remainder | Math::Fmod => divide(isa, function, a, b, y),
        _ => unreachable!("it is no function of integers"),
    }
}

/// No processor divides vectors of integers, but small ones are exact as f64.
fn divide(isa: Isa, function: Math, a: &[i64], b: &[i64], y: &mut [i64]) {
    const SMALL: i64 = 1 << 40;
    let floors = matches!(function, Math::FloorDiv | Math::Remainder);
    let gives_rest = matches!(function, Math::Remainder | Math::Fmod);
    let beyond = dispatch!(isa, V => a.iter().zip(b).fold(0, |all, (a, b)| all | a.wrapping_add(SMALL) | b.wrapping_add(SMALL)));
    dispatch!(isa, V => {
        // Copies, which the stores cannot change.
        let (floors, gives_rest) = (floors, gives_rest);
        for (y, (&a, &b)) in y.iter_mut().zip(a.iter().zip(b)) {
            let a = f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(a)) - ROUNDER;
            let b = f64::from_bits(ROUNDER.to_bits().wrapping_add_signed(b)) - ROUNDER;
            let nearest = a / b + ROUNDER - ROUNDER;
            let rest = a - nearest * b;
            // The remainder has the sign of the divisor or of the dividend.
            let is_over = rest * (if floors { b } else { a }) < 0.0;
            let quotient = if is_over { nearest + 1f64.copysign(rest * b) } else { nearest };
            let result = if gives_rest { a - quotient * b } else { quotient };
            *y = if b == 0.0 { 0 } else { (result + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()) as i64 };
        }
    });
    if !(0..2 * SMALL).contains(&beyond) {
        each(a, b, y, |a, b| {
            let (quotient, rest) = if b == 0 { (0, 0) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
            let is_behind = i64::from(floors && rest != 0 && (rest < 0) != (b < 0));
            if gives_rest { rest + is_behind * b } else { quotient - is_behind }
        });
    }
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
