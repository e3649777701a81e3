//! Dynamic quantisation: each token gets the scale and zero point that span its own values.
#![allow(unsafe_code)]

use pteron_compute::Isa;
use pteron_compute::tasks::{ELEMENT_WORK, Shared, for_rows};
use pteron_parallel::Parallel;

use crate::convert::Encoder;
use crate::scratch::{room, take, volume};
use crate::simd::{MAX_BYTES, Register, dispatch, unroll};
use crate::{Affine, Sign};

/// Quantised tokens, in scratch.
#[derive(Clone, Copy)]
pub(crate) struct Tokens<'a> {
    pub bytes: &'a [u8],
    pub affines: &'a [Affine],
}

impl<'a> Tokens<'a> {
    /// The scratch for `count` tokens that start `stride` bytes apart; saturates.
    pub(crate) fn scratch_len(count: usize, stride: usize) -> usize {
        room(volume(&[count, stride]), 1).saturating_add(room(volume(&[count, size_of::<Affine>()]), 1))
    }

    /// Quantises `count` equal parts of `input`, which is not empty. Bytes between tokens are unspecified.
    pub(crate) fn new(
        isa: Isa,
        input: &[f32],
        [count, stride]: [usize; 2],
        scratch: &mut &'a mut [u8],
        threads: &dyn Parallel,
    ) -> Self {
        let (len, bytes) = (input.len() / count, take(scratch, count * stride));
        let affines = Shared::new(take(scratch, count * size_of::<Affine>()).as_mut_ptr().cast::<[f32; 2]>());
        for_rows(threads, bytes, stride, 2 * ELEMENT_WORK, &|first, bytes| {
            for (token, bytes) in (first..).zip(bytes.chunks_exact_mut(stride)) {
                let input = &input[token * len..][..len];
                let affine = dispatch!(no_products isa, V => encode::<V>(input, &mut bytes[..len]));
                // SAFETY: there is aligned room for each token, which one task has. Writing by field leaves the
                // padding initialised, as the scratch's type demands.
                unsafe {
                    let to = affines.get().add(token).cast::<Affine>();
                    ((*to).scale, (*to).zero) = (affine.scale, affine.zero);
                }
            }
        });
        // SAFETY: all were written, in scratch that is borrowed for `'a`.
        Self { bytes, affines: unsafe { core::slice::from_raw_parts(affines.get().cast(), count) } }
    }

    /// The same, for dense tokens that share one range, and whose scale is at least `least`.
    pub(crate) fn of_tensor(
        isa: Isa,
        input: &[f32],
        (count, least): (usize, f32),
        scratch: &mut &'a mut [u8],
        threads: &dyn Parallel,
    ) -> Self {
        let (bytes, affines) = (take(scratch, input.len()), take(scratch, count * size_of::<Affine>()));
        let (low, high, is_finite) = dispatch!(no_products isa, V => span::<V>(input));
        let scale = ((high - low) / 255.0).max(least);
        // The range holds 0, and adding and taking away 1.5 × 2²³ rounds to even.
        let zero = (12_582_912.0 - low / scale - 12_582_912.0) as u8;
        for_rows(threads, bytes, 1, ELEMENT_WORK, &|first, bytes| {
            let (input, affine) = (&input[first..][..bytes.len()], Affine { scale, zero });
            dispatch!(no_products isa, V => Encoder::<V>::new(1.0 / scale, affine.into()).encode(input, Sign::Unsigned, bytes));
        });
        let affines = affines.as_mut_ptr().cast::<Affine>();
        // SAFETY: there is aligned room for each token, in scratch that is borrowed for `'a`. They are written by field,
        // as above.
        unsafe {
            for to in (0..count).map(|token| affines.add(token)) {
                ((*to).scale, (*to).zero) = (if is_finite { scale } else { f32::NAN }, zero);
            }
            Self { bytes, affines: core::slice::from_raw_parts(affines, count) }
        }
    }
}

