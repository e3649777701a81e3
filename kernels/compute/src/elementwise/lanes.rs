//! The three types that chains compute in, and how elements get into and out of them.

use bytemuck::{cast_slice, cast_slice_mut};
use pteron_parallel::Serial;

use super::convert::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use super::functions::trunc;
use crate::Isa;
use crate::simd::dispatch;

/// The type of an element in memory. All but the last two are computed as f32, which holds them exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F16,
    BF16,
    Bool,
    U8,
    I8,
    I16,
    I32,
    I64,
}

impl Element {
    /// Its bytes in memory.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::F16 | Self::BF16 | Self::I16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// The type that it is computed in.
    pub fn lane(self) -> Self {
        if matches!(self, Self::I32 | Self::I64) { self } else { Self::F32 }
    }

    pub(super) fn is_short_integer(self) -> bool {
        matches!(self, Self::Bool | Self::U8 | Self::I8 | Self::I16)
    }

    /// The bits of an `i64` that an integer of this type lacks, and whether it has a sign.
    fn spare_bits(self) -> (u32, bool) {
        (64 - 8 * self.size() as u32, self != Self::U8)
    }
}

/// Adding 1.5 × 2²³ to a small integer leaves its two's complement in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;

#[inline(always)]
fn each<X: bytemuck::Pod, Y: bytemuck::Pod>(x: &[u8], y: &mut [u8], convert: impl Fn(X) -> Y) {
    cast_slice_mut(y).iter_mut().zip(cast_slice(x)).for_each(|(y, &x)| *y = convert(x));
}

/// Brings elements into their lane.
pub(super) fn widen(isa: Isa, element: Element, x: &[u8], y: &mut [u8]) {
    match element {
        Element::F32 | Element::I32 | Element::I64 => y.copy_from_slice(x),
        Element::F16 => f16_to_f32(isa, cast_slice(x), cast_slice_mut(y), &Serial),
        Element::BF16 => bf16_to_f32(isa, cast_slice(x), cast_slice_mut(y), &Serial),
        Element::Bool | Element::U8 => {
            let most = if element == Element::Bool { 1 } else { u8::MAX };
            dispatch!(isa, V => each(x, y, #[inline(always)] |x: u8| f32::from(x.min(most))))
        }
        Element::I8 => each(x, y, |x: i8| f32::from(x)),
        Element::I16 => each(x, y, |x: i16| f32::from(x)),
    }
}

/// Stores elements from their lane, in which they already are numbers of their type.
pub(super) fn narrow(isa: Isa, element: Element, x: &[u8], y: &mut [u8]) {
    match element {
        Element::F32 | Element::I32 | Element::I64 => y.copy_from_slice(x),
        Element::F16 => f32_to_f16(isa, cast_slice(x), cast_slice_mut(y), &Serial),
        Element::BF16 => f32_to_bf16(isa, cast_slice(x), cast_slice_mut(y), &Serial),
        Element::Bool | Element::U8 | Element::I8 => {
            dispatch!(isa, V => each(x, y, #[inline(always)] |x: f32| (x + ROUNDER).to_bits() as u8))
        }
        Element::I16 => each(x, y, |x: f32| (x + ROUNDER).to_bits() as u16),
    }
}

fn wrap(x: i64, to: Element) -> i64 {
    let (spare, is_signed) = to.spare_bits();
    if is_signed { x << spare >> spare } else { ((x as u64) << spare >> spare) as i64 }
}

/// Casts from a lane to an element, in that one's lane, where no [instruction](super::codes) does. Like PyTorch, it
/// truncates and then wraps. `spare` has four bytes for each element.
pub(super) fn cast(isa: Isa, [from, to]: [Element; 2], x: &[u8], y: &mut [u8], spare: &mut [u8]) {
    match (from, to) {
        (_, Element::F16 | Element::BF16) => {
            match from {
                Element::I32 => each(x, y, |x: i32| x as f32),
                Element::I64 => cast(isa, [from, Element::F32], x, y, spare),
                _ => {}
            }
            let halves = &mut spare[..y.len() / 2];
            narrow(isa, to, if from == Element::F32 { x } else { y }, halves);
            widen(isa, to, halves, y);
        }
        (Element::F32, Element::I32) => {
            if !truncate(isa, x, y) {
                each(x, y, |x: f32| x as i64 as i32);
            }
        }
        (Element::F32, Element::I64) if truncate(isa, x, spare) => {
            cast(isa, [Element::I32, to], spare, y, &mut [])
        }
        (Element::F32, Element::I64) => {
            each(x, y, |x: f32| if x.abs() < 9e18 { x as i64 } else { x as i128 as i64 })
        }
        (Element::F32, _) => {
            let (spare, is_signed) = to.spare_bits();
            let (spare, mask) = (spare - 32, if is_signed { -1 } else { 255 });
            let is_small = dispatch!(isa, V => {
                let mut is_small = 1;
                for (y, &x) in cast_slice_mut::<_, f32>(y).iter_mut().zip(cast_slice::<_, f32>(x)) {
                    is_small &= u32::from(x.abs() < 4e6);
                    *y = (((trunc(x) + ROUNDER).to_bits() as i32) << spare >> spare & mask) as f32;
                }
                is_small != 0
            });
            if !is_small {
                each(x, y, |x: f32| wrap(x as i64, to) as f32);
            }
        }
        (Element::I32, _) => dispatch!(isa, V => each(x, y, #[inline(always)] |x: i32| i64::from(x))),
        (_, Element::Bool) => each(x, y, |x: i64| f32::from(x != 0)),
        (_, Element::F32) => each(x, y, |x: i64| x as f32),
        (_, Element::I32) => each(x, y, |x: i64| x as i32),
        (_, Element::I64) => y.copy_from_slice(x),
        _ => each(x, y, |x: i64| wrap(x, to) as f32),
    }
}

/// Turns floats into i32, and says whether all fit. A conversion that saturates is not vectorised.
fn truncate(isa: Isa, x: &[u8], y: &mut [u8]) -> bool {
    dispatch!(isa, V => {
        let mut is_small = 1;
        for (y, &x) in cast_slice_mut::<_, i32>(y).iter_mut().zip(cast_slice::<_, f32>(x)) {
            let fits = x.abs() < 2e9;
            #[allow(unsafe_code)]
            // SAFETY: an i32 holds it.
            let whole = unsafe { if fits { x } else { 0.0 }.to_int_unchecked() };
            (*y, is_small) = (whole, is_small & u32::from(fits));
        }
        is_small != 0
    })
}
