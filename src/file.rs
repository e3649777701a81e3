//! Gets a file's bytes, by mapping it where that is possible.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memmap2::{Mmap, MmapOptions};

use crate::{Bytes, Result, Source, bail, error};

struct Mapping(Mmap);

impl Source for Mapping {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[cfg(unix)]
    fn release(&self, part: &[u8]) {
        const HUGE_PAGE: usize = 2 << 20;
        let offset = part.as_ptr().addr().wrapping_sub(self.0.as_ptr().addr());
        if offset.checked_add(part.len()).is_some_and(|end| end <= self.0.len()) && !part.is_empty() {
            // Reading a page can map the whole huge page around it, which beside a large weight is worth dropping.
            let unit = if part.len() >= HUGE_PAGE / 4 { HUGE_PAGE } else { 1 };
            let start = offset / unit * unit;
            let end = (offset + part.len()).next_multiple_of(unit).min(self.0.len());
            // SAFETY: the mapping is a read-only view of a file, so dropped pages come back with the same bytes.
            // The call is only a hint, and may fail.
            _ = unsafe {
                self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, start, end - start)
            };
        }
    }
}

/// Maps a regular file. A pipe, or a file on a system that cannot map it, is read instead.
pub(crate) fn map(path: &Path) -> Result<Bytes> {
    let file = open(path)?;
    // SAFETY: the bytes stay as they are unless someone changes the file, which `Program::open` rules out.
    match unsafe { Mmap::map(&file) } {
        Ok(mapping) if !mapping.is_empty() => Ok(Bytes::new(Mapping(mapping))),
        _ => read_all(file, path),
    }
}

/// Maps `len` bytes of an open file from `offset`, or all the rest. The file may be closed afterwards.
pub fn map_range(file: &File, offset: u64, len: Option<u64>) -> Result<Bytes> {
    let failed = |why: io::Error| error!(Io, "cannot map the open file: {why}");
    let size = file.metadata().map_err(failed)?.len();
    let len = len.unwrap_or(size.saturating_sub(offset));
    // Touching a mapped page past the end of a file kills the process.
    let within = offset.checked_add(len).is_some_and(|end| end <= size);
    let Some(len) = usize::try_from(len).ok().filter(|&len| within && len > 0) else {
        bail!(Io, "the open file has {size} bytes, so it has no model in {len} bytes at offset {offset}");
    };
    // SAFETY: as in `map`.
    let mapping = unsafe { MmapOptions::new().offset(offset).len(len).map(file) };
    Ok(Bytes::new(Mapping(mapping.map_err(failed)?)))
}

pub(crate) fn read(path: &Path) -> Result<Bytes> {
    read_all(open(path)?, path)
}

fn open(path: &Path) -> Result<File> {
    if path.is_dir() {
        bail!(Io, "{} is a folder; name a file in it", path.display());
    }
    File::open(path).map_err(|why| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "{} does not exist; check the path", path.display()),
        _ => error!(Io, "cannot open {}: {why}", path.display()),
    })
}

fn read_all(mut file: File, path: &Path) -> Result<Bytes> {
    // A device such as /dev/zero never ends, so only something that starts like a program or its data is read on.
    let mut bytes = Vec::new();
    let head = file.by_ref().take(4096).read_to_end(&mut bytes);
    let is_ours = matches!(bytes.get(4..6), Some(b"ET" | b"FT"));
    head.and_then(|len| if is_ours { file.read_to_end(&mut bytes) } else { Ok(len) })
        .map_err(|why| error!(Io, "cannot read {}: {why}", path.display()))?;
    Ok(bytes.into())
}
