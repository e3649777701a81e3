//! The `.pte` container: extended header, flatbuffer and segments.

use alloc::vec::Vec;
use core::ops::Range;

use crate::flatbuffer::{Flatbuffer, Owner};
use crate::foreign::expect_identifier;
use crate::verify::{field, range};
use crate::{FormatError, pte};

const MIN_HEADER_LEN: u64 = 24;

/// A `.pte` file that has been verified, with the owner of its bytes.
pub struct ProgramFile<B: Owner> {
    flatbuffer: Flatbuffer<B, pte::Program<'static>>,
    segments: Vec<Range<usize>>,
}

impl<B: Owner> ProgramFile<B> {
    /// Verifies the header, the flatbuffer and the bounds of every segment.
    pub fn parse(bytes: B) -> Result<Self, FormatError> {
        let file = bytes.as_ref();
        expect_identifier(file, b"ET12", "an ExecuTorch program")?;
        // The extended header is optional. A file without one is all flatbuffer, and has nowhere to put a segment.
        let (mut flatbuffer_len, mut segment_base) = (file.len(), 0);
        if file.get(8..12) == Some(b"eh00") {
            if field(file, 12, 4)? < MIN_HEADER_LEN {
                return Err(FormatError::Damaged("its extended header is too short"));
            }
            flatbuffer_len = range(file, 0, 0, field(file, 16, 8)?)?.end;
            segment_base = field(file, 24, 8)?;
        }
        let flatbuffer = Flatbuffer::<B, pte::Program>::verify(bytes, 0..flatbuffer_len)?;
        let mut segments = Vec::new();
        for segment in flatbuffer.root().segments().unwrap_or_default() {
            if segment_base == 0 && segment.size() > 0 {
                return Err(FormatError::Damaged("it lists segments, but its header does not place them"));
            }
            segments.push(range(flatbuffer.file.as_ref(), segment_base, segment.offset(), segment.size())?);
        }
        Ok(Self { flatbuffer, segments })
    }

    /// The whole file.
    pub fn bytes(&self) -> &B {
        &self.flatbuffer.file
    }

    /// The size of the flatbuffer, with which the file starts.
    pub fn flatbuffer_len(&self) -> usize {
        self.flatbuffer.range.end
    }

    /// Where each segment lies in the file.
    pub fn segments(&self) -> &[Range<usize>] {
        &self.segments
    }

    /// The root table. The bytes of its blobs must be taken from the file, through [`locate`](Self::locate).
    pub fn root(&self) -> pte::Program<'_> {
        self.flatbuffer.root()
    }

    /// Where in the file a vector of the root's lies.
    pub fn locate(&self, vector: &[u8]) -> Range<usize> {
        self.flatbuffer.locate(vector)
    }
}
