//! Writes the command's files, so that all of them appear whole or none does.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use pteron::replace::{self, Finished, Replacement};
use pteron::{Error, Result, ensure, error};

use crate::claims;

/// Well under the 256 files that some systems let a process keep open.
const MAX_OPEN: usize = 100;

/// The folders that were made for files which are not in place yet, outermost first. Locked while files move.
fn new_folders() -> MutexGuard<'static, Vec<PathBuf>> {
    static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A path that has been claimed for writing.
pub struct OutputFile(PathBuf);

impl OutputFile {
    /// `option` is where the user named it.
    pub fn claim(option: &'static str, path: &Path) -> Result<Self> {
        let has_folder = path.parent().is_none_or(|folder| folder == "" || folder.is_dir());
        ensure!(has_folder, Io, "cannot write {}: its folder does not exist", path.display());
        ensure!(!path.is_dir(), Io, "{} is a folder; name a file in it", path.display());
        claims::write(option, path)?;
        Ok(Self(path.into()))
    }
}

/// Makes a folder and those above it, which go away again unless a [`Batch`] is committed.
#[cfg(feature = "tools")]
pub fn create_folder(path: &Path) -> Result<()> {
    ensure!(!path.is_file(), Io, "{} is a file; name a folder", path.display());
    let missing = Vec::from_iter(path.ancestors().take_while(|folder| !folder.exists()).map(PathBuf::from));
    let mut folders = new_folders();
    folders.extend(missing.into_iter().rev());
    fs::create_dir_all(path)
        .map_err(|why| error!(Io, "cannot make the folder {}: {}", path.display(), why.kind()))
}

/// Files that are written, and wait to be put in place together.
#[derive(Default)]
#[must_use]
pub struct Batch(Vec<(PathBuf, Finished)>);

impl Batch {
    /// An error of `fill` that wraps one of ours is passed on as it is.
    pub fn add(
        &mut self,
        OutputFile(path): &OutputFile,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let written = Replacement::create(path).and_then(|mut file| {
            fill(&mut file)?;
            let mut finished = file.finish()?;
            if self.0.len() >= MAX_OPEN {
                finished.close()?;
            }
            Ok(finished)
        });
        match written {
            Ok(finished) => self.0.push((path.clone(), finished)),
            Err(why) if why.kind() == io::ErrorKind::BrokenPipe => {}
            Err(why) => return Err(why.downcast().unwrap_or_else(|why| failed(path, &why))),
        }
        Ok(())
    }

    pub fn commit(mut self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        claims::ensure_unchanged()?;
        let mut folders = new_folders();
        // Giving each a name first leaves only renames, which a full disk does not stop halfway.
        if self.0.len() > 1 {
            self.0.iter_mut().try_for_each(|(path, file)| file.close().map_err(|why| failed(path, &why)))?;
        }
        self.0
            .into_iter()
            .try_for_each(|(path, file)| file.put_in_place().map_err(|why| failed(&path, &why)))?;
        folders.clear();
        Ok(())
    }
}

fn failed(path: &Path, why: &io::Error) -> Error {
    error!(Io, "cannot write {}: {why}", path.display())
}

/// Writes a command's only file.
pub fn save(file: &OutputFile, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut batch = Batch::default();
    batch.add(file, fill)?;
    batch.commit()
}

/// Lets a commit finish, removes whatever else was begun, and blocks all later writers. The process must end next.
pub fn close() {
    let folders = new_folders();
    replace::abandon_all();
    folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    std::mem::forget(folders);
}
