//! Four lanes with WebAssembly's simd128, which has no fused multiply-add.
#![allow(unused_unsafe, reason = "the shared macros expect unsafe intrinsics, and these are safe")]

use core::arch::wasm32::*;
use core::ops::Add;

use super::{Steps, Tuning, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Simd128(v128);

operators!(Simd128: Add add f32x4_add, Sub sub f32x4_sub, Mul mul f32x4_mul, Div div f32x4_div);
operators!(Simd128: BitAnd bitand v128_and, BitOr bitor v128_or, BitXor bitxor v128_xor);

impl Simd128 {
    /// Combines all four lanes.
    #[inline(always)]
    fn fold(self, combine: impl Fn(Self, Self) -> Self) -> f32 {
        let two = combine(self, Self(i32x4_shuffle::<2, 3, 2, 3>(self.0, self.0)));
        f32x4_extract_lane::<0>(combine(two, Self(i32x4_shuffle::<1, 1, 1, 1>(two.0, two.0))).0)
    }
}

impl Vector for Simd128 {
    const LANES: usize = 4;
    const MANY_REGISTERS: bool = false;
    /// On x86, V8 has 15 registers, needs one for each product, and may load all operands of a loop's body
    /// before it uses any. So tiles are small, and their loops are not unrolled.
    const TUNING: Tuning = Tuning { tile_rows: [6, 4, 2, 0], steps: Steps::Single, ..Tuning::NARROW };
    const SQUARE: usize = 4;

    methods! {
        fn splat(value: f32) -> Self = Self(f32x4_splat(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self = self * factor + addend;
        // With a NaN these return their first operand. `f32x4.max` would take x86 eight instructions.
        fn at_least(self, bound: Self) -> Self = Self(f32x4_pmax(self.0, bound.0));
        fn at_most(self, bound: Self) -> Self = Self(f32x4_pmin(self.0, bound.0));
        fn sqrt(self) -> Self = Self(f32x4_sqrt(self.0));
        fn floor(self) -> Self = Self(f32x4_floor(self.0));
        fn shift_left(self, count: u32) -> Self = Self(u32x4_shl(self.0, count));
        fn shift_right(self, count: u32) -> Self = Self(u32x4_shr(self.0, count));
        fn top_bits(self, count: u32) -> Self = Self(f32x4_convert_i32x4(i32x4_shr(self.0, 32 - count)));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(v128_bitselect(yes.0, no.0, f32x4_lt(self.0, other.0)));
        fn if_equal(self, other: Self, yes: Self, no: Self) -> Self =
            Self(v128_bitselect(yes.0, no.0, f32x4_eq(self.0, other.0)));
        fn sum(self) -> f32 = self.fold(Self::add);
        fn largest(self) -> f32 = self.fold(Self::at_least);
    }

    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    // These two make no call, across which an engine keeps no vector in a register.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: only `count` floats are read.
        unsafe {
            if count == 4 {
                return Self::load(from);
            }
            let odd =
                if count % 2 == 1 { v128_load32_zero(from.add(count - 1).cast()) } else { u32x4_splat(0) };
            Self(if count < 2 { odd } else { i64x2_shuffle::<0, 2>(v128_load64_zero(from.cast()), odd) })
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: only `count` floats are written.
        unsafe {
            if count == 4 {
                return self.store(to);
            }
            let mut rest = self.0;
            if count >= 2 {
                to.cast::<u64>().write_unaligned(u64x2_extract_lane::<0>(rest));
                rest = i64x2_shuffle::<1, 1>(rest, rest);
            }
            if count % 2 == 1 {
                to.add(count - 1).write_unaligned(f32x4_extract_lane::<0>(rest));
            }
        }
    }

    #[inline(always)]
    unsafe fn transpose(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        let zip = |a, b| [i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b)];
        // SAFETY: every access lies in the squares.
        unsafe {
            let row = |r: usize| Self::load(from.add(r * from_stride)).0;
            let (even, odd) = (zip(row(0), row(2)), zip(row(1), row(3)));
            let (low, high) = (zip(even[0], odd[0]), zip(even[1], odd[1]));
            for (r, row) in [low[0], low[1], high[0], high[1]].into_iter().enumerate() {
                Self(row).store(to.add(r * to_stride));
            }
        }
    }
}
