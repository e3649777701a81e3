//! SSE2, which every x86-64 CPU has. The compiler does not find its 16-bit dot product in plain Rust.

use core::arch::x86_64::*;

use super::Register;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Sse2(__m128i);

impl Sse2 {
    methods! {
        fn ps(self) -> __m128 = _mm_castsi128_ps(self.0);
        fn of(floats: __m128) -> Self = Self(_mm_castps_si128(floats));
    }
}

impl Register for Sse2 {
    const LANES: usize = 4;
    const ROWS: usize = 4;
    const WIDTH: usize = 2;
    const NIBBLE_ROWS: usize = 4;
    // Too few processors lack AVX2 to pay for the code of these. The tests run it for the other registers of four lanes.
    const HAS_SHORT_TILE: bool = cfg!(test);
    const WIDENS: bool = cfg!(test);

    #[inline(never)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    methods! {
        fn splat(value: i32) -> Self = Self(_mm_set1_epi32(value));
        fn add(self, other: Self) -> Self = Self(_mm_add_epi32(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm_sub_epi32(self.0, other.0));
        fn times(self, factor: i32) -> Self = {
            let even = _mm_mul_epu32(self.0, Self::splat(factor).0);
            let odd = _mm_mul_epu32(_mm_srli_epi64::<32>(self.0), Self::splat(factor).0);
            Self(_mm_unpacklo_epi32(_mm_shuffle_epi32::<8>(even), _mm_shuffle_epi32::<8>(odd)))
        };
        fn and(self, other: Self) -> Self = Self(_mm_and_si128(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm_xor_si128(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(_mm_sll_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn max_bytes(self, other: Self) -> Self = Self(_mm_max_epu8(self.0, other.0));
        fn to_float(self) -> Self = Self::of(_mm_cvtepi32_ps(self.0));
        fn round(self) -> Self = Self(_mm_cvtps_epi32(self.ps()));
        fn mul(self, other: Self) -> Self = Self::of(_mm_mul_ps(self.ps(), other.ps()));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self::of(_mm_add_ps(self.mul(factor).ps(), addend.ps()));
        fn at_most(self, bound: Self) -> Self = Self::of(_mm_min_ps(self.ps(), bound.ps()));
        fn at_least(self, bound: Self) -> Self = Self::of(_mm_max_ps(self.ps(), bound.ps()));
        fn narrow(parts: [Self; 4]) -> Self = {
            let [a, b, c, d] = parts;
            Self(_mm_packus_epi16(_mm_packs_epi32(a.0, b.0), _mm_packs_epi32(c.0, d.0)))
        };

        fn add_pairs(self, other: Self) -> Self = Self(_mm_add_epi16(self.0, other.0));
        fn sub_pairs(self, other: Self) -> Self = Self(_mm_sub_epi16(self.0, other.0));
        fn pair_dot(self, other: Self) -> Self = Self(_mm_madd_epi16(self.0, other.0));
        fn unsigned_pairs(self) -> [Self; 2] = [self.and(Self::splat(0x00ff_00ff)), Self(_mm_srli_epi16::<8>(self.0))];
        fn signed_pairs(self) -> [Self; 2] =
            [Self(_mm_srai_epi16::<8>(_mm_slli_epi16::<8>(self.0))), Self(_mm_srai_epi16::<8>(self.0))];
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            let zero = _mm_setzero_si128();
            Self(_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_loadu_si32(from), zero), zero))
        }
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller vouches for eight bytes of each row.
        unsafe {
            let row = |index: usize| _mm_loadu_si64(rows[index]);
            let (upper, lower) = (_mm_unpacklo_epi8(row(0), row(1)), _mm_unpacklo_epi8(row(2), row(3)));
            let front = Self(_mm_unpacklo_epi16(upper, lower));
            [front, Self(_mm_unpackhi_epi16(upper, lower)), front, front]
        }
    }
}
