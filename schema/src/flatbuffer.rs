//! A verified flatbuffer whose tables stay as they were verified, even if its file changes.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::ops::{DerefMut, Range};

use crate::verifier::{self, Root};
use crate::{FormatError, pte, xnn};

/// What keeps a file's bytes alive.
///
/// # Safety
///
/// `as_ref` must always give the same slice, and so must a blank. If the slice's contents can change, as a mapped
/// file's can, [`blank`](Self::blank) must not give `Ok(None)`.
pub unsafe trait Owner: AsRef<[u8]> {
    /// Private memory.
    type Blank: DerefMut<Target = [u8]>;

    /// `len` zeros to copy tables into, which cost nothing until they are written. `None` if no copy is needed.
    fn blank(&self, len: usize) -> Result<Option<Self::Blank>, FormatError>;
}

/// The part of a file that is a flatbuffer with root `T`.
pub(crate) struct Flatbuffer<B: Owner, T> {
    pub file: B,
    pub range: Range<usize>,
    /// Everything but the blobs, at the same offsets.
    copy: Option<B::Blank>,
    root: PhantomData<fn() -> T>,
}

impl<B: Owner, T: Root> Flatbuffer<B, T> {
    /// `range` must lie in the file.
    pub fn verify(file: B, range: Range<usize>) -> Result<Self, FormatError> {
        let mut copy = file.blank(range.len())?;
        verifier::check(&file.as_ref()[range.clone()], copy.as_deref_mut(), T::FIELDS)?;
        Ok(Self { file, range, copy, root: PhantomData })
    }

    fn tables(&self) -> &[u8] {
        self.copy.as_deref().unwrap_or_else(|| &self.file.as_ref()[self.range.clone()])
    }

    /// Where in the file a vector of these tables lies.
    pub fn locate(&self, vector: &[u8]) -> Range<usize> {
        if vector.is_empty() {
            return 0..0;
        }
        // The vector may lie in the copy, where a blob is mostly zeros. Its offset is the same in the file.
        let offset = vector.as_ptr().addr().wrapping_sub(self.tables().as_ptr().addr());
        let start = offset.wrapping_add(self.range.start);
        start..start.wrapping_add(vector.len())
    }
}

impl<B: Owner> Flatbuffer<B, pte::Program<'static>> {
    pub fn root(&self) -> pte::Program<'_> {
        // SAFETY: `verify` checked these bytes as this root, and by `Owner`'s contract they have not changed.
        unsafe { flatbuffers::root_unchecked::<pte::Program>(self.tables()) }
    }
}

impl<B: Owner> Flatbuffer<B, xnn::Graph<'static>> {
    pub fn root(&self) -> xnn::Graph<'_> {
        // SAFETY: as above.
        unsafe { flatbuffers::root_unchecked::<xnn::Graph>(self.tables()) }
    }
}
