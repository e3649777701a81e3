//! Conversions between f32 and the 16-bit floats. Narrowing rounds to nearest, ties to even.

use half::{bf16, f16};
use pteron_parallel::Parallel;

use crate::Isa;
use crate::simd::dispatch;
use crate::tasks::{ELEMENT_WORK, for_rows};

/// Maps a slice with a branch-free function, which the compiler vectorises for each instruction set.
macro_rules! conversion {
    ($(#[$doc:meta])* $name:ident: $from:ty => $to:ty, $function:expr) => {
        $(#[$doc])*
        ///
        /// # Panics
        /// If the lengths differ.
        pub fn $name(isa: Isa, input: &[$from], output: &mut [$to], threads: &dyn Parallel) {
            assert_eq!(input.len(), output.len(), "input and output differ in length");
            for_rows(threads, output, 1, ELEMENT_WORK, &|first, output| {
                dispatch!(isa, V => for (to, from) in output.iter_mut().zip(&input[first..]) {
                    *to = <$to>::from_bits($function(from.to_bits()));
                })
            });
        }
    };
}

conversion! {
    /// Widens IEEE half precision.
    f16_to_f32: f16 => f32, widen_f16
}
conversion! {
    /// Narrows to IEEE half precision.
    f32_to_f16: f32 => f16, narrow_f16
}
conversion! {
    /// Widens bfloat16.
    bf16_to_f32: bf16 => f32, |bits| u32::from(bits) << 16
}
conversion! {
    /// Narrows to bfloat16.
    f32_to_bf16: f32 => bf16, narrow_bf16
}

/// The difference of the two exponent biases, in f32's exponent field.
const REBIAS: u32 = (127 - 15) << 23;
/// In a float near one half, the last bit is worth as much as in a denormal f16.
const HALF: f32 = 0.5;

#[inline(always)]
pub(crate) fn widen_f16(bits: u16) -> u32 {
    let (sign, magnitude) = (u32::from(bits & 0x8000) << 16, u32::from(bits & 0x7fff));
    let denormal = (f32::from_bits(HALF.to_bits() | magnitude) - HALF).to_bits();
    let normal = (magnitude << 13) + if magnitude >= 0x7c00 { 2 * REBIAS } else { REBIAS };
    sign | if magnitude < 0x400 { denormal } else { normal }
}

#[inline(always)]
fn narrow_f16(bits: u32) -> u16 {
    let (sign, magnitude) = (bits >> 16 & 0x8000, bits & 0x7fff_ffff);
    let denormal = (f32::from_bits(magnitude) + HALF).to_bits().wrapping_sub(HALF.to_bits());
    let normal = ((magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(REBIAS) >> 13).min(0x7c00);
    let number = if magnitude < REBIAS + (1 << 23) { denormal } else { normal };
    (sign | if magnitude > 0x7f80_0000 { 0x7e00 } else { number }) as u16
}

#[inline(always)]
fn narrow_bf16(bits: u32) -> u16 {
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    (if bits & 0x7fff_ffff > 0x7f80_0000 { bits | 0x40_0000 } else { rounded } >> 16) as u16
}
