//! Translates what files say into the graph. It serves pteron's own crates and changes with them: it is not part of
//! the stable API.
//!
//! An importer only translates. It keeps the file's weights as they are stored, and knows nothing of any processor.
//!
//! - [`regions`] cuts a method into the runs of steps that can each be one graph, and imports those.
//! - `aten` is the table from operators to the graph's operations.
//! - [`xnnpack`], `vulkan`, `coreml` and `mlx` read those delegates' payloads. The last three are features, and write
//!   their operations with `array`.
#![forbid(unsafe_code)]
#![allow(missing_docs)]

#[cfg(any(feature = "vulkan", feature = "coreml", feature = "mlx"))]
#[cfg_attr(
    not(all(feature = "vulkan", feature = "coreml", feature = "mlx")),
    allow(dead_code, unused_imports)
)]
mod array;
mod aten;
#[cfg(feature = "coreml")]
pub mod coreml;
#[cfg(feature = "mlx")]
pub mod mlx;
mod payload;
pub mod regions;
mod scope;
#[cfg(feature = "vulkan")]
pub mod vulkan;
pub mod xnnpack;

pub use payload::{Find, Input, Outline, Output, Site, Sketch, Source, State, Subgraph, delegate, open};
pub use scope::Scope;
