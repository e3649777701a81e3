//! Finds and reads a tokenizer's files.

use std::path::{Path, PathBuf};

use pteron::{Result, ensure, error};

use crate::generate::guard::afford;

/// The largest tokenizers in use have a quarter of this.
const MAX_BYTES: u64 = 128 << 20;

/// About how many times its size a file takes in memory while it is parsed.
const PARSED: u64 = 16;

/// What even the smallest JSON object takes.
const OBJECT: u64 = 700;

pub(super) fn locate(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let mut paths =
        ["tokenizer.json", "tokenizer.model", "tokenizer.bin"].into_iter().map(|name| path.join(name));
    paths.find(|path| path.exists()).ok_or_else(|| {
        error!(NotFound, "{} has no tokenizer.json, tokenizer.model or tokenizer.bin", path.display())
    })
}

pub(super) fn read(path: &Path, max_memory: u64) -> Result<Vec<u8>> {
    let name = path.display();
    let failed = |why| error!(Io, "cannot read {name}: {why}");
    ensure!(path.exists(), Io, "{name} does not exist; check the path");
    ensure!(path.is_file(), Io, "{name} is not a regular file");
    let len = path.metadata().map_err(failed)?.len();
    ensure!(
        len <= MAX_BYTES,
        Limit,
        "{name} has over 128 MiB, so it is not a tokenizer's file; check the path"
    );
    afford(format_args!("reading {name}"), len * PARSED, max_memory)?;
    let bytes = std::fs::read(path).map_err(failed)?;
    let objects = bytes.iter().filter(|&&byte| byte == b'{').count() as u64;
    afford(format_args!("reading {name}"), len * PARSED + objects * OBJECT, max_memory)?;
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        InvalidInput,
        "{name} is a Git LFS pointer; fetch the real file with `git lfs pull`"
    );
    Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).map(Vec::from).unwrap_or(bytes))
}
