//! The commands that work on files ahead of time, and ExecuTorch's developer formats.

pub mod bundled;
mod graph;
mod lower;
mod models;
mod onnx;
mod split;
mod test_backend;
mod verify;

use std::path::Path;

use pteron::{Bytes, Result};
use pteron_tools::model::Program;

use crate::files;
use crate::model::{ProgramArgs, default_method};

#[derive(clap::Subcommand)]
pub enum Tool {
    /// List every rule that a program breaks
    Verify(verify::Verify),
    /// Draw a method, with its delegates, fused steps and memory plan
    Graph(graph::Graph),
    /// Cut a method into stages, each a program of its own
    Split(split::Split),
    /// Hand the parts of a program that a backend supports to that backend
    Lower(lower::Lower),
    /// Translate a method to ONNX opset 10
    Onnx(onnx::Onnx),
    /// Check that a backend keeps the rules, on a program that was lowered to it
    TestBackend(test_backend::TestBackend),
    /// List and export the reference models
    #[command(subcommand)]
    Models(models::Models),
}

impl Tool {
    pub fn execute(&self) -> Result<()> {
        match self {
            Self::Verify(command) => command.execute(),
            Self::Graph(command) => command.execute(),
            Self::Split(command) => command.execute(),
            Self::Lower(command) => command.execute(),
            Self::Onnx(command) => command.execute(),
            Self::TestBackend(command) => command.execute(),
            Self::Models(command) => command.execute(),
        }
    }
}

fn read(model: &Path) -> Result<Program> {
    Program::read_named(files::map(model)?, &model.display().to_string())
}

/// The program, and the name of the chosen method or else of the default one.
fn read_with_method(model: &Path, chosen: Option<&str>) -> Result<(Program, String)> {
    let file: Bytes = files::map(model)?;
    let program = Program::read_named(file.clone(), &model.display().to_string())?;
    let (loaded, args) =
        (pteron::Program::from_bytes(file)?, ProgramArgs { model: model.into(), data: Vec::new() });
    Ok((program, chosen.map_or_else(|| default_method(&loaded, &args, "--method"), Ok)?.into()))
}
