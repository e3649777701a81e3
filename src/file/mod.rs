//! Gets a file's bytes, by mapping it where that is possible.

mod changes;
mod mapping;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

#[cfg(unix)]
pub(crate) use self::mapping::size_limit;
use crate::{Bytes, Result, bail, error};

/// What to do about a model that has changed.
const CURE: &str =
    "open it again. To replace a file that is in use, write a new one and rename it over the old";

/// Maps a regular file. A pipe, or a file on a system that cannot map it, is read instead.
pub(crate) fn map(path: &Path) -> Result<Bytes> {
    let file = open(path)?;
    let complaint = format!("{} changed while it was in use; {CURE}", path.display());
    map_whole(&file, complaint).or_else(|_| read_all(file, path))
}

/// Maps all of a file that is not empty. `complaint` is the error once it has changed.
pub(crate) fn map_whole(file: &File, complaint: String) -> io::Result<Bytes> {
    mapping::map(file, 0, None, complaint)
}

/// Maps `len` bytes of an open file from `offset`, or all the rest. The file may be closed afterwards.
pub fn map_range(file: &File, offset: u64, len: Option<u64>) -> Result<Bytes> {
    let complaint = format!("the file that was given by its descriptor changed while it was in use; {CURE}");
    mapping::map(file, offset, len, complaint).map_err(|why| error!(Io, "cannot map the open file: {why}"))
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
