//! The multiplications of a tile at each level. Dotprod and i8mm have no stable intrinsics.

use core::arch::aarch64::*;
use core::arch::asm;

use super::{DOTPROD, I8MM, Neon, PLAIN};
use crate::simd::{Register, Sums, unroll};

macro_rules! instruction {
    ($name:ident $(<$lane:ident>)?, $features:literal, $text:literal) => {
        #[inline]
        #[target_feature(enable = $features)]
        pub(super) fn $name$(<const $lane: i32>)?(mut sum: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
            // SAFETY: the feature is enabled, and the instruction touches only these registers.
            unsafe {
                asm!(
                    $text, inout(vreg) sum, in(vreg) a, in(vreg) b, $(const $lane,)?
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum
        }
    };
}

instruction!(sdot, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b");
instruction!(sdot_lane<LANE>, "neon,dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.4b[{3}]");
instruction!(usdot, "neon,i8mm", "usdot {0:v}.4s, {1:v}.16b, {2:v}.16b");
instruction!(usmmla, "neon,i8mm", "usmmla {0:v}.4s, {1:v}.16b, {2:v}.16b");

impl<const LEVEL: u8> Neon<LEVEL> {
    /// A load that stays where it is written. The compiler would join it to the next, and so make it late, which
    /// only the cores with i8mm can afford.
    ///
    /// # Safety
    /// A register must be readable.
    #[inline(always)]
    pub(super) unsafe fn load_early(from: *const u8) -> Self {
        #[repr(C, packed)]
        struct Unaligned(int32x4_t);
        // SAFETY: the caller's contract.
        unsafe {
            if LEVEL == I8MM { Self::load(from) } else { Self(from.cast::<Unaligned>().read_volatile().0) }
        }
    }

    /// Settles a value, unless the tile is one row, whose few sums the compiler must interleave to hide latency.
    #[inline(always)]
    fn settled_in<const R: usize>(self) -> Self {
        if R > 1 { self.settled() } else { self }
    }

    /// Loads eight inputs of each row into the low half of a register.
    ///
    /// # Safety
    /// They must be readable.
    #[inline(always)]
    pub(super) unsafe fn load_eights<const R: usize>(rows: &[*const u8; R], offset: usize) -> [Self; R] {
        let mut inputs = [Self::splat(0); R];
        // SAFETY: the caller's contract.
        unsafe {
            unroll!(row < R => { inputs[row] = Self::of_u8s(vcombine_u8(vld1_u8(rows[row].add(offset)), vdup_n_u8(0))) });
        }
        inputs
    }

    /// Multiplies each row's first `4 × STEPS` inputs by arranged weights, which `weight` gives by their index in
    /// memory. Each is loaded while the one before it is used.
    #[inline(always)]
    pub(super) fn multiply<const R: usize, const N: usize, const STEPS: usize>(
        sums: &mut Sums<Self, R, N>,
        inputs: [Self; R],
        weight: impl Fn(usize) -> Self,
    ) {
        let mut next = weight(0);
        macro_rules! steps {
            ($($step:literal: $first:literal $second:literal $third:literal $fourth:literal),+) => {$(
                if const { $step < STEPS } {
                    unroll!(column < N => {
                        let (weights, after) = (next, const { $step * N + 1 } + column);
                        if after < STEPS * N {
                            next = weight(after);
                        }
                        let weights = weights.settled_in::<R>();
                        if const { LEVEL == PLAIN } {
                            weights.widening::<R, N, $step, $first, $second, false>(sums, column, inputs);
                            weights.widening::<R, N, $step, $third, $fourth, true>(sums, column, inputs);
                        } else if const { LEVEL == DOTPROD } {
                            weights.dots::<R, N, $step>(sums, column, inputs);
                        } else {
                            weights.matrices::<R, N, $step>(sums, column, inputs);
                        }
                    });
                }
            )+};
        }
        steps!(0: 0 1 2 3, 1: 4 5 6 7, 2: 0 1 2 3, 3: 4 5 6 7);
        let _ = next;
    }

    /// Widens the low or the `HIGH` eight weights, and multiplies them by two lanes of the step's widened inputs.
    #[inline(always)]
    fn widening<
        const R: usize,
        const N: usize,
        const STEP: i32,
        const A: i32,
        const B: i32,
        const HIGH: bool,
    >(
        self,
        sums: &mut Sums<Self, R, N>,
        column: usize,
        inputs: [Self; R],
    ) {
        // SAFETY: every level has NEON.
        unsafe {
            let (bytes, mut wide) = (vreinterpretq_s8_s32(self.0), [vdupq_n_s16(0); R]);
            let weights = if HIGH { vmovl_high_s8(bytes) } else { vmovl_s8(vget_low_s8(bytes)) };
            unroll!(row < R => {
                let bytes = inputs[row].u8s();
                wide[row] = vreinterpretq_s16_u16(if STEP < 2 { vmovl_u8(vget_low_u8(bytes)) } else { vmovl_high_u8(bytes) });
                sums[row][column].0 = vmlal_laneq_s16::<A>(sums[row][column].0, vget_low_s16(weights), wide[row]);
            });
            unroll!(row < R => { sums[row][column].0 = vmlal_high_laneq_s16::<B>(sums[row][column].0, weights, wide[row]) });
        }
        unroll!(row < R => { sums[row][column] = sums[row][column].settled_in::<R>() });
    }

    #[inline(always)]
    fn dots<const R: usize, const N: usize, const STEP: i32>(
        self,
        sums: &mut Sums<Self, R, N>,
        column: usize,
        inputs: [Self; R],
    ) {
        unroll!(row < R => {
            // SAFETY: it is called only at the level that has dotprod.
            let sum = unsafe { sdot_lane::<STEP>(sums[row][column].0, self.0, inputs[row].inputs()[0].0) };
            sums[row][column] = Self(sum).settled_in::<R>();
        });
    }

    /// Multiplies pairs of rows by a pair of columns, eight inputs deep: the first pair in even steps.
    #[inline(always)]
    fn matrices<const R: usize, const N: usize, const STEP: usize>(
        self,
        sums: &mut Sums<Self, R, N>,
        column: usize,
        inputs: [Self; R],
    ) {
        // SAFETY: it is called only at the level that has i8mm.
        let add = |sum: Self, upper: Self, lower: Self| unsafe {
            let (upper, lower) = (vreinterpretq_s64_s32(upper.0), vreinterpretq_s64_s32(lower.0));
            let rows = if STEP < 2 { vzip1q_s64(upper, lower) } else { vzip2q_s64(upper, lower) };
            Self(usmmla(sum.0, vreinterpretq_s32_s64(rows), self.0)).settled_in::<R>()
        };
        unroll!(pair < R / 2 => {
            let sum = &mut sums[2 * pair + STEP % 2][column];
            *sum = add(*sum, inputs[2 * pair], inputs[2 * pair + 1]);
        });
        // An odd row is paired with zeros, below it and then above, so that its four sums stay in order.
        if R % 2 == 1 {
            let (sum, last, zeros) = (&mut sums[R - 1][column], inputs[R - 1], Self::splat(0));
            *sum = if STEP.is_multiple_of(2) { add(*sum, last, zeros) } else { add(*sum, zeros, last) };
        }
    }
}
