//! Runs the `pteron` command as a user would.

mod arrays;
mod bad_input;
mod commands;
mod outputs;
#[cfg(feature = "pictures")]
mod pictures;
mod runner;
mod shell;
mod tables;
