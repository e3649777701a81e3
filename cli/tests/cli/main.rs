//! Runs the `pteron` command as a user would.

mod arrays;
mod bad_input;
mod commands;
mod debugging;
#[cfg(feature = "gpu")]
mod devices;
#[cfg(target_os = "linux")]
mod endings;
#[cfg(feature = "generate")]
mod generate;
mod labels;
mod limits;
mod ops;
mod outputs;
#[cfg(all(unix, feature = "tools"))]
mod overwriting;
#[cfg(feature = "pictures")]
mod pictures;
mod runner;
mod shell;
mod tables;
#[cfg(feature = "tasks")]
mod tasks;
#[cfg(feature = "tools")]
mod tools;
mod training;
