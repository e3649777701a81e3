//! Why some bytes are not a file of the expected format.

use core::fmt;

/// Why some bytes could not be parsed. The message continues a sentence that starts with the file's name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatError {
    /// The bytes are of another format.
    Foreign {
        /// What was asked for.
        expected: &'static str,
        /// What the bytes look like, if that is known, and what to do about it.
        hint: &'static str,
    },
    /// The right format, in a version that this release does not know.
    Version([u8; 4]),
    /// The header promises more bytes than there are.
    Truncated {
        /// Bytes needed.
        needed: u64,
        /// Bytes present.
        present: usize,
    },
    /// The named part is inconsistent.
    Damaged(&'static str),
    /// There is no memory for a copy of the tables.
    NoRoom,
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const CURE: &str = "download or export it again";
        match self {
            Self::Foreign { expected, hint } => write!(f, "is not {expected}: {hint}"),
            Self::Version(id) => write!(
                f,
                "has format version {}, which this release cannot read; update pteron, or export it with \
                 ExecuTorch 0.2 to 1.6",
                id.escape_ascii()
            ),
            Self::Truncated { needed, present } => {
                write!(f, "is truncated: it has {present} bytes and needs at least {needed}; {CURE}")
            }
            Self::Damaged(part) => write!(f, "is damaged or truncated: {part}; {CURE}"),
            Self::NoRoom => f.write_str("cannot be read: out of memory"),
        }
    }
}

impl core::error::Error for FormatError {}
