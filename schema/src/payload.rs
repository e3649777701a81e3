//! The processed bytes of an `XnnpackBackend` delegate.

use core::ops::Range;

use crate::flatbuffer::{Flatbuffer, Owner};
use crate::verify::{field, range};
use crate::{FormatError, xnn};

/// A verified XNNPACK payload, with the owner of its bytes, which may be a mapped file.
pub struct XnnpackPayload<B: Owner> {
    flatbuffer: Flatbuffer<B, xnn::Graph<'static>>,
    constants: Range<usize>,
}

impl<B: Owner> XnnpackPayload<B> {
    /// Verifies a payload, with or without its header.
    pub fn parse(payload: B) -> Result<Self, FormatError> {
        let [flatbuffer, constants] = parts(payload.as_ref())?;
        Ok(Self { flatbuffer: Flatbuffer::verify(payload, flatbuffer)?, constants })
    }

    /// The graph. The bytes of its blobs must be taken from the payload, through [`locate`](Self::locate).
    pub fn graph(&self) -> xnn::Graph<'_> {
        self.flatbuffer.root()
    }

    /// Where in the payload a vector of the graph's lies.
    pub fn locate(&self, vector: &[u8]) -> Range<usize> {
        self.flatbuffer.locate(vector)
    }

    /// The bytes that constants without a key are taken from.
    pub fn constants(&self) -> &[u8] {
        &self.flatbuffer.file.as_ref()[self.constants.clone()]
    }
}

/// Where the flatbuffer and the constants are.
fn parts(payload: &[u8]) -> Result<[Range<usize>; 2], FormatError> {
    let (mut flatbuffer, mut constants) = (0..payload.len(), 0..0);
    if payload.get(4..8) == Some(b"XH00") {
        flatbuffer = range(payload, 0, field(payload, 10, 4)?, field(payload, 14, 4)?)?;
        constants = range(payload, 0, field(payload, 18, 4)?, field(payload, 22, 8)?)?;
    }
    match payload[flatbuffer.clone()].get(4..8) {
        Some(b"XN00" | b"XN01") => Ok([flatbuffer, constants]),
        Some(&[b'X', b'N', a, b]) => Err(FormatError::Version([b'X', b'N', a, b])),
        _ => Err(FormatError::Damaged("it lacks XNNPACK's identifier")),
    }
}
