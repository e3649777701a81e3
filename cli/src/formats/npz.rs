//! NumPy's `.npz` files: zip archives of `.npy` files.

use std::io::{self, Cursor, Read, Write};
use std::mem::ManuallyDrop;

use pteron::{Bytes, Error, Result, ensure, error};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::npy;
use crate::array::Array;
use crate::memory;

/// How much larger than the archive its contents may be, so that a small file cannot fill the memory.
const MAX_GROWTH: u64 = 512 << 20;

pub fn read(file: &Bytes) -> Result<Vec<(String, Array)>> {
    fn damaged(why: impl std::fmt::Display) -> Error {
        error!(InvalidInput, "it is not a whole .npz file ({why}); save it again with numpy.savez")
    }
    let mut archive = ZipArchive::new(Cursor::new(&file[..])).map_err(damaged)?;
    let (mut arrays, mut allowance, mut unpacked) = (Vec::new(), file.len() as u64 + MAX_GROWTH, 0u64);
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let path = String::from_utf8_lossy(entry.name_raw()).into_owned();
        ensure!(
            !path.ends_with("data.pkl"),
            Unsupported,
            "it is from torch.save; save the tensor with numpy.save(path, tensor.numpy())"
        );
        let Some(name) = path.strip_suffix(".npy").filter(|name| !name.starts_with("__MACOSX")) else {
            continue;
        };
        unpacked = unpacked.saturating_add(entry.size().min(allowance));
        memory::ensure_allowed(unpacked)?;
        let mut bytes = Vec::new();
        allowance -= entry.take(allowance).read_to_end(&mut bytes).map_err(damaged)? as u64;
        ensure!(allowance > 0, Limit, "it unpacks to over 512 MB more than its size; save it uncompressed");
        arrays
            .push((name.into(), npy::read(&bytes.into()).map_err(|why| why.within(format_args!("{name}")))?));
    }
    Ok(arrays)
}

pub fn write(arrays: &[(String, Array)], out: &mut dyn Write) -> io::Result<()> {
    // Dropped after a failure, it would write on, and print an error of its own.
    let mut archive = ManuallyDrop::new(ZipWriter::new_stream(out));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let failed = |why| if let ZipError::Io(why) = why { why } else { io::Error::other(why) };
    for (name, array) in arrays {
        archive.start_file(format!("{name}.npy"), options).map_err(failed)?;
        npy::write(array, &mut *archive)?;
    }
    ManuallyDrop::into_inner(archive).finish().map(drop).map_err(failed)
}
