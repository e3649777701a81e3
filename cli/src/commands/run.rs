//! `pteron run`

use std::path::PathBuf;

use pteron::Result;

use crate::array::Array;
use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::{files, formats, output};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// Save the outputs to a safetensors file: `out.C.P` is output P of call C
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        let mut method = self.model.load()?;
        let meta = method.meta().clone();
        let mut arrays = Vec::new();
        for (index, call) in self.inputs.read(&self.model)?.iter().enumerate() {
            for (position, value) in method.run(&call.values(&meta)?)?.iter().enumerate() {
                if self.output.is_none() {
                    files::print(format_args!("output {position}: {}\n", output::summary(value)?))?;
                } else if let Some(array) = Array::from_value(value)? {
                    arrays.push((format!("out.{index}.{position}"), array));
                }
            }
        }
        self.output.iter().try_for_each(|path| files::write(path, &formats::safetensors::write(&arrays)?))
    }
}
