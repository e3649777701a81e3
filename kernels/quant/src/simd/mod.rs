//! A thin register type for each instruction set, so that every kernel is written once.
//!
//! A kernel is an `#[inline(always)]` function generic over [`Register`], entered through [`dispatch!`]. That is
//! the only place that names a register type, and it does so only for an `Isa` that has it: on this rests the
//! safety of the trait's safe methods.
#![allow(unsafe_code)]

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

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(crate) mod avx512;
mod macros;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) mod neon;
#[cfg(any(test, not(target_arch = "x86_64")))]
pub(crate) mod portable;
#[cfg(target_arch = "x86_64")]
mod sse2;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
pub(crate) mod wasm;

pub(crate) use macros::{dispatch, outline, unroll, with_register};
// `Baseline` is the register of the portable level.
#[cfg(not(target_arch = "x86_64"))]
pub(crate) use portable::Portable as Baseline;
#[cfg(target_arch = "x86_64")]
pub(crate) use sse2::Sse2 as Baseline;

/// The size of the largest register.
pub(crate) const MAX_BYTES: usize = 64;

/// The sums of `R` rows by `N` registers of columns.
pub(crate) type Sums<V, const R: usize, const N: usize> = [[V; N]; R];

/// A register. Each 32-bit lane is an integer, a float or four bytes, as the method takes it.
pub(crate) trait Register: Copy {
    const LANES: usize;
    const BYTES: usize = 4 * Self::LANES;
    /// The rows of a tile of 8-bit products: 4 or 6.
    const ROWS: usize;
    /// Whether there is also a tile of one row fewer, so that none has spare rows.
    const HAS_SHORT_TILE: bool = true;
    /// Its registers of columns: 2 or 4.
    const WIDTH: usize;
    /// The rows of a tile of 4-bit products, which is two registers wide: 4 or 6.
    const NIBBLE_ROWS: usize;
    /// What [`inputs`](Self::inputs) takes off each byte, where products are signed.
    const INPUT_SHIFT: i32 = 0;
    /// What [`nibbles`](Self::nibbles) multiplies weights by.
    const NIBBLE_FACTOR: f32 = 16.0;
    /// How many inputs [`nibble_step`](Self::nibble_step) can sum without overflow.
    const NIBBLE_DEPTH: usize = 1 << 15;
    /// Whether part of a register is loaded or stored by one instruction.
    const HAS_MASKS: bool = false;
    /// Whether [`pair_dot`](Self::pair_dot) is one instruction, and [`dot`](Self::dot) two of them.
    const HAS_PAIRS: bool = true;
    /// Whether dense layers are worth widening to 16 bits first, for want of an exact product of bytes.
    const WIDENS: bool = false;

    /// Runs `kernel`, which must be `#[inline(always)]`, as a function of its own with these instructions.
    fn enter<T>(kernel: impl FnOnce() -> T) -> T;

