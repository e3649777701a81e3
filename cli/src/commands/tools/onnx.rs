//! `pteron onnx`

use std::path::PathBuf;

use pteron::Result;

use crate::files;
use crate::model::ProgramArgs;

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
        let (program, method) = super::read_with_method(&self.program.model, self.method.as_deref())?;
        let data = self.program.data.iter().map(|path| files::read(path)).collect::<Result<Vec<_>>>()?;
        files::write(&self.output, &pteron_tools::onnx::translate(&program, &method, &data)?)
    }
}
