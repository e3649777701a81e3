//! `--output`

use std::path::{Path, PathBuf};

use pteron::{MethodMeta, Result, ValueInfo, bail, ensure};
use serde_json::{Map, Value};

use super::{Content, Output};
use crate::array::Array;
use crate::files;
use crate::formats::{json, npy, npz, safetensors};
use crate::text::{count, json_line};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Raw,
    Npz,
    Safetensors,
    Json,
    Summary,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        ensure!(!path.is_dir(), Io, "{} is a folder; name a file in it", path.display());
        Ok(match files::extension(path).as_str() {
            "npy" => Self::Npy,
            "bin" | "raw" => Self::Raw,
            "npz" => Self::Npz,
            "safetensors" => Self::Safetensors,
            "json" => Self::Json,
            "txt" => Self::Summary,
            // A device or a pipe cannot be given an ending.
            "" if path.exists() && !path.is_file() => Self::Safetensors,
            _ => bail!(
                InvalidInput,
                "the name {} does not tell the format; end it with .npy, .npz, .safetensors, .json, .txt or .bin",
                path.display()
            ),
        })
    }

    fn holds_one_array(self) -> bool {
        matches!(self, Self::Npy | Self::Raw)
    }
}

/// The format of each file. Files of one array take the outputs in order, and must take them all.
pub fn formats(paths: &[PathBuf], meta: &MethodMeta, calls: usize) -> Result<Vec<Format>> {
    let formats = paths.iter().map(|path| Format::of(path)).collect::<Result<Vec<_>>>()?;
    for (index, path) in paths.iter().enumerate() {
        ensure!(!paths[..index].contains(path), InvalidInput, "--output {} is given twice", path.display());
    }
    let is_array = |info: &&ValueInfo| matches!(info, ValueInfo::Tensor(_) | ValueInfo::Scalar(_));
    let arrays = calls * meta.outputs().iter().filter(is_array).count();
    let files = formats.iter().filter(|format| format.holds_one_array()).count();
    ensure!(
        files == 0 || files == arrays,
        InvalidInput,
        "`{}` gives {}, and a .npy or .bin file holds one; give an --output for each, or use .npz",
        meta.name(),
        count(arrays, "array")
    );
    Ok(formats)
}

pub fn write(
    paths: &[PathBuf],
    formats: &[Format],
    outputs: &[Output],
    summary: impl Fn() -> String,
) -> Result<()> {
    let named = outputs.iter().filter_map(|output| Some((output.name(), output.array()?.clone())));
    let arrays: Vec<(String, Array)> = named.collect();
    let mut singles = arrays.iter().map(|(_, array)| array);
    let mut encode =
        |format: &Format| match (format, format.holds_one_array().then(|| singles.next()).flatten()) {
            (Format::Npy, Some(array)) => npy::write(array),
            (Format::Raw, Some(array)) => Ok(array.bytes.to_vec()),
            (Format::Npy | Format::Raw, None) => {
                bail!("the method gave fewer arrays than it declares; use .npz")
            }
            (Format::Npz, _) => npz::write(&arrays),
            (Format::Safetensors, _) => safetensors::write(&arrays),
            (Format::Json, _) => Ok(json(outputs).into()),
            (Format::Summary, _) => Ok(summary().into()),
        };
    // If one format cannot hold its outputs, no file is touched.
    let contents = formats.iter().map(&mut encode).collect::<Result<Vec<_>>>()?;
    paths.iter().zip(contents).try_for_each(|(path, bytes)| files::write(path, &bytes))
}

pub fn json(outputs: &[Output]) -> String {
    let value = |output: &Output| match &output.content {
        Content::Tensor(array) => json::array(array),
        Content::Scalar(array) => json::array(array)["data"].take(),
        Content::Text(text) => text.as_str().into(),
        Content::None => Value::Null,
    };
    let object: Map<String, Value> = outputs.iter().map(|output| (output.name(), value(output))).collect();
    json_line(Value::from(object))
}
