//! A cheap owning handle on part of a file.
#![allow(unsafe_code)]

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::ops::{Deref, Range};

use pteron_schema::{FormatError, Owner};

use crate::hosted::HOSTED;
use crate::{Buffer, MappedFile, Result};

/// Whatever keeps a file's bytes alive: a mapping, a vector, an asset handle.
pub trait Source: Send + Sync + 'static {
    /// The bytes, which must not change.
    fn bytes(&self) -> &[u8];

    /// A hint that `part` of the bytes will not be read for a long while. They must stay readable.
    fn release(&self, part: &[u8]) {
        let _ = part;
    }

    /// The file that the bytes are mapped from, if they could change after all.
    #[doc(hidden)]
    fn mapped_file(&self) -> Option<&dyn MappedFile> {
        None
    }
}

impl Source for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }
}

/// Immutable bytes that are cheap to clone and to slice.
#[derive(Clone, Default)]
pub struct Bytes {
    /// Really borrowed from `source`, if there is one; never handed out for longer than `self`.
    slice: &'static [u8],
    source: Option<Arc<dyn Source>>,
}

impl Bytes {
    /// Takes over a source.
    pub fn new(source: impl Source) -> Self {
        let source: Arc<dyn Source> = Arc::new(source);
        // SAFETY: the source never moves, is never borrowed mutably and outlives every copy of the slice, so
        // this shared borrow of it stays valid.
        let slice = unsafe { &*core::ptr::from_ref(source.bytes()) };
        Self { slice, source: Some(source) }
    }

    /// The bytes in `range`, if they exist.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        Some(Self { slice: self.slice.get(range)?, source: self.source.clone() })
    }

    /// A handle on `part`, if that was borrowed from these bytes.
    pub fn part(&self, part: &[u8]) -> Option<Self> {
        if part.is_empty() {
            return Some(Self::default());
        }
        let start = part.as_ptr().addr().checked_sub(self.as_ptr().addr())?;
        self.slice(start..start.checked_add(part.len())?)
    }

    /// Lets the system drop these bytes' pages, if they are mapped from a file. They stay readable.
    ///
    /// Call it after making a packed copy of a weight.
    pub fn release(&self) {
        if let Some(source) = &self.source {
            source.release(self);
        }
    }

    /// Fails if the bytes are mapped from a file that has changed since.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        self.mapped_file().map_or(Ok(()), MappedFile::check)
    }

    #[inline]
    pub(crate) fn mapped_file(&self) -> Option<&dyn MappedFile> {
        self.source.as_ref().filter(|_| HOSTED)?.mapped_file()
    }
}

// SAFETY: the slice is fixed, as is a buffer's, and only a source with a mapped file can change under it.
unsafe impl Owner for Bytes {
    type Blank = Buffer;

    #[inline]
    fn blank(&self, len: usize) -> Result<Option<Buffer>, FormatError> {
        let Some(file) = self.mapped_file() else { return Ok(None) };
        let mut blank = Buffer::zeroed(len).map_err(|_| FormatError::NoRoom)?;
        file.keep_sparse(&mut blank);
        Ok(Some(blank))
    }
}

impl From<&'static [u8]> for Bytes {
    fn from(slice: &'static [u8]) -> Self {
        Self { slice, source: None }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.slice
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Bytes({})", self.len())
    }
}
