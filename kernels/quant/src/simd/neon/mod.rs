//! NEON alone, with dotprod, and with i8mm.

mod products;

use core::arch::aarch64::*;

use self::products::{sdot, usdot};
use super::{Register, Sums, broadcast, unroll};

const PLAIN: u8 = 0;
const DOTPROD: u8 = 1;
const I8MM: u8 = 2;

/// The first byte of every lane, then the second, and so on.
const BY_DEPTH: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Neon<const LEVEL: u8>(int32x4_t);

impl<const LEVEL: u8> Neon<LEVEL> {
    methods! {
        fn ps(self) -> float32x4_t = vreinterpretq_f32_s32(self.0);
        fn of(floats: float32x4_t) -> Self = Self(vreinterpretq_s32_f32(floats));
        fn u8s(self) -> uint8x16_t = vreinterpretq_u8_s32(self.0);
        fn of_u8s(bytes: uint8x16_t) -> Self = Self(vreinterpretq_s32_u8(bytes));
        fn i16s(self) -> int16x8_t = vreinterpretq_s16_s32(self.0);
        fn of_i16s(pairs: int16x8_t) -> Self = Self(vreinterpretq_s32_s16(pairs));
        fn look_up(self, order: [u8; 16]) -> Self = Self::of_u8s(vqtbl1q_u8(self.u8s(), vld1q_u8(order.as_ptr())));
    }
}

impl<const LEVEL: u8> Register for Neon<LEVEL> {
    const LANES: usize = 4;
    /// `usmmla` takes two rows from one register, which leaves room for more sums.
    const ROWS: usize = if LEVEL == I8MM { 6 } else { 4 };
    const WIDTH: usize = 4;
    const HAS_PAIRS: bool = false;
    const WIDENS: bool = LEVEL == PLAIN;
    const NIBBLE_ROWS: usize = 4;
    const INPUT_SHIFT: i32 = if LEVEL == DOTPROD { 128 } else { 0 };
    const LONG_STEPS: bool = true;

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
        fn sub(self, other: Self) -> Self = Self(vsubq_s32(self.0, other.0));
        fn times(self, factor: i32) -> Self = Self(vmulq_n_s32(self.0, factor));
        fn and(self, other: Self) -> Self = Self(vandq_s32(self.0, other.0));
        fn xor(self, other: Self) -> Self = Self(veorq_s32(self.0, other.0));
        fn shift_left(self, bits: i32) -> Self = Self(vshlq_s32(self.0, vdupq_n_s32(bits)));
        fn shift_right(self, bits: i32) -> Self = Self(vshlq_s32(self.0, vdupq_n_s32(-bits)));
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

        fn add_pairs(self, other: Self) -> Self = Self::of_i16s(vaddq_s16(self.i16s(), other.i16s()));
        fn sub_pairs(self, other: Self) -> Self = Self::of_i16s(vsubq_s16(self.i16s(), other.i16s()));
        fn add_pair_dot(self, other: Self, sums: [Self; 2]) -> [Self; 2] = {
            let (a, b) = (self.i16s(), other.i16s());
            [Self(vmlal_s16(sums[0].0, vget_low_s16(a), vget_low_s16(b))), Self(vmlal_high_s16(sums[1].0, a, b))]
        };
        fn pair_total(sums: [Self; 2]) -> Self = Self(vpaddq_s32(sums[0].0, sums[1].0));
        fn unsigned_pairs(self) -> [Self; 2] = {
            let odd = vshrq_n_u16::<8>(vreinterpretq_u16_s32(self.0));
            [self.and(Self::splat(0x00ff_00ff)), Self(vreinterpretq_s32_u16(odd))]
        };
        fn signed_pairs(self) -> [Self; 2] =
            [Self::of_i16s(vshrq_n_s16::<8>(vshlq_n_s16::<8>(self.i16s()))), Self::of_i16s(vshrq_n_s16::<8>(self.i16s()))];

        fn arrange(weights: [Self; 2]) -> [Self; 2] = match LEVEL {
            PLAIN => [weights[0].look_up(BY_DEPTH), weights[1].look_up(BY_DEPTH)],
            DOTPROD => weights,
            // Eight weights of each of the first two columns, and then of the other two.
            _ => [Self(vzip1q_s32(weights[0].0, weights[1].0)), Self(vzip2q_s32(weights[0].0, weights[1].0))],
        };
        fn arrange_nibbles(self) -> Self = {
            let [low, high] = Self::arrange(self.nibbles());
            Self::of_u8s(vsriq_n_u8::<4>(high.u8s(), low.u8s()))
        };
        fn nibbles(self) -> [Self; 2] = [Self::of_u8s(vshlq_n_u8::<4>(self.u8s())), self.and(Self::bytes(0xf0))];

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
            let bytes = vreinterpretq_s8_s32(self.look_up(BY_DEPTH).0);
            [Self::of_i16s(vmovl_s8(vget_low_s8(bytes))), Self::of_i16s(vmovl_high_s8(bytes))]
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
    fn pair_dot(self, other: Self) -> Self {
        Self::pair_total(self.add_pair_dot(other, [Self::splat(0); 2]))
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

    #[inline(always)]
    fn settled(mut self) -> Self {
        // SAFETY: there is no instruction.
        unsafe {
            core::arch::asm!("/* {:v} */", inout(vreg) self.0, options(nomem, nostack, preserves_flags))
        };
        self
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
        let (mut inputs, mut pair) = ([weights[0]; R], [weights; 2]);
        // SAFETY: the caller's contract.
        unroll!(row < R => { inputs[row] = unsafe { broadcast(rows[row].add(offset)) } });
        unroll!(column < N => {
            [pair[0][column], pair[1][column]] = Self::arrange([weights[column], Self::splat(0)]);
        });
        if const { LEVEL == I8MM } {
            Self::multiply::<R, N, 2>(sums, inputs, |index| pair[index / N][index % N]);
        } else {
            Self::multiply::<R, N, 1>(sums, inputs, |index| pair[0][index]);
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
        let inputs = unsafe { Self::load_eights(rows, offset) };
        Self::multiply::<R, N, 2>(sums, inputs, |index| weights[index / N][index % N]);
    }

    #[inline(always)]
    unsafe fn quadruple_step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: *const u8,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            let weight = |index: usize| Self::load_early(weights.add(index * Self::BYTES));
            // The largest tiles have no room for inputs that wait.
            if const { R * N > 16 } {
                Self::multiply::<R, N, 2>(sums, Self::load_eights(rows, offset), weight);
                Self::multiply::<R, N, 2>(sums, Self::load_eights(rows, offset + 8), |index| {
                    weight(2 * N + index)
                });
            } else {
                let mut inputs = [Self::splat(0); R];
                unroll!(row < R => { inputs[row] = Self::load(rows[row].add(offset)) });
                Self::multiply::<R, N, 4>(sums, inputs, weight);
            }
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
