//! A file's pages as a [`Source`].
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::{Mmap, MmapOptions};
use pteron_runtime::MappedFile;

use super::changes::Changes;
use crate::{Bytes, Result, Source, ensure};

#[cfg(unix)]
const HUGE_PAGE: usize = 2 << 20;

struct Mapping {
    pages: Mmap,
    changes: Changes,
    complaint: String,
}

/// Maps `len` bytes from `offset`, or all the rest. `complaint` is the error once the file has changed.
pub(super) fn map(file: &File, offset: u64, len: Option<u64>, complaint: String) -> io::Result<Bytes> {
    let metadata = file.metadata()?;
    let size = metadata.len();
    let len = len.unwrap_or(size.saturating_sub(offset));
    // Touching a mapped page past the end of a file kills the process.
    let within = offset.checked_add(len).is_some_and(|end| end <= size);
    let Some(mapped_len) = usize::try_from(len).ok().filter(|&len| within && len > 0) else {
        return Err(io::Error::other(format!(
            "it has {size} bytes, so no model in {len} bytes at offset {offset}"
        )));
    };
    let changes = Changes::from_now(file.try_clone()?, &metadata, offset..offset + len)?;
    // SAFETY: someone may change the file. So whatever is read unchecked is first copied out, the rest is only
    // numbers, and each load and run looks for a change before and afterwards.
    let pages = unsafe { MmapOptions::new().offset(offset).len(mapped_len).map(file) }?;
    Ok(Bytes::new(Mapping { pages, changes, complaint }))
}

impl Source for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.pages
    }

    #[cfg(unix)]
    fn release(&self, part: &[u8]) {
        let pages = &self.pages;
        let offset = part.as_ptr().addr().wrapping_sub(pages.as_ptr().addr());
        if offset.checked_add(part.len()).is_some_and(|end| end <= pages.len()) && !part.is_empty() {
            // Reading a page can map the whole huge page around it, which beside a large weight is worth dropping.
            let unit = if part.len() >= HUGE_PAGE / 4 { HUGE_PAGE } else { 1 };
            let start = offset / unit * unit;
            let end = (offset + part.len()).next_multiple_of(unit).min(pages.len());
            // SAFETY: the mapping is a read-only view of a file, so dropped pages come back with the same bytes.
            // The call is only a hint, and may fail.
            _ = unsafe {
                pages.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start)
            };
        }
    }

    fn mapped_file(&self) -> Option<&dyn MappedFile> {
        Some(self)
    }
}

impl MappedFile for Mapping {
    fn check(&self) -> Result<()> {
        ensure!(!self.changes.any(), Io, "{}", self.complaint);
        Ok(())
    }

    /// With huge pages, a few bytes of tables beside each weight would take as much memory as the weights.
    fn keep_sparse(&self, _memory: &mut [u8]) {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if let Some(whole) = _memory.get_mut(_memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE..)
            && let len @ 1.. = whole.len() / HUGE_PAGE * HUGE_PAGE
        {
            // SAFETY: the pages are ours, and the hint does not change what they hold.
            _ = unsafe { libc::madvise(whole.as_mut_ptr().cast(), len, libc::MADV_NOHUGEPAGE) };
        }
    }
}

/// The most bytes that this process may write to a file. One more would kill it.
#[cfg(unix)]
pub(crate) fn size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes one `rlimit`, or fails and writes nothing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur as _
}
