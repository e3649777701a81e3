//! Translates what files say into the graph. It serves pteron's own crates and changes with them: it is not part of
//! the stable API.
//!
//! An importer only translates. It keeps the file's types and quantisation, and knows nothing of any processor.
//!
//! - [`regions`] cuts a method into the runs of steps that can each be one graph, and imports those.
//! - `aten` is the table from operators to the graph's operations.
//! - [`xnnpack`] reads `XnnpackBackend` payloads.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod aten;
mod payload;
pub mod regions;
pub mod xnnpack;

pub use payload::{Subgraph, delegate};
