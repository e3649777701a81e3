//! Bounds checks that the three formats share.

use core::ops::Range;

use flatbuffers::{InvalidFlatbuffer, Verifiable, Verifier};

use crate::FormatError;

/// A vector of 8-byte numbers, in flatc's verifier. Older writers do not align an empty one, which the stock check refuses.
pub(crate) struct WideVector;

impl Verifiable for WideVector {
    fn run_verifier(verifier: &mut Verifier, position: usize) -> Result<(), InvalidFlatbuffer> {
        match verifier.get_uoffset(position)? {
            0 => Ok(()),
            _ => flatbuffers::Vector::<u64>::run_verifier(verifier, position),
        }
    }
}

/// The `size` bytes at `base + offset`, if the file has them.
pub(crate) fn range(file: &[u8], base: u64, offset: u64, size: u64) -> Result<Range<usize>, FormatError> {
    // In 64 bits, whatever the target, and saturating: no wrap or narrowing may turn a huge offset into a valid one.
    let start = base.saturating_add(offset);
    let end = start.saturating_add(size);
    if size == 0 {
        // An empty segment may sit past the last padding that was written.
        Ok(0..0)
    } else if end <= file.len() as u64 {
        Ok(start as usize..end as usize)
    } else {
        Err(FormatError::Truncated { needed: end, present: file.len() })
    }
}

/// A little-endian header field of `width` bytes.
pub(crate) fn field(file: &[u8], offset: u64, width: u64) -> Result<u64, FormatError> {
    let bytes = &file[range(file, 0, offset, width)?];
    Ok(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}