    fn splat(value: i32) -> Self;
    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    /// The low 32 bits of the products.
    fn times(self, factor: i32) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn shift_left(self, bits: i32) -> Self;
    /// Keeps the sign.
    fn shift_right(self, bits: i32) -> Self;
    fn max_bytes(self, other: Self) -> Self;
    /// Unsigned, and saturating.
    #[inline(always)]
    fn sub_bytes(self, other: Self) -> Self {
        self.max_bytes(other).sub(other)
    }
    fn to_float(self) -> Self;
    /// Rounds floats under 2³¹ to the nearest integers, with ties to even.
    fn round(self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// `self × factor + addend` in floats, fused where the hardware can.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The smaller float; `bound` if `self` is NaN.
    fn at_most(self, bound: Self) -> Self;
    /// The larger float; `bound` if `self` is NaN.
    fn at_least(self, bound: Self) -> Self;
    /// The integers of four registers as unsigned bytes, in order, saturating.
    fn narrow(parts: [Self; 4]) -> Self;

    /// Adds pairs, which are lanes of two signed 16-bit numbers.
    fn add_pairs(self, other: Self) -> Self;
    fn sub_pairs(self, other: Self) -> Self;
    /// The two products of each lane's pairs, added up.
    fn pair_dot(self, other: Self) -> Self;
    /// Adds [`pair_dot`](Self::pair_dot) to a sum in two parts, which began as zeros.
    #[inline(always)]
    fn add_pair_dot(self, other: Self, [sum, spare]: [Self; 2]) -> [Self; 2] {
        [sum.add(self.pair_dot(other)).settled(), spare]
    }
    /// The sum that such parts stand for.
    #[inline(always)]
    fn pair_total([sum, _]: [Self; 2]) -> Self {
        sum
    }
    /// The even and the odd bytes, as pairs.
    fn unsigned_pairs(self) -> [Self; 2];
    fn signed_pairs(self) -> [Self; 2];

    /// Prepares unsigned bytes for [`dot`](Self::dot).
    #[inline(always)]
    fn inputs(self) -> [Self; 2] {
        if Self::HAS_PAIRS { self.unsigned_pairs() } else { [self; 2] }
    }

    /// Prepares signed bytes for [`dot`](Self::dot).
    #[inline(always)]
    fn weights(self) -> [Self; 2] {
        if Self::HAS_PAIRS { self.signed_pairs() } else { [self; 2] }
    }

    /// Adds the four products of each lane to it, exactly.
    #[inline(always)]
    fn dot(self, inputs: [Self; 2], weights: [Self; 2]) -> Self {
        self.add(inputs[0].pair_dot(weights[0])).add(inputs[1].pair_dot(weights[1]))
    }

    /// Whether some weights are mild, which is to say that [`mild_dot`](Self::mild_dot) is faster for them, and exact.
    const HAS_MILD_STEPS: bool = false;

    #[inline(always)]
    fn is_mild(self) -> bool {
        false
    }

    /// A bit for each lane of inputs, unless none is below `zero` and [`mild_dot`](Self::mild_dot) is exact for their
    /// distances from it with any weights.
    #[inline(always)]
    fn risky_inputs(self, _zero: Self) -> u64 {
        u64::MAX
    }

    #[inline(always)]
    fn mild_dot(self, inputs: Self, weights: Self) -> Self {
        self.dot(inputs.inputs(), weights.weights())
    }

    /// Loads a byte into each lane.
    ///
    /// # Safety
    /// `LANES` bytes must be readable.
    unsafe fn widen(from: *const u8) -> Self;

    /// Makes lanes of one byte from each row. Only the first `WIDTH` registers count.
    ///
    /// # Safety
    /// `WIDTH × LANES` bytes of each row must be readable.
    unsafe fn interleave(rows: [*const u8; 4]) -> [Self; 4];

    /// Makes pairs of one byte from each row.
    ///
    /// # Safety
    /// As [`interleave`](Self::interleave).
    #[inline(always)]
    unsafe fn interleave_pairs([first, second]: [*const u8; 2]) -> [Self; 4] {
        let zeros = [0; MAX_BYTES];
        // SAFETY: the caller's contract.
        unsafe { Self::interleave([first, zeros.as_ptr(), second, zeros.as_ptr()]) }
    }

    #[inline(always)]
    fn float(value: f32) -> Self {
        Self::splat(value.to_bits() as i32)
    }

    #[inline(always)]
    fn bytes(value: u8) -> Self {
        Self::splat(i32::from_ne_bytes([value; 4]))
    }

    /// # Safety
    /// `BYTES` bytes must be readable.
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's contract.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// `BYTES` bytes must be writable.
    #[inline(always)]
    unsafe fn store(self, to: *mut u8) {
        // SAFETY: the caller's contract.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads the first `count <= BYTES` bytes and zeroes the others.
    ///
    /// # Safety
    /// They must be readable.
    #[inline(always)]
    unsafe fn load_first(from: *const u8, count: usize) -> Self {
        // SAFETY: the caller's contract.
        unsafe {
            if count == Self::BYTES {
                return Self::load(from);
            }
            let mut bytes = [0; MAX_BYTES];
            copy_few(from, bytes.as_mut_ptr(), count);
            Self::load(bytes.as_ptr())
        }
    }

    /// Stores the first `count <= BYTES` bytes.
    ///
    /// # Safety
    /// They must be writable.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut u8, count: usize) {
        // SAFETY: the caller's contract.
        unsafe {
            if count == Self::BYTES {
                self.store(to);
            } else if count == Self::BYTES / 2 {
                to.copy_from_nonoverlapping((&raw const self).cast(), Self::BYTES / 2);
            } else {
                let spilled = self;
                let from = (&raw const spilled).cast::<u8>();
                match count {
                    // Two words that overlap take no call.
                    8..=16 => [0, count - 8]
                        .into_iter()
                        .for_each(|at| to.add(at).copy_from_nonoverlapping(from.add(at), 8)),
                    _ => copy_few(from, to, count),
                }
            }
        }
    }

    /// Loads as much of `from` as fits; the rest is zero.
    #[inline(always)]
    fn read<T: Plain>(from: &[T]) -> Self {
        // SAFETY: the count is within the slice.
        unsafe { Self::load_first(from.as_ptr().cast(), size_of_val(from).min(Self::BYTES)) }
    }

    /// Stores as much as fits.
    #[inline(always)]
    fn write<T: Plain>(self, to: &mut [T]) {
        // SAFETY: the count is within the slice, and any bits are a `T`.
        unsafe { self.store_first(to.as_mut_ptr().cast(), size_of_val(to).min(Self::BYTES)) }
    }

    /// The bytes of a register as four registers of floats.
    #[inline(always)]
    fn floats(self) -> [Self; 4] {
        let mut parts = [self; 4];
        // SAFETY: each part is a quarter of `self`.
        unroll!(part < 4 => { parts[part] = unsafe { Self::widen((&raw const self).cast::<u8>().add(part * Self::LANES)) }.to_float() });
        parts
    }

    /// Replaces each byte by its entry in `table`.
    #[inline(always)]
    fn translate(self, table: &[u8; 256]) -> Self {
        let mut bytes = [0u8; MAX_BYTES];
        self.write(&mut bytes);
        bytes[..Self::BYTES].iter_mut().for_each(|byte| *byte = table[usize::from(*byte)]);
        Self::read(&bytes)
    }

    /// The same value, at a fixed place among the loads and the other settled values. Left to itself, the compiler
    /// loads a weight just as it is needed, which stalls a little Arm core, or loads so many that sums spill.
    #[inline(always)]
    fn settled(self) -> Self {
        self
    }

    /// Converts sums to or from the form that the steps keep them in.
    #[inline(always)]
    fn regroup<const R: usize, const N: usize>(_sums: &mut Sums<Self, R, N>) {}

    /// Adds the products of four inputs of each row, from `offset` on.
    ///
    /// # Safety
    /// They must be readable.
    #[inline(always)]
    unsafe fn step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [Self; N],
    ) {
        // SAFETY: the caller's contract.
        unsafe { broadcast_step(sums, rows, offset, weights) }
    }

