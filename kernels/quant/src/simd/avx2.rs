//! AVX2, with or without AVX-VNNI.

use core::arch::x86_64::*;

use super::{Register, Sums, broadcast, unroll};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx2<const VNNI: bool>(__m256i);

impl<const VNNI: bool> Avx2<VNNI> {
    methods! {
        fn ps(self) -> __m256 = _mm256_castsi256_ps(self.0);
        fn of(floats: __m256) -> Self = Self(_mm256_castps_si256(floats));
    }
}

impl<const VNNI: bool> Register for Avx2<VNNI> {
    const LANES: usize = 8;
    const ROWS: usize = if VNNI { 6 } else { 4 };
    const WIDTH: usize = 2;
    const HAS_MILD_STEPS: bool = !VNNI;
    const HAS_PAIRS: bool = !VNNI;
    const WIDENS: bool = !VNNI;
    const NIBBLE_ROWS: usize = 4;
    const NIBBLE_FACTOR: f32 = if VNNI { 16.0 } else { 1.0 };
    const NIBBLE_DEPTH: usize = if VNNI { 1 << 15 } else { 32 };

    #[inline(always)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "avx2,fma,avxvnni")]
        fn with_vnni<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        #[inline(never)]
        #[target_feature(enable = "avx2,fma")]
        fn without<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        unsafe { if VNNI { with_vnni(kernel) } else { without(kernel) } }
    }

    methods! {
        fn splat(value: i32) -> Self = Self(_mm256_set1_epi32(value));
        fn add(self, other: Self) -> Self = Self(_mm256_add_epi32(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm256_sub_epi32(self.0, other.0));
        fn times(self, factor: i32) -> Self = Self(_mm256_mullo_epi32(self.0, Self::splat(factor).0));
        fn and(self, other: Self) -> Self = Self(_mm256_and_si256(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(_mm256_xor_si256(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(_mm256_sllv_epi32(self.0, _mm256_set1_epi32(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(_mm256_sra_epi32(self.0, _mm_cvtsi32_si128(bits)));
        fn max_bytes(self, other: Self) -> Self = Self(_mm256_max_epu8(self.0, other.0));
        fn sub_bytes(self, other: Self) -> Self = Self(_mm256_subs_epu8(self.0, other.0));
        fn to_float(self) -> Self = Self::of(_mm256_cvtepi32_ps(self.0));
        fn round(self) -> Self = Self(_mm256_cvtps_epi32(self.ps()));
        fn mul(self, other: Self) -> Self = Self::of(_mm256_mul_ps(self.ps(), other.ps()));
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self::of(_mm256_fmadd_ps(self.ps(), factor.ps(), addend.ps()));
        fn at_most(self, bound: Self) -> Self = Self::of(_mm256_min_ps(self.ps(), bound.ps()));
        fn at_least(self, bound: Self) -> Self = Self::of(_mm256_max_ps(self.ps(), bound.ps()));
        fn narrow(parts: [Self; 4]) -> Self = {
            let [a, b, c, d] = parts;
            let bytes = _mm256_packus_epi16(_mm256_packs_epi32(a.0, b.0), _mm256_packs_epi32(c.0, d.0));
            Self(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)))
        };

        fn add_pairs(self, other: Self) -> Self = Self(_mm256_add_epi16(self.0, other.0));
        fn sub_pairs(self, other: Self) -> Self = Self(_mm256_sub_epi16(self.0, other.0));
        fn pair_dot(self, other: Self) -> Self = Self(_mm256_madd_epi16(self.0, other.0));
        fn unsigned_pairs(self) -> [Self; 2] = [self.and(Self::splat(0x00ff_00ff)), Self(_mm256_srli_epi16::<8>(self.0))];
        fn signed_pairs(self) -> [Self; 2] =
            [Self(_mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(self.0))), Self(_mm256_srai_epi16::<8>(self.0))];
        // Without VNNI, even and odd bytes are widened to 16 bits, because `vpmaddubsw` saturates.
        fn dot(self, inputs: [Self; 2], weights: [Self; 2]) -> Self = if VNNI {
            Self(_mm256_dpbusd_avx_epi32(self.0, inputs[0].0, weights[0].0))
        } else {
            self.add(inputs[0].pair_dot(weights[0])).add(inputs[1].pair_dot(weights[1]))
        };
        // It does not saturate where no two neighbouring weights add up to more than 128.
        fn is_mild(self) -> bool = {
            let pairs = _mm256_abs_epi16(_mm256_maddubs_epi16(Self::bytes(1).0, self.0));
            _mm256_movemask_epi8(_mm256_cmpgt_epi16(pairs, _mm256_set1_epi16(128))) == 0
        };
        // Nor where no two neighbouring inputs add up to more than 256.
        fn risky_inputs(self, zero: Self) -> u64 = {
            let pairs = _mm256_maddubs_epi16(self.sub_bytes(zero).0, Self::bytes(1).0);
            let faults = _mm256_or_si256(_mm256_cmpgt_epi16(pairs, _mm256_set1_epi16(256)), zero.sub_bytes(self).0);
            _mm256_movemask_ps(Self(_mm256_cmpeq_epi32(faults, _mm256_setzero_si256())).ps()) as u64 ^ 0xff
        };
        fn mild_dot(self, inputs: Self, weights: Self) -> Self =
            self.add(Self(_mm256_madd_epi16(_mm256_maddubs_epi16(inputs.0, weights.0), _mm256_set1_epi16(1))));

        fn nibbles(self) -> [Self; 2] = if VNNI {
            [self.shift_left(4).and(Self::bytes(0xf0)), self.and(Self::bytes(0xf0))]
        } else {
            let values =
                _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1));
            let (low, high) = (self.and(Self::bytes(15)), Self(_mm256_srli_epi16::<4>(self.0)).and(Self::bytes(15)));
            [Self(_mm256_shuffle_epi8(values, low.0)), Self(_mm256_shuffle_epi8(values, high.0))]
        };
        fn nibble_total(self) -> Self = if VNNI { self } else { Self(_mm256_madd_epi16(self.0, _mm256_set1_epi16(1))) };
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
                    sum.0 = _mm256_add_epi16(sum.0, _mm256_maddubs_epi16(inputs.0, weights.0));
                }
            })});
        }
    }

    #[inline(always)]
    fn settled(self) -> Self {
        #[inline]
        #[target_feature(enable = "avx")]
        fn pin(mut value: __m256i) -> __m256i {
            // SAFETY: there is no instruction.
            unsafe {
                core::arch::asm!("/* {} */", inout(ymm_reg) value, options(nomem, nostack, preserves_flags))
            };
            value
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        Self(unsafe { pin(self.0) })
    }

    /// Both halves load all 16 bytes, since shuffles across halves are slow.
    #[inline(always)]
    unsafe fn interleave_pairs(rows: [*const u8; 2]) -> [Self; 4] {
        // SAFETY: the caller's contract.
        unsafe {
            let first = _mm256_broadcastsi128_si256(_mm_loadu_si128(rows[0].cast()));
            let second = _mm256_broadcastsi128_si256(_mm_loadu_si128(rows[1].cast()));
            let widen = _mm256_or_si256(
                _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
                _mm256_set1_epi16(-256),
            );
            let front = Self(_mm256_shuffle_epi8(_mm256_unpacklo_epi8(first, second), widen));
            [front, Self(_mm256_shuffle_epi8(_mm256_unpackhi_epi8(first, second), widen)), front, front]
        }
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self(_mm256_cvtepu8_epi32(_mm_loadl_epi64(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller's contract.
        unsafe {
            let mut words = [_mm256_setzero_si256(); 4];
            unroll!(row < 4 => { words[row] = _mm256_cvtepu8_epi16(_mm_loadu_si128(rows[row].cast())) });
            let first = _mm256_or_si256(words[0], _mm256_slli_epi16::<8>(words[1]));
            let second = _mm256_or_si256(words[2], _mm256_slli_epi16::<8>(words[3]));
            let (low, high) = (_mm256_unpacklo_epi16(first, second), _mm256_unpackhi_epi16(first, second));
            let front = Self(_mm256_permute2x128_si256::<0x20>(low, high));
            [front, Self(_mm256_permute2x128_si256::<0x31>(low, high)), front, front]
        }
    }
}
