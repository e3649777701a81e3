//! Keeps packed weights in a file, and maps them from there at later starts.
//!
//! Each layer is found by a digest of its weights, and checked before use. So no timestamp is trusted, and whatever
//! is missing, stale or damaged is simply packed again.

mod format;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pteron_parallel::Pool;
use pteron_runtime::{Buffer, Fill, Parallel, Serial, WeightCache};

use self::format::{Entry, digest};
use crate::replace::Replacement;
use crate::{Bytes, Result, Source, file};

/// The layers that no file had, by key and length. Instances share them even if no file ever will.
static ON_HEAP: Pool<(u128, usize), Packed> = Pool::new();

struct Packed {
    bytes: Bytes,
    checksum: u128,
}

/// Keeps a layer in the pool.
struct Held(Arc<Packed>);

impl Source for Held {
    fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }
}

/// The cache file, while a method or a group of them is being loaded.
pub(crate) struct Cache {
    path: PathBuf,
    owner: u64,
    file: Bytes,
    /// The file's entries, and their positions by key.
    saved: Vec<Entry>,
    positions: HashMap<u128, usize>,
    used: Mutex<Used>,
}

/// What this load has asked for.
#[derive(Default)]
struct Used {
    entries: Vec<Entry>,
    positions: HashMap<u128, usize>,
    any_packed: bool,
    any_mapped: bool,
}

impl Cache {
    /// `None`, after a warning, if the path is of no use as a cache.
    pub fn open(path: &Path, methods: &[&str]) -> Option<Self> {
        let warn = |why: &io::Error| log::warn!("the weight cache \"{}\" is not used: {why}", path.display());
        let (file, saved) = read(path).inspect_err(warn).ok()?;
        let owner = digest(&methods.iter().map(|name| name.as_bytes()).collect::<Vec<_>>(), &Serial) as u64;
        let positions = saved.iter().enumerate().map(|(position, entry)| (entry.key, position)).collect();
        Some(Self { path: path.into(), owner, file, saved, positions, used: Mutex::default() })
    }

    /// If not, what was loaded from it cannot be trusted, and a warning says so.
    pub fn is_unchanged(&self) -> bool {
        let warn = |_: &_| log::warn!("the weight cache {} changed, so it is not used", self.path.display());
        self.file.check().inspect_err(warn).is_ok()
    }

    fn used(&self) -> MutexGuard<'_, Used> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the file, if anything had to be packed. The method works without it, so failing is only a warning.
    pub fn save(&self) {
        let Used { mut entries, positions, any_packed, .. } = std::mem::take(&mut *self.used());
        if !any_packed {
            return;
        }
        // This owner's entries that were not asked for are stale. Dropping them keeps the file from growing with each
        // export.
        let is_anothers = |entry: &&Entry| entry.owner != self.owner && !positions.contains_key(&entry.key);
        entries.extend(self.saved.iter().filter(is_anothers).cloned());
        if let Err(why) = replace(&self.path, &entries) {
            log::warn!("cannot write the weight cache {}: {why}", self.path.display());
        }
    }
}

impl WeightCache for Cache {
    fn packed(&self, sources: &[&[u8]], len: usize, threads: &dyn Parallel, fill: Fill) -> Result<Bytes> {
        let (key, mut used) = (digest(sources, threads), self.used());
        if let Some(entry) =
            used.positions.get(&key).map(|&at| &used.entries[at]).filter(|e| e.bytes.len() == len)
        {
            return Ok(entry.bytes.clone());
        }
        let is_sound =
            |entry: &&Entry| entry.bytes.len() == len && digest(&[&entry.bytes], threads) == entry.checksum;
        let entry = match self.positions.get(&key).map(|&at| &self.saved[at]).filter(is_sound) {
            Some(entry) => {
                used.any_mapped = true;
                entry.clone()
            }
            None => {
                let mut pack = || {
                    Buffer::filled(len, fill)
                        .map(|bytes| Packed { checksum: digest(&[&bytes], threads), bytes })
                };
                let packed = ON_HEAP.get_or_make((key, len), || pack().map(Arc::new))?;
                used.any_packed = true;
                Entry { key, checksum: packed.checksum, owner: self.owner, bytes: Bytes::new(Held(packed)) }
            }
        };
        let position = used.entries.len();
        used.positions.insert(key, position);
        used.entries.push(entry.clone());
        Ok(entry.bytes)
    }

    fn file(&self) -> Option<Bytes> {
        // A method that maps nothing from the file must not fail when that changes.
        self.used().any_mapped.then(|| self.file.clone())
    }
}

/// The file and its entries. With none, it must at least be possible to write it.
fn read(path: &Path) -> io::Result<(Bytes, Vec<Entry>)> {
    let refuse = |why: &str| Err(io::Error::other(why));
    let file = match fs::metadata(path) {
        Ok(found) if !found.is_file() => return refuse("it is not a regular file; name one"),
        Ok(found) if found.len() == 0 => Bytes::default(),
        Ok(_) => {
            let shown = path.display();
            let complaint =
                format!("the weight cache {shown} changed while it was in use; load the method again");
            file::map_whole(&File::open(path)?, complaint)?
        }
        Err(why) if why.kind() == io::ErrorKind::NotFound => Bytes::default(),
        Err(why) => return Err(why),
    };
    if !format::is_cache(&file) {
        return refuse("it is not a weight cache, so it is left as it is; delete it or name another file");
    }
    let saved = format::read(&file).unwrap_or_default();
    // A trial, which leaves nothing behind. If the file can never be written, hashing every weight would be wasted.
    if saved.is_empty() {
        Replacement::create(path).map_err(|why| match why.kind() {
            io::ErrorKind::NotFound => io::Error::other("it must be a file in a folder that exists"),
            _ => io::Error::other(format!("it cannot be written: {why}")),
        })?;
    }
    Ok((file, saved))
}

/// Does not wait for the disk: after a power cut the checksums reject whatever did not reach it.
fn replace(path: &Path, entries: &[Entry]) -> io::Result<()> {
    #[cfg(unix)]
    if format::len(entries) > file::size_limit() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut file = Replacement::create(path)?;
    format::write(entries, &mut file)?;
    file.finish_unsynced()?.put_in_place()
}
