//! WebAssembly's simd128, whose dot product takes pairs of 16-bit numbers.
#![allow(unused_unsafe, reason = "the shared macro expects unsafe intrinsics, and these are safe")]

use core::arch::wasm32::*;

use super::Register;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Simd128(v128);

impl Register for Simd128 {
    const LANES: usize = 4;
    const ROWS: usize = 4;
    const WIDTH: usize = 2;
    const WIDENS: bool = true;
    const NIBBLE_ROWS: usize = 4;

    #[inline(never)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    methods! {
        fn splat(value: i32) -> Self = Self(i32x4_splat(value));
        fn add(self, other: Self) -> Self = Self(i32x4_add(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(i32x4_sub(self.0, other.0));
        fn times(self, factor: i32) -> Self = Self(i32x4_mul(self.0, i32x4_splat(factor)));
        fn and(self, other: Self) -> Self = Self(v128_and(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(v128_xor(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(i32x4_shl(self.0, bits as u32));
        fn shift_right(self, bits: i32) -> Self = Self(i32x4_shr(self.0, bits as u32));
        fn max_bytes(self, other: Self) -> Self = Self(u8x16_max(self.0, other.0));
        fn to_float(self) -> Self = Self(f32x4_convert_i32x4(self.0));
        // Exact within ±2²², and results are narrowed to bytes anyway. A saturating conversion is slow on x86.
        fn round(self) -> Self = {
            let shifter = f32x4_splat(12_582_912.0);
            Self(i32x4_sub(f32x4_add(self.at_least(Self::float(-4e6)).0, shifter), shifter))
        };
        fn mul(self, other: Self) -> Self = Self(f32x4_mul(self.0, other.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(f32x4_add(self.mul(factor).0, addend.0));
        // With a NaN these return their first operand.
        fn at_most(self, bound: Self) -> Self = Self(f32x4_pmin(bound.0, self.0));
        fn at_least(self, bound: Self) -> Self = Self(f32x4_pmax(bound.0, self.0));
        fn narrow(parts: [Self; 4]) -> Self = {
            let [a, b, c, d] = parts;
            Self(u8x16_narrow_i16x8(i16x8_narrow_i32x4(a.0, b.0), i16x8_narrow_i32x4(c.0, d.0)))
        };

        fn add_pairs(self, other: Self) -> Self = Self(i16x8_add(self.0, other.0));
        fn sub_pairs(self, other: Self) -> Self = Self(i16x8_sub(self.0, other.0));
        fn pair_dot(self, other: Self) -> Self = Self(i32x4_dot_i16x8(self.0, other.0));
        fn unsigned_pairs(self) -> [Self; 2] = [self.and(Self::splat(0x00ff_00ff)), Self(u16x8_shr(self.0, 8))];
        fn signed_pairs(self) -> [Self; 2] = [Self(i16x8_shr(i16x8_shl(self.0, 8), 8)), Self(i16x8_shr(self.0, 8))];
    }

    /// A panel is half a register of bytes wide, so that is the usual count.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, count: usize) {
        // SAFETY: only `count` bytes are written.
        unsafe {
            match count {
                8 => to.cast::<u64>().write_unaligned(u64x2_extract_lane::<0>(self.0)),
                16 => self.store(to),
                _ => {
                    let mut rest = self.0;
                    for index in 0..count {
                        to.add(index).write(u8x16_extract_lane::<0>(rest));
                        rest =
                            u8x16_shuffle::<1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 0>(rest, rest);
                    }
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        Self(u32x4_extend_low_u16x8(u16x8_extend_low_u8x16(unsafe { v128_load32_zero(from.cast()) })))
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller vouches for eight bytes of each row.
        let row = |index: usize| unsafe { v128_load64_zero(rows[index].cast()) };
        let zip = u8x16_shuffle::<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>;
        let (upper, lower) = (zip(row(0), row(1)), zip(row(2), row(3)));
        let front = Self(u16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(upper, lower));
        [front, Self(u16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(upper, lower)), front, front]
    }
}
