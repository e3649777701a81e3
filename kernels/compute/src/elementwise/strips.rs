//! Runs a chain's simple links, which take turns on short strips so that reading, computing and writing overlap.
//!
//! Each stores its result. Keeping eight vectors in the registers from link to link is no faster, and takes more code.
#![allow(unsafe_code)]

use super::codes::Code;
use super::lanes::ROUNDER;
use crate::Isa;
use crate::simd::{MAX_LANES, Vector, dispatch};

/// The elements of a strip.
const STRIP: usize = 512;
/// Instructions take up to this many elements at once. A strip's last group overlaps the one before.
pub(super) const GROUP: usize = 4 * MAX_LANES;

/// Copies of one element, which stand for any group.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub(super) struct Copies(pub [u32; GROUP]);

/// Its sources and its target are entries in a table of addresses.
#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub code: Code,
    /// With each, a mask for positions, which is 0 for [`Copies`].
    pub sources: [(usize, usize); 4],
    pub target: usize,
}

/// Computes `len` elements, and at least a [`GROUP`].
///
/// # Safety
/// The table must have each entry, with that many elements to read or write. Two that overlap must start together,
/// and no instruction may write one of its own sources.
pub(super) unsafe fn run(isa: Isa, program: &[Instruction], table: &[*mut u8], len: usize) {
    dispatch!(isa, V => {
        let (program, table, len, mut start) = (program, table, len.max(GROUP), 0);
        while start < len {
            let end = if len - start < STRIP + GROUP { len } else { start + STRIP };
            for instruction in program {
                // SAFETY: the caller's contract.
                unsafe { execute::<V>(instruction, table, start, end) }
            }
            start = end;
        }
    })
}

#[inline(always)]
unsafe fn execute<V: Vector>(instruction: &Instruction, table: &[*mut u8], start: usize, end: usize) {
    // SAFETY: the caller vouches for the entry.
    let address = |entry: usize| unsafe { table.get_unchecked(entry).cast::<f32>() };
    // SSE2 is rare, and takes much code for each vector.
    let is_rare = cfg!(target_arch = "x86_64") && V::LANES == 4;
    let (to, vectors) = (address(instruction.target), if is_rare { 1 } else { 4 });
    let last = end - vectors * V::LANES;
    macro_rules! each {
        (|$($x:ident),+| $y:expr) => {{
            let ([$($x),+, ..], mut at) = (&instruction.sources, start);
            $(let $x = (address($x.0), $x.1);)+
            loop {
                for vector in 0..vectors {
                    // An ordinary load would be merged with a choice, and then wait for the comparison.
                    // SAFETY: the caller vouches for the strip, which is at least a group.
                    $(let $x = unsafe { V::load_early($x.0.add(at & $x.1).add(vector * V::LANES)) };)+
                    let y: V = $y;
                    // SAFETY: likewise.
                    unsafe { y.store(to.add(at).add(vector * V::LANES)) };
                }
                if at == last {
                    break;
                }
                at = last.min(at + vectors * V::LANES);
            }
        }};
    }
    macro_rules! ints {
        (|$($x:ident),+| $y:expr) => {
            each!(|$($x),+| {
                let mut lanes = [0.0; MAX_LANES];
                $(let $x = {
                    $x.write(&mut lanes);
                    lanes
                };)+
                for (lane, y) in lanes[..V::LANES].iter_mut().enumerate() {
                    $(let $x = $x[lane].to_bits() as i32;)+
                    *y = f32::from_bits($y as u32);
                }
                V::read(&lanes)
            })
        };
    }
    let (zero, one) = (V::zero(), V::splat(1.0));
    match instruction.code {
        Code::Add => each!(|a, b| a + b),
        Code::Sub => each!(|a, b| a - b),
        Code::Mul => each!(|a, b| a * b),
        Code::Div => each!(|a, b| a / b),
        Code::Min => each!(|a, b| a.minimum(b)),
        Code::Max => each!(|a, b| a.maximum(b)),
        Code::Prelu => each!(|a, b| a.if_less(zero, a * b, a)),
        Code::Clamp => each!(|a, b, c| a.at_least(b).at_most(c)),
        Code::Sign => each!(|a| a.if_less(zero, one.negate(), zero.if_less(a, one, zero))),
        Code::Floor => each!(|a| a.floor()),
        Code::Trunc => each!(|a| a.abs().floor() | (a & zero.negate())),
        Code::And => each!(|a, b| a & b),
        Code::Or => each!(|a, b| a | b),
        Code::Xor => each!(|a, b| a ^ b),
        Code::IfEqual => each!(|a, b, c, d| c.if_equal(d, a, b)),
        Code::IfLess => each!(|a, b, c, d| c.if_less(d, a, b)),
        Code::IfAtMost => each!(|a, b, c, d| c.if_less(d, a, c.if_equal(d, a, b))),
        Code::IntAdd => ints!(|a, b| a.wrapping_add(b)),
        Code::IntSub => ints!(|a, b| a.wrapping_sub(b)),
        Code::IntMul => ints!(|a, b| a.wrapping_mul(b)),
        Code::IntAbs => ints!(|a| a.wrapping_abs()),
        Code::IntClamp => ints!(|a, b, c| a.max(b).min(c)),
        Code::ShiftLeft => ints!(|a, b| a.unbounded_shl(b as u32)),
        Code::ShiftRight => ints!(|a, b| a >> (b as u32).min(31)),
        Code::IfIntEqual => ints!(|a, b, c, d| if c == d { a } else { b }),
        Code::IfIntLess => ints!(|a, b, c, d| if c < d { a } else { b }),
        Code::ToInt => {
            ints!(|a| (f32::from_bits(a as u32) + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits()))
        }
        Code::ToFloat => ints!(|a, b, c| ((a & b ^ c).wrapping_sub(c) as f32).to_bits()),
    }
}
