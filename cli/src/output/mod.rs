//! Shows or saves a method's outputs.

mod labels;
mod save;
mod summary;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use pteron::{MethodMeta, Result, Value};

use crate::array::Array;
use crate::saving::{Batch, OutputFile};
use crate::{claims, files};
use labels::Labels;
use save::Format;
pub use summary::Summary;

/// Where a method's outputs go.
#[derive(clap::Args)]
pub struct OutputArgs {
    /// Save the outputs as .npz, .safetensors, .json or .txt; or as .npy or raw .bin, one file each (repeatable)
    ///
    /// Output P of call C is named `out.C.P`. Without this option, a summary is printed.
    #[arg(long, short, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// Print the outputs in full, as one JSON object
    #[arg(long, conflicts_with = "labels")]
    json: bool,
    /// Print the top classes, named by this file: one name on each line, or JSON
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// How many classes to print, if they have labels
    #[arg(long, value_name = "K", default_value = "5")]
    top: NonZeroUsize,
}

/// A copy of one output of one call.
pub struct Output {
    pub call: usize,
    pub position: usize,
    content: Content,
}

enum Content {
    Tensor(Array),
    /// A 0-d array.
    Scalar(Array),
    Text(String),
    None,
}

impl Output {
    pub fn new(call: usize, position: usize, value: &Value) -> Result<Self> {
        let content = match value {
            Value::Tensor(tensor) => Content::Tensor(Array::from_tensor(tensor)?),
            Value::Scalar(scalar) => Content::Scalar(Array::from_scalar(*scalar)?),
            Value::Text(text) => Content::Text((*text).into()),
            _ => Content::None,
        };
        Ok(Self { call, position, content })
    }

    fn name(&self) -> String {
        format!("out.{}.{}", self.call, self.position)
    }

    pub fn array(&self) -> Option<&Array> {
        match &self.content {
            Content::Tensor(array) | Content::Scalar(array) => Some(array),
            _ => None,
        }
    }
}

/// Output options that have been checked, so that a mistake in them does not cost a run.
pub struct Destination<'a> {
    args: &'a OutputArgs,
    files: Vec<(OutputFile, Format)>,
    labels: Option<Labels>,
}

impl OutputArgs {
    #[cfg(feature = "tools")]
    pub fn are_asked_for(&self) -> bool {
        !self.output.is_empty() || self.json || self.labels.is_some()
    }

    /// Claims the files that are read and written, before any work.
    pub fn claim(&self) -> Result<Vec<(OutputFile, Format)>> {
        self.labels.iter().try_for_each(|path| claims::read(path))?;
        let claim = |path: &PathBuf| {
            let format = Format::of(path)?;
            Ok((OutputFile::claim("--output", path)?, format))
        };
        self.output.iter().map(claim).collect()
    }

    pub fn prepare(
        &self,
        files: Vec<(OutputFile, Format)>,
        meta: &MethodMeta,
        calls: usize,
    ) -> Result<Destination<'_>> {
        let labels = self.labels.as_deref().map(|path| Labels::read(path, meta)).transpose()?;
        save::check_count(&files, meta, calls)?;
        Ok(Destination { args: self, files, labels })
    }
}

impl Destination<'_> {
    /// Names the classes as the files beside the model do, unless other names or no summary were asked for.
    #[cfg(feature = "pictures")]
    pub fn label_from(&mut self, model: &std::path::Path, meta: &MethodMeta) {
        if self.labels.is_none() && self.files.is_empty() && !self.args.json {
            self.labels = Labels::beside(model, meta);
        }
    }

    pub fn save(&self, outputs: &[Output], batch: &mut Batch) -> Result<()> {
        save::write(&self.files, outputs, |out| self.readable(outputs, out), batch)
    }

    pub fn print(&self, outputs: &[Output]) -> Result<()> {
        if self.args.json {
            files::print_with(|out| save::json(outputs, out))?;
        } else if self.files.is_empty() || self.labels.is_some() {
            files::print_with(|out| self.readable(outputs, out))?;
        }
        Ok(())
    }

    fn readable(&self, outputs: &[Output], out: &mut dyn Write) -> io::Result<()> {
        let is_one_call = outputs.iter().all(|output| output.call == 0);
        for output in outputs {
            let call = if is_one_call { String::new() } else { format!("call {}, ", output.call) };
            write!(out, "{call}output {}: ", output.position)?;
            let scores = self.labels.as_ref().zip(output.array());
            match scores.and_then(|(labels, array)| labels.top(array, self.args.top.get())) {
                Some(top) => write!(out, "{top}")?,
                None => write!(out, "{}", Summary { output, in_full: false })?,
            }
        }
        if outputs.is_empty() { writeln!(out, "no outputs") } else { Ok(()) }
    }
}
