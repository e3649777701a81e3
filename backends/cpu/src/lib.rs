//! pteron's CPU engine. It serves pteron's own crates and changes with them: it is not part of the stable API.
//!
//! [`Engine`] rewrites a method as it is loaded:
//!
//! 1. `regions` follows the data through the memory plan, and cuts the steps into runs that can be one graph.
//! 2. Each run is imported as a [`graph::Graph`]. Instructions become engine operations where `aten` knows them
//!    and stay kernel calls otherwise; a [`Subgraph`], such as an XNNPACK payload, adds its own nodes.
//! 3. `passes` fold, fuse and reorder.
//! 4. `lower` plans the workspace, packs the weights and turns each node into a step, made by `routines`.
//!
//! The interpreter then runs those steps like any others.
#![forbid(unsafe_code)]

mod aten;
mod delegate;
#[doc(hidden)]
pub mod graph;
mod lower;
mod packed;
mod passes;
#[doc(hidden)]
pub mod quant;
mod regions;
mod routines;
#[cfg(test)]
mod testing;

pub use delegate::{Subgraph, delegate};
pub use regions::Engine;

/// More than importing, rewriting and lowering one node or value ever holds at once.
pub const BYTES_PER_NODE: usize = 2048;
