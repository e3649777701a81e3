//! Runs the `pteron` command as a user would.

mod arrays;
mod bad_input;
mod commands;
#[cfg(feature = "generate")]
mod generate;
mod ops;
mod outputs;
#[cfg(feature = "pictures")]
mod pictures;
mod runner;
mod shell;
mod tables;
#[cfg(feature = "tools")]
mod tools;
