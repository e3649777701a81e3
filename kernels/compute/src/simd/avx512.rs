//! Sixteen lanes with AVX-512.

use core::arch::asm;
use core::arch::x86_64::*;

use super::avx2::Avx2;
use super::{Vector, math};

/// 2^x on `0..1`.
const EXP2: [f32; 6] = [0.001_867_131, 0.009_017_028, 0.055_799_916, 0.240_164_44, 0.693_151_3, 1.0];

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Avx512(__m512);

operators!(Avx512: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Avx512: BitAnd bitand _mm512_and_ps, BitOr bitor _mm512_or_ps, BitXor bitxor _mm512_xor_ps);

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")]
fn enter<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// A mask of the first `count <= 16` lanes.
#[inline(always)]
fn first(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

impl Vector for Avx512 {
    const LANES: usize = 16;
    const MANY_REGISTERS: bool = true;
    const SQUARE: usize = Avx2::SQUARE;

    methods! {
        fn splat(value: f32) -> Self = Self(_mm512_set1_ps(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_ps(self.0, factor.0, addend.0));
        // With a NaN, these instructions return their second operand.
        fn at_least(self, bound: Self) -> Self = Self(_mm512_max_ps(bound.0, self.0));
        fn at_most(self, bound: Self) -> Self = Self(_mm512_min_ps(bound.0, self.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_ps(self.0));
        fn floor(self) -> Self =
            Self(_mm512_roundscale_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
        fn shift_left(self, count: u32) -> Self =
            Self(_mm512_castsi512_ps(_mm512_sll_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(count as i32))));
        fn shift_right(self, count: u32) -> Self =
            Self(_mm512_castsi512_ps(_mm512_srl_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(count as i32))));
        fn top_bits(self, count: u32) -> Self =
            Self(_mm512_cvtepi32_ps(_mm512_sra_epi32(_mm512_castps_si512(self.0), _mm_cvtsi32_si128(32 - count as i32))));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0), no.0, yes.0));
        fn if_equal(self, other: Self, yes: Self, no: Self) -> Self =
            Self(_mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0), no.0, yes.0));
        fn exp2_of_negative(self) -> Self = {
            let fraction = Self(_mm512_reduce_ps::<{ _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC }>(self.0));
            // Denormal results would take a hundred times as long, here and wherever they go.
            let normal = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(self.0, _mm512_set1_ps(-126.0));
            Self(_mm512_maskz_scalef_ps(normal, math::polynomial(fraction, EXP2).0, self.0))
        };
        fn sum(self) -> f32 =
            (Avx2(_mm512_castps512_ps256(self.0)) + Avx2(_mm512_extractf32x8_ps::<1>(self.0))).sum();
        fn largest(self) -> f32 =
            Avx2(_mm512_castps512_ps256(self.0)).at_least(Avx2(_mm512_extractf32x8_ps::<1>(self.0))).largest();
    }

    // The attribute is here because the compiler ignores it on a function with target features.
    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        // SAFETY: the type is used only where the CPU has its instructions.
        unsafe { enter(kernel) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: masked lanes are not accessed.
        unsafe { Self(_mm512_maskz_loadu_ps(first(count), from)) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: masked lanes are not accessed.
        unsafe { _mm512_mask_storeu_ps(to, first(count), self.0) }
    }

    #[inline(always)]
    unsafe fn dot_pairs(self, other: Self, addend: Self) -> Self {
        // The intrinsic would need every function around it compiled for this extension too.
        #[inline]
        #[target_feature(enable = "avx512f")]
        unsafe fn dot(a: __m512, b: __m512, mut sum: __m512) -> __m512 {
            // SAFETY: the CPU has the instruction, which touches only registers.
            unsafe {
                asm!("vdpbf16ps {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack, preserves_flags));
            }
            sum
        }
        // SAFETY: the caller's contract.
        Self(unsafe { dot(self.0, other.0, addend.0) })
    }

    #[inline(always)]
    fn add_crossed(self, a: [Self; 2], b: [Self; 2]) -> Self {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn add(mut sum: __m512, a0: __m512, a1: __m512, b0: __m512, b1: __m512) -> __m512 {
            let (_p, _q): (__m512, __m512);
            // SAFETY: the instructions touch only these registers.
            unsafe {
                asm!(
                    "vaddps {p}, {a0}, {b1}", "vaddps {q}, {a1}, {b0}", "vfmadd231ps {sum}, {p}, {q}",
                    sum = inout(zmm_reg) sum, p = out(zmm_reg) _p, q = out(zmm_reg) _q,
                    a0 = in(zmm_reg) a0, a1 = in(zmm_reg) a1, b0 = in(zmm_reg) b0, b1 = in(zmm_reg) b1,
                    options(nostack, preserves_flags),
                );
            }
            sum
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        Self(unsafe { add(self.0, a[0].0, a[1].0, b[0].0, b[1].0) })
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn add(mut sum: __m512, a: __m512, b: __m512) -> __m512 {
            // SAFETY: the instruction touches only these registers.
            unsafe {
                asm!("vfmadd231ps {}, {}, {}", inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b, options(nostack, preserves_flags));
            }
            sum
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        Self(unsafe { add(self.0, a.0, b.0) })
    }

    #[inline(always)]
    unsafe fn load_halves(from: *const u16) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
    }

    #[inline(always)]
    unsafe fn pick(self, table: *const f32) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self(_mm512_i32gather_ps::<4>(_mm512_castps_si512(self.0), table)) }
    }

    #[inline(always)]
    unsafe fn pick_of_16(self, table: *const f32) -> Self {
        // SAFETY: the caller's contract.
        unsafe { Self(_mm512_permutexvar_ps(_mm512_castps_si512(self.0), _mm512_loadu_ps(table))) }
    }

    #[inline(always)]
    unsafe fn transpose(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        // SAFETY: the caller's contract; AVX-512 implies AVX2.
        unsafe { Avx2::transpose(from, from_stride, to, to_stride) }
    }
}
