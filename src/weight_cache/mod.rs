//! Keeps packed weights in a file, and maps them from there at later starts.
//!
//! Each layer is found by a digest of its weights, and checked before use. So no timestamp is trusted, and whatever
//! is missing, stale or damaged is simply packed again.

mod format;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use pteron_runtime::{Buffer, Fill, Parallel, Serial, WeightCache};

use self::format::{Entry, digest};
use crate::replace::Replacement;
use crate::{Bytes, Result, bail, file};

/// The cache file, while a method or a group of them is being loaded.
pub(crate) struct Cache {
    path: PathBuf,
    owner: u64,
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
}

impl Cache {
    /// `None`, after a warning, if the path names some other file.
    pub fn open(path: &Path, methods: &[&str]) -> Result<Option<Self>> {
        // Through a link, it is the target that is replaced.
        let (shown, path) = (path.display(), fs::canonicalize(path).unwrap_or_else(|_| path.into()));
        let saved = match fs::metadata(&path) {
            Ok(found) if !found.is_file() => {
                bail!(Io, "the weight cache {shown} is not a regular file; name one")
            }
            Ok(_) => match file::map(&path)? {
                bytes if format::is_cache(&bytes) => format::read(&bytes).unwrap_or_default(),
                _ => {
                    log::warn!(
                        "{shown} is not a weight cache, so it is left as it is; delete it or name another file"
                    );
                    return Ok(None);
                }
            },
            Err(_) if path.file_name().is_some() && path.parent().is_some_and(is_folder) => Vec::new(),
            Err(_) => bail!(Io, "the weight cache \"{shown}\" must be a file in a folder that exists"),
        };
        let owner = digest(&methods.iter().map(|name| name.as_bytes()).collect::<Vec<_>>(), &Serial) as u64;
        let positions = saved.iter().enumerate().map(|(position, entry)| (entry.key, position)).collect();
        Ok(Some(Self { path, owner, saved, positions, used: Mutex::default() }))
    }

    fn used(&self) -> MutexGuard<'_, Used> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Replaces the file, if anything had to be packed. The method works without it, so failing is only a warning.
    pub fn save(&self) {
        let Used { mut entries, positions, any_packed } = std::mem::take(&mut *self.used());
        if !any_packed {
            return;
        }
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
            Some(entry) => entry.clone(),
            None => {
                let bytes = Buffer::filled(len, fill)?;
                used.any_packed = true;
                Entry { key, checksum: digest(&[&bytes], threads), owner: self.owner, bytes }
            }
        };
        let position = used.entries.len();
        used.positions.insert(key, position);
        used.entries.push(entry.clone());
        Ok(entry.bytes)
    }
}

fn is_folder(path: &Path) -> bool {
    path.as_os_str().is_empty() || path.is_dir()
}

/// Does not wait for the disk: after a power cut the checksums reject whatever did not reach it.
fn replace(path: &Path, entries: &[Entry]) -> io::Result<()> {
    let mut file = Replacement::create(path)?;
    format::write(entries, &mut file)?;
    file.finish_unsynced()?.put_in_place()
}
