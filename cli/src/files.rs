//! Reads files and prints, with errors that name the cause.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use encoding_rs::UTF_8;
use pteron::{Bytes, Result, bail, ensure, error};

use crate::{claims, memory};

/// The most that is read from a pipe or a device, which may never end.
const MAX_STREAM: u64 = 1 << 30;
/// What a parser's tree of JSON or TOML may take for each byte of the text.
const TREE_BYTES_PER_BYTE: u64 = 24;

/// The file's extension, in lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub fn read(path: &Path) -> Result<Bytes> {
    claims::read(path)?;
    let name = path.display();
    let failed = |why: io::Error| match why.kind() {
        io::ErrorKind::NotFound => error!(Io, "{name} does not exist; check the path"),
        _ => error!(Io, "cannot read {name}: {why}"),
    };
    let metadata = fs::metadata(path).map_err(failed)?;
    ensure!(!metadata.is_dir(), Io, "{name} is a folder; name a file in it");
    if metadata.is_file() {
        memory::ensure_allowed(metadata.len()).map_err(|why| why.within(format_args!("{name}")))?;
        return Ok(fs::read(path).map_err(failed)?.into());
    }
    read_stream(File::open(path).map_err(failed)?, name)
}

/// The same, where `-` is stdin.
pub fn read_or_stdin(path: &Path) -> Result<Bytes> {
    if path == "-" { read_stream(io::stdin(), "stdin") } else { read(path) }
}

/// A program or its data, read in place if the file can be mapped.
#[cfg(feature = "tools")]
pub fn map(path: &Path) -> Result<Bytes> {
    claims::map(path)?;
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    file.and_then(|file| pteron::foreign::map_range(&file, 0, None).ok()).map_or_else(|| read(path), Ok)
}

pub fn read_stream(stream: impl Read, name: impl std::fmt::Display) -> Result<Bytes> {
    let mut bytes = Vec::new();
    let len = stream
        .take(MAX_STREAM.min(memory::ceiling() + 1))
        .read_to_end(&mut bytes)
        .map_err(|why| error!(Io, "cannot read {name}: {why}"))? as u64;
    ensure!(len < MAX_STREAM, Limit, "{name} streams more than 1 GiB; save it to a file first");
    memory::ensure_allowed(len).map_err(|why| why.within(format_args!("{name}")))?;
    Ok(bytes.into())
}

/// A file of names or settings, in which every letter counts. `-` is stdin.
pub fn read_text(path: &Path) -> Result<String> {
    let (file, name) = (read_or_stdin(path)?, path.display());
    memory::ensure_room(file.len() as u64 * TREE_BYTES_PER_BYTE)
        .map_err(|why| why.within(format_args!("{name}")))?;
    let (text, _, is_damaged) = UTF_8.decode(&file);
    let text = with_newlines(text);
    if let Some(at) = text.find(|c| c == '\0' || (is_damaged && c == char::REPLACEMENT_CHARACTER)) {
        let line = 1 + text[..at].matches('\n').count();
        bail!(InvalidInput, "line {line} of {name} is not UTF-8 text; save the file as UTF-8");
    }
    Ok(text)
}

/// Text in UTF-8, or in the encoding that its byte order mark names.
pub fn decode(bytes: &[u8]) -> String {
    with_newlines(UTF_8.decode(bytes).0)
}

fn with_newlines(text: Cow<str>) -> String {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }
}

/// Prints to stdout. A reader that has gone away, as `head` does, is not an error.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    print_while_read(text).map(drop)
}

/// Like [`print`], and says whether the reader is still there.
pub fn print_while_read(text: impl std::fmt::Display) -> Result<bool> {
    print_with(|stdout| write!(stdout, "{text}"))
}

/// Like [`print_while_read`], for what is too long to hold.
pub fn print_with(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<bool> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match fill(&mut stdout).and_then(|()| stdout.flush()) {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => bail!(Io, "cannot write the output: {why}"),
        result => Ok(result.is_ok()),
    }
}
