//! One module for each subcommand.

pub mod bench;
pub mod check;
pub mod completions;
pub mod devices;
pub mod inspect;
pub mod ops;
pub mod profile;
pub mod run;
#[cfg(feature = "generate")]
pub mod tasks;
#[cfg(feature = "tools")]
pub mod tools;
pub mod train;
