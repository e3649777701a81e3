//! AVX-512, with or without VNNI.

use core::arch::x86_64::*;

use super::{Register, Sums, broadcast, unroll};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512<const VNNI: bool>(__m512i);

impl<const VNNI: bool> Avx512<VNNI> {
    methods! {
        fn ps(self) -> __m512 = _mm512_castsi512_ps(self.0);
        fn of(floats: __m512) -> Self = Self(_mm512_castps_si512(floats));
        // Packing and unpacking work within quarters; this transposition of 4 × 4 lanes makes up for it.
        fn across(self) -> Self = {
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            Self(_mm512_permutexvar_epi32(order, self.0))
        };
    }
}

#[inline(always)]
fn first_bytes(count: usize) -> u64 {
    ((1u128 << (count & 127)) - 1) as u64
}

impl<const VNNI: bool> Register for Avx512<VNNI> {
    const LANES: usize = 16;
    const ROWS: usize = if VNNI { 6 } else { 4 };
    const WIDTH: usize = 4;
    const HAS_PAIRS: bool = !VNNI;
    const NIBBLE_ROWS: usize = 6;
    const NIBBLE_FACTOR: f32 = if VNNI { 16.0 } else { 1.0 };
    const NIBBLE_DEPTH: usize = if VNNI { 1 << 15 } else { 32 };
    const HAS_MASKS: bool = true;

    #[inline(always)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")]
        fn with_vnni<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        #[inline(never)]
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn without<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        unsafe { if VNNI { with_vnni(kernel) } else { without(kernel) } }
    }

    methods! {
        fn splat(value: i32) -> Self = Self(_mm512_set1_epi32(value));
        fn add(self, other: Self) -> Self = Self(_mm512_add_epi32(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm512_sub_epi32(self.0, other.0));
        fn times(self, factor: i32) -> Self = Self(_mm512_mullo_epi32(self.0, Self::splat(factor).0));
        fn and(self, other: Self) -> Self = Self(_mm512_and_si512(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm512_xor_si512(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(_mm512_sllv_epi32(self.0, _mm512_set1_epi32(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm512_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn max_bytes(self, other: Self) -> Self = Self(_mm512_max_epu8(self.0, other.0));
        fn to_float(self) -> Self = Self::of(_mm512_cvtepi32_ps(self.0));
        fn round(self) -> Self = Self(_mm512_cvtps_epi32(self.ps()));
        fn mul(self, other: Self) -> Self = Self::of(_mm512_mul_ps(self.ps(), other.ps()));
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self::of(_mm512_fmadd_ps(self.ps(), factor.ps(), addend.ps()));
        fn at_most(self, bound: Self) -> Self = Self::of(_mm512_min_ps(self.ps(), bound.ps()));
        fn at_least(self, bound: Self) -> Self = Self::of(_mm512_max_ps(self.ps(), bound.ps()));
        fn narrow(parts: [Self; 4]) -> Self = {
            let [a, b, c, d] = parts;
            Self(_mm512_packus_epi16(_mm512_packs_epi32(a.0, b.0), _mm512_packs_epi32(c.0, d.0))).across()
        };

        // Looks up pairs of entries, as words, for the even bytes and then for the odd ones.
        fn translate(self, table: &[u8; 256]) -> Self = {
            let mut found = [_mm512_srli_epi16::<8>(_mm512_slli_epi16::<8>(self.0)), _mm512_srli_epi16::<8>(self.0)];
            for bytes in &mut found {
                let pairs = _mm512_srli_epi16::<1>(*bytes);
                let low = _mm512_permutex2var_epi16(Self::read(table).0, pairs, Self::read(&table[64..]).0);
                let high = _mm512_permutex2var_epi16(Self::read(&table[128..]).0, pairs, Self::read(&table[192..]).0);
                let pair = _mm512_mask_blend_epi16(_mm512_test_epi16_mask(*bytes, _mm512_set1_epi16(128)), low, high);
                *bytes = _mm512_mask_srli_epi16::<8>(pair, _mm512_test_epi16_mask(*bytes, _mm512_set1_epi16(1)), pair);
            }
            Self(_mm512_mask_blend_epi8(0xaaaa_aaaa_aaaa_aaaa, found[0], _mm512_slli_epi16::<8>(found[1])))
        };

        fn add_pairs(self, other: Self) -> Self = Self(_mm512_add_epi16(self.0, other.0));
        fn sub_pairs(self, other: Self) -> Self = Self(_mm512_sub_epi16(self.0, other.0));
        fn pair_dot(self, other: Self) -> Self = Self(_mm512_madd_epi16(self.0, other.0));
        fn unsigned_pairs(self) -> [Self; 2] = [self.and(Self::splat(0x00ff_00ff)), Self(_mm512_srli_epi16::<8>(self.0))];
        fn signed_pairs(self) -> [Self; 2] =
            [Self(_mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(self.0))), Self(_mm512_srai_epi16::<8>(self.0))];
        // Without VNNI, even and odd bytes are widened to 16 bits, because `vpmaddubsw` saturates.
        fn dot(self, inputs: [Self; 2], weights: [Self; 2]) -> Self = if VNNI {
            Self(_mm512_dpbusd_epi32(self.0, inputs[0].0, weights[0].0))
        } else {
            self.add(inputs[0].pair_dot(weights[0])).add(inputs[1].pair_dot(weights[1]))
        };

        fn nibbles(self) -> [Self; 2] = if VNNI {
            [self.shift_left(4).and(Self::bytes(0xf0)), self.and(Self::bytes(0xf0))]
        } else {
            let values = _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
            let (low, high) = (self.and(Self::bytes(15)), Self(_mm512_srli_epi16::<4>(self.0)).and(Self::bytes(15)));
            [Self(_mm512_shuffle_epi8(values, low.0)), Self(_mm512_shuffle_epi8(values, high.0))]
        };
        fn nibble_total(self) -> Self = if VNNI { self } else { Self(_mm512_madd_epi16(self.0, _mm512_set1_epi16(1))) };
    }

    /// Without VNNI, 16 products of a byte and a nibble just fit in 16 bits.
    #[inline(always)]
    unsafe fn nibble_step<const R: usize>(
        sums: &mut Sums<Self, R, 2>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [[Self; 2]; 2],
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if VNNI {
                return Self::double_step(sums, rows, offset, weights);
            }
            unroll!(half < 2 => { unroll!(row < R => {
                let inputs = broadcast::<Self>(rows[row].add(offset + 4 * half));
                for (sum, weights) in sums[row].iter_mut().zip(weights[half]) {
                    sum.0 = _mm512_add_epi16(sum.0, _mm512_maddubs_epi16(inputs.0, weights.0));
                }
            })});
        }
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller's contract.
        unsafe {
            let (a, b) = (Self::load(rows[0]).across().0, Self::load(rows[1]).across().0);
            let (c, d) = (Self::load(rows[2]).across().0, Self::load(rows[3]).across().0);
            let (low, high) = (_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b));
            let (next_low, next_high) = (_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d));
            [
                Self(_mm512_unpacklo_epi16(low, next_low)),
                Self(_mm512_unpackhi_epi16(low, next_low)),
                Self(_mm512_unpacklo_epi16(high, next_high)),
                Self(_mm512_unpackhi_epi16(high, next_high)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const u8, count: usize) -> Self {
        // SAFETY: masked bytes are not read.
        unsafe { Self(_mm512_maskz_loadu_epi8(first_bytes(count), from.cast())) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, count: usize) {
        // SAFETY: masked bytes are not written.
        unsafe { _mm512_mask_storeu_epi8(to.cast(), first_bytes(count), self.0) }
    }
}
