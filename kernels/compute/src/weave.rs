//! Interleaves two to four runs of elements, and takes every second to fourth: pixel shuffles and colour channels.
#![allow(unsafe_code)]

use crate::Isa;
use crate::simd::dispatch;

/// The most runs, and the longest stride, that have a vector loop.
pub(crate) const MOST_WAYS: usize = 4;

/// Writes the first element of each part, then the second of each, and so on. Elements have `width` bytes.
///
/// # Panics
/// Unless [`can_interleave`], or if the lengths do not match.
pub fn interleave(isa: Isa, width: usize, parts: &[&[u8]], output: &mut [u8]) {
    let fits =
        parts.iter().all(|part| part.len() * parts.len() == output.len() && part.len().is_multiple_of(width));
    assert!(fits && can_interleave(width, parts.len()), "the parts do not match the output");
    let starts = core::array::from_fn(|index| parts[index % parts.len()].as_ptr());
    // SAFETY: the lengths were checked.
    unsafe { weave(isa, width, parts.len(), starts, parts[0].len() / width, output.as_mut_ptr()) }
}

/// Whether [`interleave`] takes this many parts with elements of this width.
pub fn can_interleave(width: usize, parts: usize) -> bool {
    matches!(width, 1 | 4) && (2..=MOST_WAYS).contains(&parts)
}

macro_rules! by_ways {
    ($isa:expr, $width:expr, $ways:expr, $function:ident $arguments:tt) => {
        dispatch!($isa, V => match ($width, $ways) {
            (1, 2) => $function::<u8, 2> $arguments,
            (1, 3) => $function::<u8, 3> $arguments,
            (1, _) => $function::<u8, 4> $arguments,
            (_, 2) => $function::<u32, 2> $arguments,
            (_, 3) => $function::<u32, 3> $arguments,
            _ => $function::<u32, 4> $arguments,
        })
    };
}

/// # Safety
/// [`can_interleave`] must hold, `ways` parts must have `len` elements, and the output all of them.
pub(crate) unsafe fn weave(
    isa: Isa,
    width: usize,
    ways: usize,
    parts: [*const u8; MOST_WAYS],
    len: usize,
    to: *mut u8,
) {
    #[inline(always)]
    unsafe fn each<T: Copy, const WAYS: usize>(parts: [*const u8; MOST_WAYS], len: usize, to: *mut u8) {
        for index in 0..len {
            for (way, part) in parts[..WAYS].iter().enumerate() {
                // SAFETY: the caller's contract.
                unsafe {
                    to.cast::<T>()
                        .add(index * WAYS + way)
                        .write_unaligned(part.cast::<T>().add(index).read_unaligned())
                }
            }
        }
    }
    // SAFETY: the caller's contract.
    unsafe { by_ways!(isa, width, ways, each(parts, len, to)) }
}

/// Copies `len` elements that are `stride` apart.
///
/// # Safety
/// [`can_interleave`] must hold of the stride, and both ends must have those elements.
pub(crate) unsafe fn thin_out(
    isa: Isa,
    width: usize,
    stride: usize,
    from: *const u8,
    len: usize,
    to: *mut u8,
) {
    #[inline(always)]
    unsafe fn each<T: Copy, const STRIDE: usize>(from: *const u8, len: usize, to: *mut u8) {
        for index in 0..len {
            // SAFETY: the caller's contract.
            unsafe {
                to.cast::<T>()
                    .add(index)
                    .write_unaligned(from.cast::<T>().add(index * STRIDE).read_unaligned())
            }
        }
    }
    // SAFETY: the caller's contract.
    unsafe { by_ways!(isa, width, stride, each(from, len, to)) }
}
