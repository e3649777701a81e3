//! What an input holds, before it is fitted to the method.

use std::path::Path;

use pteron::{Bytes, Result, ensure};

use crate::array::Array;
use crate::formats::literal::Numbers;
use crate::formats::{json, npy, npz, pictures, safetensors};
use crate::number::Number;
use crate::{files, memory};

#[derive(Clone, Copy)]
pub enum Fill {
    Ones,
    Zeros,
    Random,
}

pub enum Source {
    /// Has a dtype and a shape.
    Array(Array),
    /// Has a shape.
    Numbers(Numbers),
    /// Has neither, like the rest.
    List(Vec<Number>),
    Table(String),
    Raw(Bytes),
    Picture(Bytes),
    Fill(Fill),
    Word(String),
    None,
}

/// The file's contents, with their names if it has any.
pub fn read(path: &Path) -> Result<Vec<(String, Source)>> {
    let file = files::read_or_stdin(path)?;
    parse(file, &files::extension(path)).map_err(|why| why.within(format_args!("{}", path.display())))
}

pub fn parse(file: Bytes, extension: &str) -> Result<Vec<(String, Source)>> {
    let one = |source| vec![(String::new(), source)];
    let named =
        |arrays: Vec<(String, Array)>| arrays.into_iter().map(|(name, a)| (name, Source::Array(a))).collect();
    let is_raw = matches!(extension, "bin" | "raw");
    ensure!(is_raw || !file.is_empty(), InvalidInput, "it is empty");
    let other_picture = pictures::by_signature(&file).or(pictures::by_extension(extension));
    // What a file holds counts for more than its name. Only a long signature is safe to see in raw numbers.
    Ok(match (&file[..], extension) {
        (bytes, _) if bytes.starts_with(npy::MAGIC) => one(Source::Array(npy::read(&file)?)),
        _ if is_raw => one(Source::Raw(file)),
        ([b'P', b'K', 3 | 5, 4 | 6, ..], "xlsx" | "ods") => {
            pteron::bail!(Unsupported, "it is a spreadsheet; save it as CSV")
        }
        ([b'P', b'K', 3 | 5, 4 | 6, ..], _) => named(npz::read(&file)?),
        ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) | (_, "safetensors") => named(safetensors::read(&file)?),
        (bytes, _) if pictures::is_read(bytes) => one(Source::Picture(file)),
        _ if other_picture.is_some() => pteron::bail!(
            Unsupported,
            "it is a picture in {} format, which pteron does not read; convert it to PNG or JPEG",
            other_picture.unwrap_or_default()
        ),
        ([b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..], _)
        | (_, "wav" | "flac" | "mp3" | "ogg" | "opus" | "m4a") => pteron::bail!(
            Unsupported,
            "it is a recording; use `pteron transcribe`, or save its samples or features as .npy"
        ),
        (_, "png" | "jpg" | "jpeg" | "webp" | "gif" | "bmp") => one(Source::Picture(file)),
        (_, "npy") => one(Source::Array(npy::read(&file)?)),
        (_, "npz") => named(npz::read(&file)?),
        _ => {
            // The file, its text, and a copy of that with other line ends or of its lists.
            memory::ensure_room(3 * file.len() as u64)?;
            let text = files::decode(&file);
            drop(file);
            ensure!(
                !text.contains('\0'),
                Unsupported,
                "it is not .npy, .npz, safetensors, a picture or text; if it holds raw numbers, name it .bin"
            );
            ensure!(
                !text.starts_with("version https://git-lfs"),
                InvalidInput,
                "it is a Git LFS pointer; fetch the real file with `git lfs pull`"
            );
            if extension == "json" || text.trim_start().starts_with(['[', '{']) {
                json::read(&text)?
                    .into_iter()
                    .map(|(name, numbers)| (name, Source::Numbers(numbers)))
                    .collect()
            } else {
                one(Source::Table(text))
            }
        }
    })
}
