//! The files that the command uses. Each is claimed before any work, so that no output can replace another of them.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pteron::{Result, bail};

/// The same for all the names of one file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity {
    #[cfg(unix)]
    Inode(u64, u64),
    Path(PathBuf),
}

struct Claim {
    path: PathBuf,
    /// The option that writes the file, unless it is read.
    writer: Option<&'static str>,
    /// For a file that is read in place, how it was at first.
    mapped: Option<Metadata>,
}

fn claims() -> MutexGuard<'static, BTreeMap<Identity, Claim>> {
    static CLAIMS: Mutex<BTreeMap<Identity, Claim>> = Mutex::new(BTreeMap::new());
    CLAIMS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn read(path: &Path) -> Result<()> {
    add(Claim { path: path.into(), writer: None, mapped: None })
}

/// A file that is read in place, and so must stay as it is.
pub fn map(path: &Path) -> Result<()> {
    add(Claim { path: path.into(), writer: None, mapped: fs::metadata(path).ok() })
}

pub fn write(option: &'static str, path: &Path) -> Result<()> {
    add(Claim { path: path.into(), writer: Some(option), mapped: None })
}

fn add(new: Claim) -> Result<()> {
    let Some(identity) = identify(&new.path) else { return Ok(()) };
    let mut claims = claims();
    let Some(old) = claims.get_mut(&identity) else {
        claims.insert(identity, new);
        return Ok(());
    };
    let (first, second) = (old.path.display(), new.path.display());
    let replaces = |option, output, input| {
        bail!(
            InvalidInput,
            "{option} {output} would replace {input}, which this command reads; name another file"
        )
    };
    match (old.writer, new.writer) {
        (None, None) => {
            old.mapped = old.mapped.take().or(new.mapped);
            Ok(())
        }
        (Some(option), None) => replaces(option, first, second),
        (None, Some(option)) => replaces(option, second, first),
        (Some(one), Some(other)) => {
            bail!(InvalidInput, "{one} {first} and {other} {second} are the same file; give each its own")
        }
    }
}

/// Fails if a mapped file was written to. One that was replaced by a rename is still there for us.
pub fn ensure_unchanged() -> Result<()> {
    let stamp = |metadata: &Metadata| (metadata.len(), metadata.modified().ok());
    for (identity, Claim { path, mapped, .. }) in claims().iter() {
        if let Some(before) = mapped
            && fs::metadata(path).is_ok_and(|now| stamp(&now) != stamp(before))
            && identify(path).as_ref() == Some(identity)
        {
            bail!(Io, "{} was changed while it was in use; {CURE}", path.display());
        }
    }
    Ok(())
}

pub const CURE: &str =
    "run the command again, and replace a file that is in use by renaming a new one onto it";

/// A pipe, a device or a folder has none, as it is never replaced.
fn identify(path: &Path) -> Option<Identity> {
    let path = resolve(path);
    match fs::metadata(&path) {
        Ok(metadata) if !metadata.is_file() => None,
        #[cfg(unix)]
        Ok(metadata) => {
            use std::os::unix::fs::MetadataExt;
            Some(Identity::Inode(metadata.dev(), metadata.ino()))
        }
        _ => Some(Identity::Path(fs::canonicalize(&path).unwrap_or(path))),
    }
}

/// Where a path leads. Unlike with `fs::canonicalize`, neither the file nor its folders need exist yet.
fn resolve(path: &Path) -> PathBuf {
    fn walk(mut place: PathBuf, path: &Path, links_left: &mut u32) -> PathBuf {
        for part in path.components() {
            let next = place.join(part);
            match (part, fs::read_link(&next)) {
                (Component::CurDir, _) => {}
                (Component::ParentDir, _) => _ = place.pop(),
                (_, Ok(target)) if *links_left > 0 => {
                    *links_left -= 1;
                    place = walk(place, &target, links_left);
                }
                _ => place = next,
            }
        }
        place
    }
    if path.exists() { path.into() } else { walk(std::env::current_dir().unwrap_or_default(), path, &mut 40) }
}
