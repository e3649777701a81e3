//! Tests of the `pteron` crate through its public API, in one binary so that it is linked once.

mod allocation;
mod backends;
mod bad_input;
mod changed_files;
mod common;
mod control_flow;
mod delegates;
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
mod training;
mod weight_cache;

#[global_allocator]
static ALLOCATOR: pteron_testing::allocator::Counting = pteron_testing::allocator::Counting;
