//! `--output`

use std::io::{self, Write};
use std::path::Path;

use pteron::{MethodMeta, Result, ValueInfo, bail, ensure};
use serde_json::Value;

use super::{Content, Output};
use crate::array::Array;
use crate::files;
use crate::formats::{json, npy, npz, safetensors};
use crate::saving::{Batch, OutputFile};
use crate::text::{count, json_text};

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
    pub fn of(path: &Path) -> Result<Self> {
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

/// Files of one array take the outputs in order, and must take them all.
pub fn check_count(files: &[(OutputFile, Format)], meta: &MethodMeta, calls: usize) -> Result<()> {
    let is_array = |info: &&ValueInfo| matches!(info, ValueInfo::Tensor(_) | ValueInfo::Scalar(_));
    let arrays = calls * meta.outputs().iter().filter(is_array).count();
    let files = files.iter().filter(|(_, format)| format.holds_one_array()).count();
    ensure!(
        files == 0 || files == arrays,
        InvalidInput,
        "`{}` gives {}, and a .npy or .bin file holds one; give an --output for each, or use .npz",
        meta.name(),
        count(arrays, "array")
    );
    Ok(())
}

pub fn write(
    files: &[(OutputFile, Format)],
    outputs: &[Output],
    summary: impl Fn(&mut dyn Write) -> io::Result<()>,
    batch: &mut Batch,
) -> Result<()> {
    let named = outputs.iter().filter_map(|output| Some((output.name(), output.array()?.clone())));
    let arrays: Vec<(String, Array)> = named.collect();
    let mut singles = arrays.iter().map(|(_, array)| array);
    for (file, format) in files {
        match (format, format.holds_one_array().then(|| singles.next()).flatten()) {
            (Format::Npy, Some(array)) => batch.add(file, |out| npy::write(array, out)),
            (Format::Raw, Some(array)) => batch.add(file, |out| out.write_all(&array.bytes)),
            (Format::Npy | Format::Raw, None) => {
                bail!("the method gave fewer arrays than it declares; use .npz")
            }
            (Format::Npz, _) => batch.add(file, |out| npz::write(&arrays, out)),
            (Format::Safetensors, _) => batch.add(file, |out| safetensors::write(&arrays, out)),
            (Format::Json, _) => batch.add(file, |out| json(outputs, out)),
            (Format::Summary, _) => batch.add(file, &summary),
        }?;
    }
    Ok(())
}

pub fn json(outputs: &[Output], out: &mut dyn Write) -> io::Result<()> {
    write!(out, "{{")?;
    for (index, output) in outputs.iter().enumerate() {
        write!(out, "{}\"{}\":", if index > 0 { "," } else { "" }, output.name())?;
        match &output.content {
            Content::Tensor(array) => json::write_array(array, out),
            Content::Scalar(array) => json::write_data(array, out),
            Content::Text(text) => write!(out, "{}", json_text(Value::from(text.as_str()))),
            Content::None => write!(out, "null"),
        }?;
    }
    writeln!(out, "}}")
}
