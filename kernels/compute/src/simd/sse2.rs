//! Four lanes with SSE2, which every x86-64 CPU has. It has no fused multiply-add.

use core::arch::x86_64::*;
use core::ops::Add;

use super::{Steps, Tuning, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Sse2(__m128);

operators!(Sse2: Add add _mm_add_ps, Sub sub _mm_sub_ps, Mul mul _mm_mul_ps, Div div _mm_div_ps);
operators!(Sse2: BitAnd bitand _mm_and_ps, BitOr bitor _mm_or_ps, BitXor bitxor _mm_xor_ps);

impl Sse2 {
    methods! {
        fn select(mask: __m128, yes: Self, no: Self) -> Self = (Self(mask) & yes) | Self(_mm_andnot_ps(mask, no.0));
        // Combines all four lanes.
        fn fold(self, combine: impl Fn(Self, Self) -> Self) -> f32 = {
            let two = combine(self, Self(_mm_movehl_ps(self.0, self.0)));
            _mm_cvtss_f32(combine(two, Self(_mm_shuffle_ps::<1>(two.0, two.0))).0)
        };
    }
}

impl Vector for Sse2 {
    const LANES: usize = 4;
    const MANY_REGISTERS: bool = false;
    const TUNING: Tuning =
        Tuning { tile_rows: [4, 6, 3, 0], steps: Steps::Single, is_brief: true, ..Tuning::NARROW };
    const SQUARE: usize = 4;

    methods! {
        fn splat(value: f32) -> Self = Self(_mm_set1_ps(value));
        // With a NaN, these instructions return their second operand.
        fn at_least(self, bound: Self) -> Self = Self(_mm_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm_min_ps(bound.0, self.0));
        fn sqrt(self) -> Self = Self(_mm_sqrt_ps(self.0));
        // From 2²³ on floats are whole. Under it, truncation goes too high only for negative fractions.
        fn floor(self) -> Self = {
            let truncated = Self(_mm_cvtepi32_ps(_mm_cvttps_epi32(self.0))) | (self & Self::splat(-0.0));
            let floor = self.if_less(truncated, truncated - Self::splat(1.0), truncated);
            self.abs().if_less(Self::splat(8_388_608.0), floor, self)
        };
        fn shift_left(self, count: u32) -> Self =
            Self(_mm_castsi128_ps(_mm_sll_epi32(_mm_castps_si128(self.0), _mm_cvtsi32_si128(count as i32))));
        fn shift_right(self, count: u32) -> Self =
            Self(_mm_castsi128_ps(_mm_srl_epi32(_mm_castps_si128(self.0), _mm_cvtsi32_si128(count as i32))));
        fn top_bits(self, count: u32) -> Self =
            Self(_mm_cvtepi32_ps(_mm_sra_epi32(_mm_castps_si128(self.0), _mm_cvtsi32_si128(32 - count as i32))));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self = Self::select(_mm_cmplt_ps(self.0, other.0), yes, no);
        fn if_equal(self, other: Self, yes: Self, no: Self) -> Self = Self::select(_mm_cmpeq_ps(self.0, other.0), yes, no);
    }

    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self * factor + addend
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        self.fold(Self::add)
    }

    #[inline(always)]
    fn largest(self) -> f32 {
        self.fold(Self::at_least)
    }
}
