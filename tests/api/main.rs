//! Tests of the `pteron` crate through its public API, in one binary so that it is linked once.

mod allocation;
#[path = "../support/allocator.rs"]
mod allocator;
mod backends;
mod bad_input;
mod changed_files;
mod common;
mod control_flow;
#[path = "../support/damaged.rs"]
mod damaged;
mod failed_runs;
mod firmware;
mod limits;
mod loading;
mod mutation;
mod out_of_memory;
mod payloads;
mod quantised;
mod sharing;
mod state;
mod threads;
mod weight_cache;
