//! What pteron's tests, benchmarks and fuzzers share.
#![allow(missing_docs)]

pub mod allocator;

#[cfg(feature = "shapes")]
pub mod rng;
#[cfg(feature = "shapes")]
pub mod spectral_shapes;

#[cfg(feature = "programs")]
pub mod blocks;
#[cfg(feature = "programs")]
pub mod choices;
#[cfg(feature = "programs")]
pub mod compare;
#[cfg(feature = "programs")]
pub mod damaged;
#[cfg(feature = "programs")]
pub mod hostile_payloads;
#[cfg(feature = "programs")]
pub mod random_graphs;
#[cfg(feature = "programs")]
pub mod spy;
#[cfg(feature = "programs")]
pub mod tiny;
