//! The `pteron` command. It is a library only so that a fuzzer can reach its readers: none of it is a stable API.
#![doc(hidden)]

mod array;
mod claims;
mod commands;
mod device;
mod divergence;
mod dump;
mod expect;
mod files;
mod formats;
mod input;
mod limits;
mod memory;
mod model;
mod not_finite;
mod number;
mod output;
mod plugins;
mod runner;
mod saving;
mod selective;
#[cfg(feature = "pictures")]
mod side_files;
mod text;
mod timeline;
mod warnings;
mod watchdog;

pub mod readers {
    pub use crate::formats::npy;
    pub use crate::input::{fit::Target, source::parse};
}

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

/// Runs the .pte programs that PyTorch's ExecuTorch exporter writes.
#[derive(Parser)]
#[command(name = "pteron", version)]
#[command(
    after_help = "The flags of ExecuTorch's executor_runner work too: see `pteron --model_path M --help`."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    limits: limits::LimitArgs,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run a method, and print or save its outputs
    Run(commands::run::Run),
    #[cfg(feature = "generate")]
    #[command(flatten)]
    Task(commands::tasks::TaskCommand),
    /// Train a program that was exported with its backward pass, and save its weights
    Train(commands::train::Train),
    /// Time a method's loading and its runs, and measure its memory
    Bench(commands::bench::Bench),
    /// Time each step of a method, inside delegates too
    Profile(commands::profile::Profile),
    /// Run the optimised and the plain path on the same inputs, and name the first value that diverges or is NaN
    Check(commands::check::Check),
    /// Describe a program: its methods, what they need, and what takes its bytes
    Inspect(commands::inspect::Inspect),
    /// List the operators and backends that this build has, or that a model needs
    Ops(commands::ops::Ops),
    /// List the GPUs that --device can name
    Devices(commands::devices::Devices),
    #[cfg(feature = "tools")]
    #[command(flatten)]
    Tool(commands::tools::Tool),
    /// Print a script that completes pteron's commands in a shell
    Completions(commands::completions::Completions),
}

fn execute(Arguments { command, limits }: Arguments) -> pteron::Result<()> {
    limits.enforce();
    match command {
        Command::Run(command) => command.execute(),
        #[cfg(feature = "generate")]
        Command::Task(command) => command.execute(),
        Command::Train(command) => command.execute(),
        Command::Bench(command) => command.execute(),
        Command::Profile(command) => command.execute(),
        Command::Check(command) => command.execute(),
        Command::Inspect(command) => command.execute(),
        Command::Ops(command) => command.execute(),
        Command::Devices(command) => command.execute(),
        #[cfg(feature = "tools")]
        Command::Tool(command) => command.execute(),
        Command::Completions(command) => command.execute(),
    }
}

pub fn main() -> ExitCode {
    warnings::show();
    let result = runner::Runner::from_arguments()
        .map_or_else(|| execute(Arguments::parse()), |runner| runner.execute());
    if let Err(error) = &result {
        // A file that changes under us looks damaged in all sorts of ways.
        let changed = claims::ensure_unchanged().err();
        _ = writeln!(std::io::stderr(), "error: {}", changed.as_ref().unwrap_or(error));
    }
    saving::close();
    if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
