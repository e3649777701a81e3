//! `pteron onnx`

use std::path::PathBuf;

use pteron::Result;

use crate::files;
use crate::model::ProgramArgs;
use crate::saving::{OutputFile, save};

#[derive(clap::Args)]
pub struct Onnx {
    #[command(flatten)]
    program: ProgramArgs,
    /// The method [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// The .onnx file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
}

impl Onnx {
    pub fn execute(&self) -> Result<()> {
        self.program.claim()?;
        let output = OutputFile::claim("--output", &self.output)?;
        let (program, method) = super::read_with_method(&self.program.model, self.method.as_deref())?;
        let data = self.program.data.iter().map(|path| files::map(path)).collect::<Result<Vec<_>>>()?;
        let model = pteron_tools::onnx::Model::new(&program, &method, &data)?;
        save(&output, |out| model.write_to(out))
    }
}
