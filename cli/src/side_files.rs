//! The files that Hugging Face keeps beside a model.

use std::path::Path;

use pteron::Result;
use pteron_models::Files;

use crate::{claims, limits};

/// Claims those in a folder, or beside a file, so that no output replaces one.
pub fn open(path: &Path) -> Result<Files> {
    let files = Files::open(path)?.limits(&limits::current());
    let folder = path.parent().filter(|_| !path.is_dir()).unwrap_or(path);
    let mut present = Files::SIDE_FILES.iter().map(|name| folder.join(name)).filter(|path| path.exists());
    present.try_for_each(|path| claims::read(&path)).and_then(|()| claims::read(path)).map(|()| files)
}
