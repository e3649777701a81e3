//! The `.pte` container: extended header, flatbuffer and segments.

use alloc::vec::Vec;
use core::ops::Range;

use crate::foreign::expect_identifier;
use crate::verifier::root;
use crate::verify::{field, range};
use crate::{FormatError, pte};

const MIN_HEADER_LEN: u64 = 24;

/// A `.pte` file that has been verified, with the owner of its bytes.
pub struct ProgramFile<B> {
    bytes: B,
    flatbuffer_len: usize,
    segments: Vec<Range<usize>>,
}

impl<B: AsRef<[u8]>> ProgramFile<B> {
    /// Verifies the header, the flatbuffer and the bounds of every segment.
    pub fn parse(bytes: B) -> Result<Self, FormatError> {
        let file = bytes.as_ref();
        expect_identifier(file, b"ET12", "an ExecuTorch program")?;
        let (mut flatbuffer_len, mut segment_base) = (file.len(), 0);
        if file.get(8..12) == Some(b"eh00") {
            if field(file, 12, 4)? < MIN_HEADER_LEN {
                return Err(FormatError::Damaged("its extended header is too short"));
            }
            flatbuffer_len = range(file, 0, 0, field(file, 16, 8)?)?.end;
            segment_base = field(file, 24, 8)?;
        }
        let program = root::<pte::Program>(&file[..flatbuffer_len])?;
        let mut segments = Vec::new();
        for segment in program.segments().unwrap_or_default() {
            if segment_base == 0 && segment.size() > 0 {
                return Err(FormatError::Damaged("it lists segments, but its header does not place them"));
            }
            segments.push(range(file, segment_base, segment.offset(), segment.size())?);
        }
        Ok(Self { bytes, flatbuffer_len, segments })
    }

    /// The whole file.
    pub fn bytes(&self) -> &B {
        &self.bytes
    }

    /// The size of the flatbuffer, with which the file starts.
    pub fn flatbuffer_len(&self) -> usize {
        self.flatbuffer_len
    }

    /// Where each segment lies in the file.
    pub fn segments(&self) -> &[Range<usize>] {
        &self.segments
    }

    /// The root table.
    ///
    /// # Safety
    ///
    /// `B::as_ref` must give the same bytes that it gave to [`parse`](Self::parse).
    #[allow(unsafe_code)]
    pub unsafe fn root(&self) -> pte::Program<'_> {
        // SAFETY: `parse` verified these bytes as a `Program`, and the caller vouches that they are unchanged.
        unsafe { pte::root_as_program_unchecked(&self.bytes.as_ref()[..self.flatbuffer_len]) }
    }
}
