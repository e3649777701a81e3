//! Reads and writes whole files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use pteron::{Bytes, Result, bail, ensure, error};

/// The most that is read from a pipe or a device, which may never end.
const MAX_STREAM: u64 = 1 << 30;

/// The file's extension, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn read(path: &Path) -> Result<Bytes> {
    let name = path.display();
    let failed = |why: io::Error| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "{name} does not exist; check the path"),
        _ => error!(Io, "cannot read {name}: {why}"),
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    ensure!(!metadata.is_dir(), Io, "{name} is a folder; name a file in it");
    if metadata.is_file() {
        return Ok(fs::read(path).map_err(failed)?.into());
    }
    read_stream(File::open(path).map_err(failed)?, name)
}

pub fn read_stream(stream: impl Read, name: impl std::fmt::Display) -> Result<Bytes> {
    let mut bytes = Vec::new();
    let len = stream
        .take(MAX_STREAM)
        .read_to_end(&mut bytes)
        .map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
    ensure!((len as u64) < MAX_STREAM, Limit, "{name} streams more than 1 GiB; save it to a file first");
    Ok(bytes.into())
}

/// Text in UTF-8, or in the encoding that its byte order mark names.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Writes a file that appears whole or not at all.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    match replace(path, bytes) {
        Err(why) if why.kind() == io::ErrorKind::NotFound => {
            bail!(Io, "cannot write {}: its folder does not exist", path.display())
        }
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => {
            bail!(Io, "cannot write {}: {}", path.display(), why.kind())
        }
        _ => Ok(()),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let _others_wait = pause_writing();
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or a device is written to, never replaced.
        return File::options().write(true).open(path)?.write_all(bytes);
    }
    // A link keeps pointing at its file.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(metadata) = existing {
        file.as_file().set_permissions(metadata.permissions())?;
    }
    file.write_all(bytes)?;
    // Some file systems report a full disk only now.
    file.as_file().sync_data()?;
    file.persist(&path)?;
    Ok(())
}

/// Prints to stdout. A reader that has gone away, as `head` does, is not an error.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    print_while_read(text).map(drop)
}

/// Like [`print`], and says whether the reader is still there.
pub fn print_while_read(text: impl std::fmt::Display) -> Result<bool> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => bail!(Io, "cannot write the output: {why}"),
        result => Ok(result.is_ok()),
    }
}

/// Waits until no file is being replaced, and keeps it so while the result lives.
pub fn pause_writing() -> impl Sized {
    static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    WRITING.lock()
}