    /// Whether steps are faster in twos and fours, which take weights that were [arranged](Self::arrange).
    const LONG_STEPS: bool = false;

    /// Reorders one register's weights of two steps for the long steps. It is done when they are packed.
    #[inline(always)]
    fn arrange(weights: [Self; 2]) -> [Self; 2] {
        weights
    }

    /// The same for the two steps that [`nibbles`](Self::nibbles) gives.
    #[inline(always)]
    fn arrange_nibbles(self) -> Self {
        self
    }

    /// Two steps.
    ///
    /// # Safety
    /// Eight inputs of each row must be readable.
    #[inline(always)]
    unsafe fn double_step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [[Self; N]; 2],
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            Self::step(sums, rows, offset, weights[0]);
            Self::step(sums, rows, offset + 4, weights[1]);
        }
    }

    /// Two double steps, on weights in memory.
    ///
    /// # Safety
    /// 16 inputs of each row, and four rows of weights, must be readable.
    #[inline(always)]
    unsafe fn quadruple_step<const R: usize, const N: usize>(
        sums: &mut Sums<Self, R, N>,
        rows: &[*const u8; R],
        offset: usize,
        weights: *const u8,
    ) {
        // SAFETY: the caller's contract.
        unsafe {
            Self::double_step(sums, rows, offset, load_two_rows(weights));
            Self::double_step(sums, rows, offset + 8, load_two_rows(weights.add(2 * N * Self::BYTES)));
        }
    }

    /// The signed low and high nibbles as bytes, times `NIBBLE_FACTOR`.
    #[inline(always)]
    fn nibbles(self) -> [Self; 2] {
        [self.shift_left(4).and(Self::bytes(0xf0)), self.and(Self::bytes(0xf0))]
    }

    /// A double step with weights from [`nibbles`](Self::nibbles), on sums that began as zeros.
    ///
    /// # Safety
    /// As [`double_step`](Self::double_step).
    #[inline(always)]
    unsafe fn nibble_step<const R: usize>(
        sums: &mut Sums<Self, R, 2>,
        rows: &[*const u8; R],
        offset: usize,
        weights: [[Self; 2]; 2],
    ) {
        // SAFETY: the caller's contract.
        unsafe { Self::double_step(sums, rows, offset, weights) }
    }

    /// The integers that a sum of nibble steps stands for.
    #[inline(always)]
    fn nibble_total(self) -> Self {
        self
    }
}

