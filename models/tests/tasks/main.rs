//! The four tasks, on the tiny models of tests/fixtures/tasks.
#![cfg(feature = "tasks")]

mod classify;
mod common;
mod constraints;
mod embed;
mod generate;
mod opening;
mod transcribe;
