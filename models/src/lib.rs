//! Models for pteron.
#![forbid(unsafe_code)]

#[cfg(feature = "generate")]
pub mod generate;
#[cfg(feature = "reference")]
pub mod reference;
