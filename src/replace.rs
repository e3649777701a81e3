//! Writes a file that appears whole or not at all. It serves pteron's own crates: it is not part of the stable API.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use tempfile::{Builder, NamedTempFile, TempPath};

/// The new contents of a file. Until [`Finished::put_in_place`], the path keeps what it had, and dropping this
/// leaves nothing behind. On Linux the contents have no name meanwhile, so not even a kill does.
pub struct Replacement {
    file: BufWriter<File>,
    place: Place,
    path: PathBuf,
}

/// Where the contents are while they are written.
enum Place {
    /// A pipe or a device is written to, never replaced.
    Final,
    Unnamed,
    Beside(TempPath),
}

impl Replacement {
    /// Starts to replace or create `path`. A file keeps its permissions, and a link keeps pointing at its file.
    pub fn create(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            let file = BufWriter::new(File::options().write(true).open(path)?);
            return Ok(Self { file, place: Place::Final, path: path.into() });
        }
        let path = target(path)?;
        let (file, place) = match unnamed::create(folder(&path)) {
            Ok(file) => (file, Place::Unnamed),
            Err(_) => {
                let (file, name) = beside(&path, |name| File::create_new(name))?.into_parts();
                (file, Place::Beside(name))
            }
        };
        if let Some(metadata) = existing {
            file.set_permissions(metadata.permissions())?;
        }
        Ok(Self { file: BufWriter::new(file), place, path })
    }

    /// Ends the contents and waits until they are on the disk, as some file systems report a full one only then.
    pub fn finish(self) -> io::Result<Finished> {
        let finished = self.finish_unsynced()?;
        if let Some(file) = finished.file.as_ref().filter(|_| !matches!(finished.place, Place::Final)) {
            file.sync_data()?;
        }
        Ok(finished)
    }

    /// Ends contents that are checked when they are read, and so need not outlast a power cut.
    pub fn finish_unsynced(self) -> io::Result<Finished> {
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error)?;
        Ok(Finished { file: Some(file), place: self.place, path: self.path })
    }
}

/// Replaces or creates a file by what `fill` writes.
pub fn save(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> crate::Result<()> {
    let write = |mut file: Replacement| fill(&mut file).and_then(|()| file.finish()?.put_in_place());
    Replacement::create(path)
        .and_then(write)
        .map_err(|why| crate::error!(Io, "cannot write {}: {why}", path.display()))
}

impl Write for Replacement {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whole contents that wait to be put in place, say until those of other files are whole too.
#[must_use = "the file is only replaced by `put_in_place`"]
pub struct Finished {
    file: Option<File>,
    place: Place,
    path: PathBuf,
}

impl Finished {
    /// Closes the file, for a caller that has more waiting than a process may keep open. The contents get a hidden
    /// name beside the path, which a kill would leave behind.
    pub fn close(&mut self) -> io::Result<()> {
        if let (Some(file), Place::Unnamed) = (&mut self.file, &self.place) {
            let name = match beside(&self.path, |name| unnamed::link(file, name)) {
                Ok(link) => link.into_temp_path(),
                // Linking needs /proc, and a sandbox may forbid it.
                Err(_) => {
                    let mut copy = beside(&self.path, |name| File::create_new(name))?;
                    copy.as_file().set_permissions(file.metadata()?.permissions())?;
                    file.rewind()?;
                    io::copy(file, copy.as_file_mut())?;
                    copy.as_file().sync_data()?;
                    copy.into_temp_path()
                }
            };
            self.place = Place::Beside(name);
        }
        self.file = None;
        Ok(())
    }

    /// Makes the path name the new contents. Whoever has the old file open or mapped keeps it as it was.
    pub fn put_in_place(mut self) -> io::Result<()> {
        // A link cannot replace a file, so that takes a name of its own and a rename.
        if let (Some(file), Place::Unnamed) = (&self.file, &self.place)
            && unnamed::link(file, &self.path).is_ok()
        {
            return Ok(());
        }
        self.close()?;
        match self.place {
            Place::Beside(name) => Ok(name.persist(&self.path)?),
            Place::Final | Place::Unnamed => Ok(()),
        }
    }
}

/// Follows links to the file that they name, which need not exist yet.
fn target(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path = folder(&path).join(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its links form a loop"))
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Makes something with a random hidden name in the folder of `path`, to be removed when it is dropped.
fn beside<T>(path: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<NamedTempFile<T>> {
    let mut tracked = TRACKED.get().map(|names| names.lock().unwrap_or_else(PoisonError::into_inner));
    let made = Builder::new().prefix(".pteron-").suffix(".partial").make_in(folder(path), make)?;
    tracked.iter_mut().for_each(|names| names.push(made.path().into()));
    Ok(made)
}

static TRACKED: OnceLock<Mutex<Vec<PathBuf>>> = OnceLock::new();

/// Remembers each hidden name from now on, for a process that may have to end without unwinding.
pub fn track_all() {
    TRACKED.get_or_init(Mutex::default);
}

/// Removes the hidden files since [`track_all`], and blocks whoever would make another. The process must end next.
pub fn abandon_all() {
    let Some(names) = TRACKED.get() else { return };
    let names = names.lock().unwrap_or_else(PoisonError::into_inner);
    names.iter().for_each(|name| _ = fs::remove_file(name));
    std::mem::forget(names);
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, io};

    pub fn create(folder: &Path) -> io::Result<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        Ok(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666))?.into())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let open = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(rustix::fs::linkat(CWD, open.as_str(), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finished(path: &Path, text: &str) -> Finished {
        let mut file = Replacement::create(path).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.finish().unwrap()
    }

    #[test]
    fn nothing_changes_until_the_contents_are_put_in_place() {
        let folder = tempfile::tempdir().unwrap();
        let [old, new, closed, dropped] = ["a", "b", "c", "d"].map(|name| folder.path().join(name));
        fs::write(&old, "old").unwrap();
        let mut waiting = [&old, &new, &closed].map(|path| finished(path, "new"));
        waiting[2].close().unwrap();
        finished(&dropped, "new").close().unwrap();
        assert_eq!(fs::read(&old).unwrap(), b"old");
        assert!(!new.exists() && !closed.exists());
        waiting.into_iter().for_each(|file| file.put_in_place().unwrap());
        for path in [old, new, closed] {
            assert_eq!(fs::read(path).unwrap(), b"new");
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_kill_would_leave_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let _waiting = finished(&folder.path().join("a"), "new");
        let leftovers = usize::from(unnamed::create(folder.path()).is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), leftovers);
    }

    #[test]
    #[cfg(unix)]
    fn links_and_permissions_are_kept() {
        use std::os::unix::fs::{PermissionsExt, symlink};
        let folder = tempfile::tempdir().unwrap();
        let [link, file] = ["link", "file"].map(|name| folder.path().join(name));
        symlink("file", &link).unwrap();
        finished(&link, "first").put_in_place().unwrap();
        fs::set_permissions(&file, PermissionsExt::from_mode(0o600)).unwrap();
        finished(&link, "second").put_in_place().unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&file).unwrap(), b"second");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    }
}
