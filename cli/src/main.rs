//! The `pteron` command.

fn main() -> std::process::ExitCode {
    pteron_cli::main()
}
