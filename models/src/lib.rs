//! Models for pteron.
#![forbid(unsafe_code)]

#[cfg(feature = "generate")]
pub mod generate;
pub mod reference;
