//! NEON alone, with dotprod, and with i8mm. The last two have no stable intrinsics.

use core::arch::aarch64::*;
use core::arch::asm;

use super::{Register, Sums, broadcast, broadcast_step, unroll};

const PLAIN: u8 = 0;
const DOTPROD: u8 = 1;
const I8MM: u8 = 2;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Neon<const LEVEL: u8>(int32x4_t);

macro_rules! instruction {
    ($name:ident, $features:literal) => {
        #[inline]
        #[target_feature(enable = $features)]
        fn $name(mut sum: int32x4_t, inputs: int32x4_t, weights: int32x4_t) -> int32x4_t {
            // SAFETY: the feature is enabled, and the instruction touches only these registers.
            unsafe {
                asm!(
                    concat!(stringify!($name), " {0:v}.4s, {1:v}.16b, {2:v}.16b"),
                    inout(vreg) sum, in(vreg) inputs, in(vreg) weights,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        }
    };
}

instruction!(sdot, "neon,dotprod");
instruction!(usdot, "neon,i8mm");
instruction!(usmmla, "neon,i8mm");

impl<const LEVEL: u8> Neon<LEVEL> {
    methods! {
        fn ps(self) -> float32x4_t = vreinterpretq_f32_s32(self.0);
        fn of(floats: float32x4_t) -> Self = Self(vreinterpretq_s32_f32(floats));
        fn u8s(self) -> uint8x16_t = vreinterpretq_u8_s32(self.0);
        fn of_u8s(bytes: uint8x16_t) -> Self = Self(vreinterpretq_s32_u8(bytes));
        fn i16s(self) -> int16x8_t = vreinterpretq_s16_s32(self.0);
        fn look_up(self, order: [u8; 16]) -> Self = Self::of_u8s(vqtbl1q_u8(self.u8s(), vld1q_u8(order.as_ptr())));
    }

    /// Multiplies pairs of rows by pairs of columns, eight inputs deep; an odd last row takes dot products.
    #[inline(always)]
    fn matrix_step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        inputs: [int32x2_t; R],
        [first, second]: [[Self; N]; 2],
    ) {
        // SAFETY: it is called only at the level that has i8mm.
        unsafe {
            unroll!(column < N => {
                let (first, second) = (first[column].0, second[column].0);
                let (left, right) = (vzip1q_s32(first, second), vzip2q_s32(first, second));
                unroll!(pair < R / 2 => {
                    let inputs = vcombine_s32(inputs[2 * pair], inputs[2 * pair + 1]);
                    sums[2 * pair][column].0 = usmmla(sums[2 * pair][column].0, inputs, left);
                    sums[2 * pair + 1][column].0 = usmmla(sums[2 * pair + 1][column].0, inputs, right);
                });
                if R % 2 == 1 {
                    let sum = usdot(sums[R - 1][column].0, vdupq_lane_s32::<0>(inputs[R - 1]), first);
                    sums[R - 1][column].0 = usdot(sum, vdupq_lane_s32::<1>(inputs[R - 1]), second);
                }
            });
        }
    }
}

impl<const LEVEL: u8> Register for Neon<LEVEL> {
    const LANES: usize = 4;
    const ROWS: usize = 4;
    const WIDTH: usize = 4;
    const NIBBLE_ROWS: usize = 4;
    const INPUT_SHIFT: i32 = if LEVEL == DOTPROD { 128 } else { 0 };
    const PREFERS_DOUBLE_STEPS: bool = LEVEL == I8MM;

    #[inline(always)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        #[inline(never)]
        #[target_feature(enable = "neon,dotprod,i8mm")]
        fn with_i8mm<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        #[inline(never)]
        #[target_feature(enable = "neon,dotprod")]
        fn with_dotprod<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        #[inline(never)]
        fn plain<T>(kernel: impl FnOnce() -> T) -> T {
            kernel()
        }
        // SAFETY: the type is used only where the CPU has its instructions.
        unsafe {
            match LEVEL {
                PLAIN => plain(kernel),
                DOTPROD => with_dotprod(kernel),
                _ => with_i8mm(kernel),
            }
        }
    }

    methods! {
        fn splat(value: i32) -> Self = Self(vdupq_n_s32(value));
        fn add(self, other: Self) -> Self = Self(vaddq_s32(self.0, other.0));
        fn and(self, other: Self) -> Self = Self(vandq_s32(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(veorq_s32(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(vshlq_s32(self.0, vdupq_n_s32(bits)));
        fn max_bytes(self, other: Self) -> Self = Self::of_u8s(vmaxq_u8(self.u8s(), other.u8s()));
        fn to_float(self) -> Self = Self::of(vcvtq_f32_s32(self.0));
        fn round(self) -> Self = Self(vcvtnq_s32_f32(self.ps()));
        fn mul(self, other: Self) -> Self = Self::of(vmulq_f32(self.ps(), other.ps()));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self::of(vfmaq_f32(addend.ps(), self.ps(), factor.ps()));
        fn at_most(self, bound: Self) -> Self = Self::of(vminnmq_f32(self.ps(), bound.ps()));
        fn at_least(self, bound: Self) -> Self = Self::of(vmaxnmq_f32(self.ps(), bound.ps()));
        fn narrow(parts: [Self; 4]) -> Self = {
            let [a, b, c, d] = parts;
            let (low, high) = (vqmovn_high_s32(vqmovn_s32(a.0), b.0), vqmovn_high_s32(vqmovn_s32(c.0), d.0));
            Self::of_u8s(vqmovun_high_s16(vqmovun_s16(low), high))
        };

        fn translate(self, table: &[u8; 256]) -> Self = {
            let mut found = vdupq_n_u8(0);
            unroll!(part < 4 => {
                let indices = vsubq_u8(self.u8s(), vdupq_n_u8(64 * part as u8));
                found = vqtbx4q_u8(found, vld1q_u8_x4(table[64 * part..].as_ptr()), indices);
            });
            Self::of_u8s(found)
        };

        // Without dot products, byte `i` of every lane is widened into quarter `i` of the two registers.
        fn weights(self) -> [Self; 2] = if LEVEL == PLAIN {
            let bytes = vreinterpretq_s8_s32(self.look_up([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]).0);
            [Self(vreinterpretq_s32_s16(vmovl_s8(vget_low_s8(bytes)))), Self(vreinterpretq_s32_s16(vmovl_high_s8(bytes)))]
        } else {
            [self; 2]
        };
        fn dot(self, inputs: [Self; 2], weights: [Self; 2]) -> Self = match LEVEL {
            PLAIN => {
                let mut sum = self.0;
                unroll!(half < 2 => {
                    let (inputs, weights) = (inputs[half].i16s(), weights[half].i16s());
                    sum = vmlal_high_s16(vmlal_s16(sum, vget_low_s16(inputs), vget_low_s16(weights)), inputs, weights);
                });
                Self(sum)
            }
            DOTPROD => Self(sdot(self.0, inputs[0].0, weights[0].0)),
            _ => Self(usdot(self.0, inputs[0].0, weights[0].0)),
        };
    }

    #[inline(always)]
    fn inputs(self) -> [Self; 2] {
        const Z: u8 = 255;
        match LEVEL {
            PLAIN => [
                self.look_up([0, Z, 4, Z, 8, Z, 12, Z, 1, Z, 5, Z, 9, Z, 13, Z]),
                self.look_up([2, Z, 6, Z, 10, Z, 14, Z, 3, Z, 7, Z, 11, Z, 15, Z]),
            ],
            DOTPROD => [self.xor(Self::bytes(0x80)); 2],
            _ => [self; 2],
        }
    }

    /// With i8mm a register holds two columns of two rows.
    #[inline(always)]
    fn regroup<const R: usize, const N: usize>(sums: &mut Sums<Self, R, N>) {
        if LEVEL == I8MM {
            // SAFETY: the type is used only where the CPU has its instructions.
            unsafe {
                unroll!(pair < R / 2 => { unroll!(column < N => {
                    let (upper, lower) = (sums[2 * pair][column].0, sums[2 * pair + 1][column].0);
                    sums[2 * pair][column].0 = vcombine_s32(vget_low_s32(upper), vget_low_s32(lower));
                    sums[2 * pair + 1][column].0 = vcombine_s32(vget_high_s32(upper), vget_high_s32(lower));
                })});
            }
        }
    }

    #[inline(always)]
    unsafe fn step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [Self; N],
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if LEVEL != I8MM {
                return broadcast_step(sums, rows, offset, weights);
            }
            let mut inputs = [vdup_n_s32(0); R];
            unroll!(row < R => { inputs[row] = vget_low_s32(broadcast::<Self>(rows[row].add(offset)).0) });
            Self::matrix_step(sums, inputs, [weights, [Self::splat(0); N]]);
        }
    }

    #[inline(always)]
    unsafe fn double_step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [[Self; N]; 2],
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            if LEVEL != I8MM {
                broadcast_step(sums, rows, offset, weights[0]);
                return broadcast_step(sums, rows, offset + 4, weights[1]);
            }
            let mut inputs = [vdup_n_s32(0); R];
            unroll!(row < R => { inputs[row] = vreinterpret_s32_u8(vld1_u8(rows[row].add(offset))) });
            Self::matrix_step(sums, inputs, weights);
        }
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        const Z: u8 = 255;
        // SAFETY: the caller's contract.
        unsafe { broadcast::<Self>(from) }.look_up([0, Z, Z, Z, 1, Z, Z, Z, 2, Z, Z, Z, 3, Z, Z, Z])
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller's contract.
        unsafe {
            let even = vzipq_u8(vld1q_u8(rows[0]), vld1q_u8(rows[2]));
            let odd = vzipq_u8(vld1q_u8(rows[1]), vld1q_u8(rows[3]));
            let (front, back) = (vzipq_u8(even.0, odd.0), vzipq_u8(even.1, odd.1));
            [Self::of_u8s(front.0), Self::of_u8s(front.1), Self::of_u8s(back.0), Self::of_u8s(back.1)]
        }
    }
}
