//! The `pteron` command.
#![forbid(unsafe_code)]

mod array;
mod commands;
mod files;
mod formats;
mod input;
mod model;
mod number;
mod output;
mod text;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Runs the .pte programs that PyTorch's ExecuTorch exporter writes.
#[derive(Parser)]
#[command(name = "pteron", version)]
enum Command {
    /// Run a method, and print or save its outputs
    Run(commands::run::Run),
    /// Time a method's loading and its runs, and measure its memory
    Bench(commands::bench::Bench),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Bench(command) => command.execute(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
