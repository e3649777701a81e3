//! Plain arrays, which the compiler vectorises as it can.

use core::array::from_fn;

use super::{Register, Sums, broadcast_step};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Portable([i32; 4]);

impl Portable {
    #[inline(always)]
    fn zip(self, other: Self, function: impl Fn(i32, i32) -> i32) -> Self {
        let ([a, b, c, d], [e, f, g, h]) = (self.0, other.0);
        Self([function(a, e), function(b, f), function(c, g), function(d, h)])
    }

    #[inline(always)]
    fn zip_floats(self, other: Self, function: impl Fn(f32, f32) -> f32) -> Self {
        self.zip(other, |a, b| function(f32::from_bits(a as u32), f32::from_bits(b as u32)).to_bits() as i32)
    }

    #[inline(always)]
    fn zip_pairs(self, other: Self, function: impl Fn(i32, i32) -> i32) -> Self {
        self.zip(other, |a, b| function(a, b) & 0xffff | function(a >> 16, b >> 16) << 16)
    }
}

impl Register for Portable {
    const LANES: usize = 4;
    const ROWS: usize = 4;
    const WIDTH: usize = 2;
    const NIBBLE_ROWS: usize = 4;

    #[inline(never)]
    fn enter<T>(kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    #[inline(always)]
    fn splat(value: i32) -> Self {
        Self([value; 4])
    }

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_add)
    }

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.zip(other, i32::wrapping_sub)
    }

    #[inline(always)]
    fn times(self, factor: i32) -> Self {
        self.zip(Self::splat(factor), i32::wrapping_mul)
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    #[inline(always)]
    fn xor(self, other: Self) -> Self {
        self.zip(other, |a, b| a ^ b)
    }

    #[inline(always)]
    fn shift_left(self, bits: i32) -> Self {
        self.zip(self, |a, _| a << bits)
    }

    #[inline(always)]
    fn shift_right(self, bits: i32) -> Self {
        self.zip(self, |a, _| a >> bits)
    }

    #[inline(always)]
    fn max_bytes(self, other: Self) -> Self {
        self.zip(other, |a, b| i32::from_ne_bytes(from_fn(|i| a.to_ne_bytes()[i].max(b.to_ne_bytes()[i]))))
    }

    #[inline(always)]
    fn to_float(self) -> Self {
        self.zip(self, |a, _| (a as f32).to_bits() as i32)
    }

    /// Exact within ±2²², and results are narrowed to bytes anyway.
    #[inline(always)]
    fn round(self) -> Self {
        const SHIFTER: f32 = 12_582_912.0;
        let shifted = self.at_least(Self::float(-4e6)).zip_floats(Self::float(SHIFTER), |a, b| a + b);
        shifted.zip(Self::float(SHIFTER), i32::wrapping_sub)
    }

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        self.zip_floats(other, |a, b| a * b)
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).zip_floats(addend, |a, b| a + b)
    }

    #[inline(always)]
    fn at_most(self, bound: Self) -> Self {
        self.zip_floats(bound, |a, b| if a < b { a } else { b })
    }

    #[inline(always)]
    fn at_least(self, bound: Self) -> Self {
        self.zip_floats(bound, |a, b| if a > b { a } else { b })
    }

    #[inline(always)]
    fn narrow(parts: [Self; 4]) -> Self {
        Self(parts.map(|part| i32::from_ne_bytes(part.0.map(|lane| lane.clamp(0, 255) as u8))))
    }

    #[inline(always)]
    fn add_pairs(self, other: Self) -> Self {
        self.zip_pairs(other, i32::wrapping_add)
    }

    #[inline(always)]
    fn sub_pairs(self, other: Self) -> Self {
        self.zip_pairs(other, i32::wrapping_sub)
    }

    #[inline(always)]
    fn pair_dot(self, other: Self) -> Self {
        self.zip(other, |a, b| {
            (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16))
        })
    }

    #[inline(always)]
    fn unsigned_pairs(self) -> [Self; 2] {
        [self.zip(self, |a, _| a & 0x00ff_00ff), self.zip(self, |a, _| a >> 8 & 0x00ff_00ff)]
    }

    #[inline(always)]
    fn signed_pairs(self) -> [Self; 2] {
        let extend = |bytes: i32, _| bytes | (bytes & 0x0080_0080).wrapping_mul(0x1fe);
        self.unsigned_pairs().map(|bytes| bytes.zip(bytes, extend))
    }

    /// Inlined into the unrolled loops, the scalar lanes would take 200 KB, and spill all the same.
    #[inline(never)]
    unsafe fn step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [Self; N],
    ) {
        // SAFETY: the caller's contract.
        unsafe { broadcast_step(sums, rows, offset, weights) }
    }

    #[inline(always)]
    unsafe fn widen(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        Self(unsafe { from.cast::<[u8; 4]>().read() }.map(i32::from))
    }

    #[inline(always)]
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4] {
        // SAFETY: the caller vouches for two registers' worth.
        let lane = |index: usize| i32::from_ne_bytes(rows.map(|row| unsafe { *row.add(index) }));
        let [first, second] = [0, 4].map(|start| Self(from_fn(|index| lane(start + index))));
        [first, second, first, second]
    }
}
