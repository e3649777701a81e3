//! Four lanes with NEON.

use core::arch::aarch64::{vreinterpretq_f32_u32 as floats, vreinterpretq_u32_f32 as bits, *};

use super::{Steps, Tuning, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Neon(float32x4_t);

operators!(Neon: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);
operators!(Neon: BitAnd bitand and, BitOr bitor or, BitXor bitxor xor);

#[inline]
#[target_feature(enable = "neon")]
fn and(a: float32x4_t, b: float32x4_t) -> float32x4_t {
    floats(vandq_u32(bits(a), bits(b)))
}

#[inline]
#[target_feature(enable = "neon")]
fn or(a: float32x4_t, b: float32x4_t) -> float32x4_t {
    floats(vorrq_u32(bits(a), bits(b)))
}

#[inline]
#[target_feature(enable = "neon")]
fn xor(a: float32x4_t, b: float32x4_t) -> float32x4_t {
    floats(veorq_u32(bits(a), bits(b)))
}

impl Vector for Neon {
    const LANES: usize = 4;
    const MANY_REGISTERS: bool = true;
    /// Besides the sums, a tile holds a vector for each row and each column.
    const TUNING: Tuning =
        Tuning { tile_rows: [8, 8, 6, 5], steps: Steps::ByLane, paired_depthwise: 5, is_brief: false };
    const SQUARE: usize = 4;

    methods! {
        fn splat(value: f32) -> Self = Self(vdupq_n_f32(value));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(vfmaq_f32(addend.0, self.0, factor.0));
        fn at_least(self, bound: Self) -> Self = Self(vmaxq_f32(self.0, bound.0));
        fn at_most(self, bound: Self) -> Self = Self(vminq_f32(self.0, bound.0));
        fn maximum(self, other: Self) -> Self = Self(vmaxq_f32(self.0, other.0));
        fn minimum(self, other: Self) -> Self = Self(vminq_f32(self.0, other.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f32(self.0));
        fn floor(self) -> Self = Self(vrndmq_f32(self.0));
        fn shift_left(self, count: u32) -> Self = Self(floats(vshlq_u32(bits(self.0), vdupq_n_s32(count as i32))));
        fn shift_right(self, count: u32) -> Self = Self(floats(vshlq_u32(bits(self.0), vdupq_n_s32(-(count as i32)))));
        fn top_bits(self, count: u32) -> Self =
            Self(vcvtq_f32_s32(vshlq_s32(vreinterpretq_s32_f32(self.0), vdupq_n_s32(count as i32 - 32))));
        fn if_less(self, other: Self, yes: Self, no: Self) -> Self =
            Self(vbslq_f32(vcltq_f32(self.0, other.0), yes.0, no.0));
        fn if_equal(self, other: Self, yes: Self, no: Self) -> Self =
            Self(vbslq_f32(vceqq_f32(self.0, other.0), yes.0, no.0));
        fn sum(self) -> f32 = vaddvq_f32(self.0);
        fn largest(self) -> f32 = vmaxvq_f32(self.0);
    }

    #[inline(never)]
    fn enter<R>(kernel: impl FnOnce() -> R) -> R {
        kernel()
    }

    #[inline(always)]
    fn lane<const LANE: i32>(self) -> Self {
        // SAFETY: the type is used only where the CPU has its instructions.
        Self(unsafe { vdupq_laneq_f32::<LANE>(self.0) })
    }

    #[inline(always)]
    fn settled(mut self) -> Self {
        // SAFETY: there is no instruction.
        unsafe {
            core::arch::asm!("/* {:v} */", inout(vreg) self.0, options(nomem, nostack, preserves_flags))
        };
        self
    }

    #[inline(always)]
    unsafe fn dot_pairs(self, other: Self, mut addend: Self) -> Self {
        // SAFETY: the caller's contract; the instruction touches only registers.
        unsafe {
            core::arch::asm!(".arch_extension bf16", "bfdot {:v}.4s, {:v}.8h, {:v}.8h", inout(vreg) addend.0, in(vreg) self.0, in(vreg) other.0, options(pure, nomem, nostack, preserves_flags));
        }
        addend
    }

    #[inline(always)]
    unsafe fn dot_pairs_by_lane<const LANE: i32>(self, other: Self, mut addend: Self) -> Self {
        // SAFETY: the caller's contract; the instruction touches only registers.
        unsafe {
            core::arch::asm!(".arch_extension bf16", "bfdot {:v}.4s, {:v}.8h, {:v}.2h[{}]", inout(vreg) addend.0, in(vreg) self.0, in(vreg) other.0, const LANE, options(pure, nomem, nostack, preserves_flags));
        }
        addend
    }

    // These two make no call, which would cost a tile the upper halves of all its sums.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: only `count` floats are read.
        unsafe {
            if count == 4 {
                return Self::load(from);
            }
            let zeros = vdup_n_f32(0.0);
            let odd = if count % 2 == 1 {
                vset_lane_f32::<0>(from.add(count - 1).read_unaligned(), zeros)
            } else {
                zeros
            };
            Self(match count {
                0 | 1 => vcombine_f32(odd, zeros),
                _ => vcombine_f32(from.cast::<float32x2_t>().read_unaligned(), odd),
            })
        }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: only `count` floats are written.
        unsafe {
            if count == 4 {
                return self.store(to);
            }
            let mut rest = vget_low_f32(self.0);
            if count >= 2 {
                to.cast::<float32x2_t>().write_unaligned(rest);
                rest = vget_high_f32(self.0);
            }
            if count % 2 == 1 {
                to.add(count - 1).write_unaligned(vget_lane_f32::<0>(rest));
            }
        }
    }

    // The intrinsic needs a newer Rust than the oldest that is supported.
    #[inline(always)]
    unsafe fn load_halves(from: *const u16) -> Self {
        // SAFETY: the caller's contract; the instruction touches only registers.
        unsafe {
            let wide;
            core::arch::asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(from), options(pure, nomem, nostack, preserves_flags));
            Self(wide)
        }
    }

    #[inline(always)]
    unsafe fn pick_of_16(self, table: *const f32) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            // Each lane names the four bytes of its entry.
            let bytes =
                vmlaq_n_u32(vdupq_n_u32(0x0302_0100), vandq_u32(bits(self.0), vdupq_n_u32(15)), 0x0404_0404);
            Self(vreinterpretq_f32_u8(vqtbl4q_u8(vld1q_u8_x4(table.cast()), vreinterpretq_u8_u32(bytes))))
        }
    }

    #[inline(always)]
    unsafe fn transpose(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        // SAFETY: every access lies in the squares.
        unsafe {
            let row = |r: usize| Self::load(from.add(r * from_stride)).0;
            let (even, odd) = (vzipq_f32(row(0), row(2)), vzipq_f32(row(1), row(3)));
            let (low, high) = (vzipq_f32(even.0, odd.0), vzipq_f32(even.1, odd.1));
            for (r, row) in [low.0, low.1, high.0, high.1].into_iter().enumerate() {
                Self(row).store(to.add(r * to_stride));
            }
        }
    }
}
