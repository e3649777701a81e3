//! The `pteron` command.
#![forbid(unsafe_code)]

mod array;
mod commands;
mod files;
mod formats;
mod input;
mod model;
mod needs;
mod number;
mod output;
mod text;
mod timeline;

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
    /// Time each step of a method, inside delegates too
    Profile(commands::profile::Profile),
    /// Describe a program: its methods, what they need, and what takes its bytes
    Inspect(commands::inspect::Inspect),
    /// List the operators and backends that this build has
    Ops(commands::ops::Ops),
}

fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Profile(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Ops(command) => command.execute(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            _ = writeln!(std::io::stderr(), "error: {error}");
            ExitCode::FAILURE
        }
    }
}
