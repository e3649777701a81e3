//! Reads `XnnpackBackend` payloads. This is the only decoder of the format.

mod layers;
mod nodes;
mod outline;
mod payload;
mod quant;
mod values;

pub use payload::open;

/// The id that the exporter writes for these payloads.
pub const BACKEND: &str = "XnnpackBackend";