/// Types without padding, of which any bits are a value.
pub(crate) trait Plain {}
impl Plain for u8 {}
impl Plain for f32 {}

/// Loads `N` registers.
///
/// # Safety
/// They must be readable.
#[inline(always)]
pub(crate) unsafe fn load_row<V: Register, const N: usize>(from: *const u8) -> [V; N] {
    let mut row = [V::splat(0); N];
    // SAFETY: the caller's contract.
    unroll!(index < N => { row[index] = unsafe { V::load(from.add(index * V::BYTES)) } });
    row
}

/// Loads two rows of `N` registers.
///
/// # Safety
/// They must be readable.
#[inline(always)]
pub(crate) unsafe fn load_two_rows<V: Register, const N: usize>(from: *const u8) -> [[V; N]; 2] {
    // SAFETY: the caller's contract.
    unsafe { [load_row(from), load_row(from.add(N * V::BYTES))] }
}

/// Four bytes, in every lane.
#[inline(always)]
pub(crate) unsafe fn broadcast<V: Register>(from: *const u8) -> V {
    // SAFETY: the caller vouches for four bytes.
    V::splat(unsafe { from.cast::<i32>().read_unaligned() })
}

#[inline(always)]
unsafe fn broadcast_step<V: Register, const R: usize, const N: usize>(
    sums: &mut Sums<V, R, N>,
    rows: &[*const u8; R],
    offset: usize,
    weights: [V; N],
) {
    let mut prepared = [[weights[0]; 2]; N];
    unroll!(column < N => { prepared[column] = weights[column].weights() });
    unroll!(row < R => {
        // SAFETY: the caller vouches for the rows.
        let inputs = unsafe { broadcast::<V>(rows[row].add(offset)) }.inputs();
        unroll!(column < N => { sums[row][column] = sums[row][column].dot(inputs, prepared[column]) });
    });
}

#[cold]
#[inline(never)]
unsafe fn copy_few(from: *const u8, to: *mut u8, count: usize) {
    // SAFETY: the caller vouches for both.
    unsafe { to.copy_from_nonoverlapping(from, count) }
}
