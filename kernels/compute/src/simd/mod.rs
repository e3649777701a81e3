//! A thin vector type for each instruction set, so that every kernel is written once.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Vector`], entered through [`dispatch!`]. That is
//! the only place that names a vector type, and it does so only for an [`Isa`](crate::Isa) that has it: on this
//! rests the safety of the trait's safe methods.
#![allow(unsafe_code)]

use core::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};

/// Implements operators by intrinsics.
#[allow(unused_macros)]
macro_rules! operators {
    ($vector:ty: $($operator:ident $method:ident $intrinsic:ident),+) => {$(
        impl core::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                // SAFETY: the type is used only where the CPU has its instructions.
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )+};
}

/// Implements methods that touch no memory by intrinsics.
#[allow(unused_macros)]
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) -> $result:ty = $body:expr;)+) => {$(
        #[inline(always)]
        fn $name($($parameters)*) -> $result {
            // SAFETY: the type is used only where the CPU has its instructions.
            unsafe { $body }
        }
    )+};
}

#[cfg(any(test, not(target_arch = "x86_64")))]
pub(crate) mod array;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
mod macros;
pub(crate) mod math;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) mod neon;
mod pair;
#[cfg(target_arch = "x86_64")]
mod sse2;
mod tuning;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
pub(crate) mod wasm;

// `Baseline` is the vector of the portable level.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use array::Portable as Baseline;
pub(crate) use macros::{dispatch, outline, unroll, with_vector};
pub(crate) use pair::Pair;
#[cfg(target_arch = "x86_64")]
pub(crate) use sse2::Sse2 as Baseline;
pub(crate) use tuning::{Steps, Tuning};

/// The most lanes of any vector, and the floats in a cache line.
pub(crate) const MAX_LANES: usize = 16;

