//! `pteron models`

use std::path::PathBuf;

use pteron::Result;
use pteron_models::reference;

use crate::array::Array;
use crate::files;
use crate::formats::safetensors;
use crate::saving::{Batch, OutputFile};
use crate::text::table;

#[derive(clap::Subcommand)]
pub enum Models {
    /// List the reference models
    List,
    /// Write a reference model as a .pte file
    Export {
        /// The model's name
        name: String,
        /// The .pte file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
        /// Also write the example inputs, as a file for `pteron run --calls`
        #[arg(long, value_name = "FILE.safetensors")]
        calls: Option<PathBuf>,
        /// Decides the weights and the example inputs
        #[arg(long, value_name = "N", default_value_t = 0)]
        seed: u64,
    },
}

impl Models {
    pub fn execute(&self) -> Result<()> {
        let Self::Export { name, output, calls, seed } = self else {
            let rows = reference::all().iter().map(|model| [model.name(), model.summary()].map(String::from));
            return files::print(table(0, rows));
        };
        let output = OutputFile::claim("--output", output)?;
        let calls = calls.as_ref().map(|path| OutputFile::claim("--calls", path)).transpose()?;
        let (example, mut batch) = (reference::find(name)?.build(*seed)?, Batch::default());
        batch.add(&output, |out| out.write_all(&example.pte))?;
        if let Some(file) = &calls {
            let mut arrays = Vec::new();
            for (position, value) in example.inputs()?.iter().enumerate() {
                arrays.extend(Array::from_value(value)?.map(|array| (format!("in.0.{position}"), array)));
            }
            batch.add(file, |out| safetensors::write(&arrays, out))?;
        }
        batch.commit()
    }
}
