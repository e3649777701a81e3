//! Files that are mapped, and that someone could therefore change under a method.

use alloc::vec::Vec;

use crate::hosted::IfHosted;
use crate::{Bytes, Result};

/// The file behind a [`Source`](crate::Source).
pub trait MappedFile {
    /// Fails if the file's contents have changed since it was mapped. Otherwise it allocates nothing.
    fn check(&self) -> Result<()>;

    /// A hint that little of this memory, which is for a copy of the file's tables, will be written.
    fn keep_sparse(&self, memory: &mut [u8]);
}

/// The mapped files that a program or a method reads.
#[derive(Clone, Default)]
pub(crate) struct MappedFiles(IfHosted<Vec<Bytes>>);

impl MappedFiles {
    /// Does nothing unless the bytes are mapped.
    #[inline]
    pub fn add(&mut self, bytes: &Bytes) {
        if let Some(files) = self.0.get_mut().filter(|_| bytes.mapped_file().is_some()) {
            files.push(bytes.clone());
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        let Some(files) = self.0.get() else { return Ok(()) };
        files.iter().try_for_each(Bytes::check)
    }
}