/// The least and the greatest of the input and 0, and whether all is finite.
#[inline(always)]
fn span<V: Register>(input: &[f32]) -> (f32, f32, bool) {
    // The range starts at 0, which padding needs a byte for. So the zeros that are read past the end change nothing.
    let zero = V::splat(0);
    // The third is NaN if any input is not finite, which then shows in every result of the token.
    let mut found = [[zero; 3]; 2];
    for pair in input.chunks(2 * V::LANES) {
        unroll!(half < 2 => {
            let (floats, [low, high, poison]) = (V::read(pair.get(half * V::LANES..).unwrap_or(&[])), found[half]);
            found[half] = [floats.at_most(low), floats.at_least(high), floats.mul_add(zero, poison)];
        });
    }
    let mut lanes = [[0.0f32; MAX_BYTES / 4]; 3];
    found[0][0].at_most(found[1][0]).write(&mut lanes[0]);
    found[0][1].at_least(found[1][1]).write(&mut lanes[1]);
    found[0][2].mul_add(zero, found[1][2]).write(&mut lanes[2]);
    let low = lanes[0][..V::LANES].iter().fold(0.0, |low, &lane| if lane < low { lane } else { low });
    let high = lanes[1][..V::LANES].iter().fold(0.0, |high, &lane| if lane > high { lane } else { high });
    (low, high, lanes[2].iter().fold(true, |finite, &lane| finite & (lane == 0.0)))
}

#[inline(always)]
fn encode<V: Register>(input: &[f32], output: &mut [u8]) -> Affine {
    let (low, high, finite) = span::<V>(input);
    let (factor, zero) = parameters(low, high);
    let affine = Affine { scale: if finite { 1.0 / factor } else { f32::NAN }, zero };
    Encoder::<V>::new(factor, affine.into()).encode(input, Sign::Unsigned, output);
    affine
}

/// The inverse scale and the zero point that XNNPACK chooses for a range that includes 0.
#[inline(always)]
pub(crate) fn parameters(low: f32, high: f32) -> (f32, u8) {
    // A tiny range would give an infinite factor, and then NaN for its zeros.
    let factor = if low == high { 1.0 } else { (255.0 / (high - low)).min(f32::MAX) };
    let (low, high) = (low * factor, high * factor);
    let zero = if (low - 128.0) + (127.0 + high) > 0.0 { -128.0 - low } else { 127.0 - high };
    // Adding and taking away 1.5 × 2²³ rounds to even, without a call.
    (factor, (zero.clamp(-128.0, 127.0) + 12_582_912.0 - 12_582_784.0) as u8)
}

/// What turns the sums of a register of columns into floats.
#[derive(Clone, Copy)]
pub(crate) struct Columns<V> {
    /// The sum of each column's weights.
    pub totals: V,
    pub scales: V,
    pub bias: V,
}

impl<V: Register> Columns<V> {
    /// Stores the first `count` results for a token, after adding the residual unless that is null.
    ///
    /// # Safety
    /// Both must have that many floats.
    #[inline(always)]
    pub(crate) unsafe fn store(
        &self,
        sums: V,
        token: Affine,
        residual: *const u8,
        to: *mut u8,
        count: usize,
    ) {
        // Σ (x - zero) w is Σ x w less zero × Σ w. So the inner loop takes raw bytes, and the totals are found once, at
        // packing.
        let centred = self.totals.mul_add(V::float((V::INPUT_SHIFT - i32::from(token.zero)) as f32), sums);
        let mut result = centred.mul(V::float(token.scale)).mul_add(self.scales, self.bias);
        // SAFETY: the caller's contract.
        unsafe {
            if !V::HAS_MASKS && count < V::LANES {
                let spilled = result;
                return store_few((&raw const spilled).cast(), residual.cast(), to.cast(), count);
            }
            if !residual.is_null() {
                let residual =
                    if V::HAS_MASKS { V::load_first(residual, 4 * count) } else { V::load(residual) };
                result = residual.mul_add(V::float(1.0), result);
            }
            if !V::HAS_MASKS || count == V::LANES {
                result.store(to)
            } else {
                result.store_first(to, 4 * count)
            }
        }
    }
}

/// The end of a row, out of line: a tile has a store for each of its registers.
///
/// # Safety
/// All but a null `residual` must have `count` floats.
#[cold]
#[inline(never)]
unsafe fn store_few(results: *const f32, residual: *const f32, to: *mut f32, count: usize) {
    for lane in 0..count {
        // SAFETY: the caller's contract.
        unsafe {
            let result = results.add(lane).read_unaligned();
            let sum = if residual.is_null() { result } else { residual.add(lane).read_unaligned() + result };
            to.add(lane).write_unaligned(sum);
        }
    }
}
