//! Reads `XnnpackBackend` payloads. This is the only decoder of the format.

mod layers;
mod nodes;
mod outline;
mod payload;
mod quant;
mod values;

pub use outline::{Outline, Sketch, Source};
pub use payload::Payload;

/// The id that the exporter writes for these payloads.
pub const BACKEND: &str = "XnnpackBackend";