/// A register of floats. The bit operators act on their representation.
pub(crate) trait Vector:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    const LANES: usize;
    /// Whether there are 32 registers rather than 16.
    const MANY_REGISTERS: bool;
    const TUNING: Tuning = if Self::MANY_REGISTERS { Tuning::WIDE } else { Tuning::NARROW };
    /// The side of the square that [`transpose`](Self::transpose) turns.
    const SQUARE: usize;

    /// Runs `kernel`, which must be `#[inline(always)]`, as a function of its own with these instructions.
    fn enter<R>(kernel: impl FnOnce() -> R) -> R;

    fn splat(value: f32) -> Self;
    /// `self * factor + addend`, fused where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The larger of the two; NaN if `self` is. A NaN `bound` gives either.
    fn at_least(self, bound: Self) -> Self;
    /// The smaller of the two; NaN if `self` is. A NaN `bound` gives either.
    fn at_most(self, bound: Self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// Shifts the bits of each lane by `count < 32`, bringing in zeros.
    fn shift_left(self, count: u32) -> Self;
    fn shift_right(self, count: u32) -> Self;
    /// The number that the top `count` bits of each lane are, in two's complement.
    fn top_bits(self, count: u32) -> Self;
    /// `if self < other { yes } else { no }`.
    fn if_less(self, other: Self, yes: Self, no: Self) -> Self;
    /// `if self == other { yes } else { no }`.
    fn if_equal(self, other: Self, yes: Self, no: Self) -> Self;
    fn sum(self) -> f32;
    /// The largest lane. A NaN may or may not win.
    fn largest(self) -> f32;

    /// The same value, at a fixed place among the loads and the other settled values. Left to itself, Arm's compiler
    /// loads a weight just as it is needed, which stalls a little core, or loads so many that sums spill.
    #[inline(always)]
    fn settled(self) -> Self {
        self
    }

    /// Lane `LANE` in every lane.
    #[inline(always)]
    fn lane<const LANE: i32>(self) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        self.write(&mut lanes);
        Self::splat(lanes[LANE as usize])
    }

    /// Whether [`dot_pairs`](Self::dot_pairs) is an instruction on some processors of this kind.
    const HAS_PAIRS: bool = Self::MANY_REGISTERS;

    /// `addend` plus the two products of the bf16 halves of each lane.
    ///
    /// # Safety
    /// [`Isa::has_bf16`](crate::Isa::has_bf16) must hold.
    #[inline(always)]
    unsafe fn dot_pairs(self, other: Self, addend: Self) -> Self {
        let high = Self::from_bits(0xffff_0000);
        self.shift_left(16).mul_add(other.shift_left(16), (self & high).mul_add(other & high, addend))
    }

    /// The same, with one lane of `other` for all.
    ///
    /// # Safety
    /// As [`dot_pairs`](Self::dot_pairs).
    #[inline(always)]
    unsafe fn dot_pairs_by_lane<const LANE: i32>(self, other: Self, addend: Self) -> Self {
        // SAFETY: the caller's contract.
        unsafe { self.dot_pairs(other.lane::<LANE>(), addend) }
    }

    /// Whether some processors of this kind [have spare adders](crate::Isa::has_spare_adders).
    const CROSSES: bool = Self::LANES == MAX_LANES;

    /// `self + (a[0] + b[1]) × (a[1] + b[0])`. Where it [crosses](Self::CROSSES), this and the next stay in the order
    /// that they are written in: the compiler would make all sums first, and spill them.
    #[inline(always)]
    fn add_crossed(self, a: [Self; 2], b: [Self; 2]) -> Self {
        (a[0] + b[1]).mul_add(a[1] + b[0], self)
    }

    /// `self + a × b`.
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }

    /// 2^x for x ≤ 0, to three ULP; results under 1e-38 may be zero.
    #[inline(always)]
    fn exp2_of_negative(self) -> Self {
        math::exp2_of_negative(self)
    }

    /// # Safety
    /// `LANES` floats must be readable.
    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: a vector is `LANES` floats.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `LANES` numbers of IEEE half precision must be readable.
    #[inline(always)]
    unsafe fn load_halves(from: *const u16) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
            // SAFETY: the caller's contract.
            *lane = f32::from_bits(crate::elementwise::convert::widen_f16(unsafe { *from.add(index) }));
        }
        Self::read(&lanes)
    }

    /// The entries of a table at the positions that the bits of the lanes are.
    ///
    /// # Safety
    /// Those entries must be readable.
    #[inline(always)]
    unsafe fn pick(self, table: *const f32) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        self.write(&mut lanes);
        for lane in &mut lanes[..Self::LANES] {
            // SAFETY: the caller's contract.
            *lane = unsafe { *table.add(lane.to_bits() as usize) };
        }
        Self::read(&lanes)
    }

    /// The same, by the four lowest bits alone.
    ///
    /// # Safety
    /// Sixteen entries must be readable.
    #[inline(always)]
    unsafe fn pick_of_16(self, table: *const f32) -> Self {
        // SAFETY: the caller's contract.
        unsafe { (self & Self::from_bits(15)).pick(table) }
    }

    /// A load that stays where it is written. Arm's compiler would join it to the next, and so make it late.
    ///
    /// # Safety
    /// `LANES` floats must be readable.
    #[inline(always)]
    unsafe fn load_early(from: *const f32) -> Self {
        #[repr(C, packed)]
        struct Unaligned<V>(V);
        // SAFETY: a vector is `LANES` floats.
        unsafe { from.cast::<Unaligned<Self>>().read_volatile().0 }
    }

    /// # Safety
    /// `LANES` floats must be writable.
    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: a vector is `LANES` floats.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads the first `count <= LANES` lanes and zeroes the others.
    ///
    /// # Safety
    /// `count` floats must be readable.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe { if count == Self::LANES { Self::load(from) } else { load_few(from, count) } }
    }

    /// Stores the first `count <= LANES` lanes.
    ///
    /// # Safety
    /// `count` floats must be writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: the caller's contract.
        unsafe { if count == Self::LANES { self.store(to) } else { store_few(self, to, count) } }
    }

    /// Transposes a square of `SQUARE` rows, which need no alignment, keeping every bit.
    ///
    /// # Safety
    /// Both squares must be accessible, and must not overlap.
    #[inline(always)]
    unsafe fn transpose(from: *const f32, from_stride: usize, to: *mut f32, to_stride: usize) {
        for row in 0..Self::SQUARE {
            for column in 0..Self::SQUARE {
                // SAFETY: both elements lie in the squares.
                unsafe {
                    let value = from.add(column * from_stride + row).cast::<u32>().read_unaligned();
                    to.add(row * to_stride + column).cast::<u32>().write_unaligned(value);
                }
            }
        }
    }

    /// Loads as much of `from` as fits; missing lanes are zero.
    #[inline(always)]
    fn read(from: &[f32]) -> Self {
        // SAFETY: the count is within the slice.
        unsafe { Self::load_first(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Loads as much of `from` as fits; missing lanes are `fill`.
    #[inline(always)]
    fn read_or(from: &[f32], fill: Self) -> Self {
        Self::read(from).keep_first(from.len(), fill)
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    fn write(self, to: &mut [f32]) {
        // SAFETY: the count is within the slice.
        unsafe { self.store_first(to.as_mut_ptr(), to.len().min(Self::LANES)) }
    }

    /// Replaces the lanes from `count` on by `fill`.
    #[inline(always)]
    fn keep_first(self, count: usize, fill: Self) -> Self {
        const INDICES: [f32; MAX_LANES] =
            [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];
        Self::read(&INDICES).if_less(Self::splat(count.min(MAX_LANES) as u8 as f32), self, fill)
    }

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(0.0)
    }

    #[inline(always)]
    fn from_bits(bits: u32) -> Self {
        Self::splat(f32::from_bits(bits))
    }

    #[inline(always)]
    fn abs(self) -> Self {
        self & Self::from_bits(0x7fff_ffff)
    }

    #[inline(always)]
    fn negate(self) -> Self {
        self ^ Self::splat(-0.0)
    }

    /// The larger of the two; NaN if either is.
    #[inline(always)]
    fn maximum(self, other: Self) -> Self {
        other.if_equal(other, self.at_least(other), other)
    }

    /// The smaller of the two; NaN if either is.
    #[inline(always)]
    fn minimum(self, other: Self) -> Self {
        other.if_equal(other, self.at_most(other), other)
    }
}

#[cold]
#[inline(never)]
unsafe fn load_few<V: Vector>(from: *const f32, count: usize) -> V {
    let mut lanes = [0.0; MAX_LANES];
    // SAFETY: `count` floats are readable, and fewer than `MAX_LANES`.
    unsafe {
        from.copy_to_nonoverlapping(lanes.as_mut_ptr(), count);
        V::load(lanes.as_ptr())
    }
}

#[cold]
#[inline(never)]
unsafe fn store_few<V: Vector>(vector: V, to: *mut f32, count: usize) {
    // SAFETY: `count` floats are writable, and fewer than the vector holds.
    unsafe { to.copy_from_nonoverlapping((&raw const vector).cast(), count) }
}

/// Asks for the line at `address`, which may be invalid, to be brought into the second-level cache.
#[inline(always)]
pub fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch never faults and changes no state.
    unsafe {
        core::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Asks for the line at `address`, which may be invalid, to be brought into the first-level cache. Stores that
/// miss it wait for one another, while such requests overlap.
#[inline(always)]
pub(crate) fn prefetch_near(address: *mut f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}
