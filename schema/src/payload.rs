//! The processed bytes of an `XnnpackBackend` delegate.

use crate::verifier::root;
use crate::verify::{field, range};
use crate::{FormatError, xnn};

/// A verified XNNPACK payload.
pub struct XnnpackPayload<'a> {
    /// The graph.
    pub graph: xnn::Graph<'a>,
    /// The bytes that constants without a key are taken from.
    pub constants: &'a [u8],
}

impl<'a> XnnpackPayload<'a> {
    /// Verifies a payload, with or without its header.
    pub fn parse(payload: &'a [u8]) -> Result<Self, FormatError> {
        let (mut flatbuffer, mut constants) = (payload, &payload[..0]);
        if payload.get(4..8) == Some(b"XH00") {
            flatbuffer = &payload[range(payload, 0, field(payload, 10, 4)?, field(payload, 14, 4)?)?];
            constants = &payload[range(payload, 0, field(payload, 18, 4)?, field(payload, 22, 8)?)?];
        }
        match flatbuffer.get(4..8) {
            Some(b"XN00" | b"XN01") => Ok(Self { graph: root::<xnn::Graph>(flatbuffer)?, constants }),
            Some(&[b'X', b'N', a, b]) => Err(FormatError::Version([b'X', b'N', a, b])),
            _ => Err(FormatError::Damaged("it lacks XNNPACK's identifier")),
        }
    }
}
