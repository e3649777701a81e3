//! Runs the operators in small programs, against naive references and known values.
//!
//! Every call also checks that threads change no bit of the result, and that a second run allocates nothing.

#[macro_use]
mod harness;

#[path = "../../../../tests/support/allocator.rs"]
mod allocations;
mod array;
mod cortex_m;
mod elementwise;
mod errors;
mod gradients;
mod hostile;
mod images;
mod indexing;
mod layers;
mod quantized;
mod random;
mod reductions;
mod reported;
mod rng;
mod searching;
mod spectral;
mod spectral_shapes;
mod unsigned;
