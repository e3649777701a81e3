//! Runs the operators in small programs, against naive references and known values.
//!
//! Every call also checks that threads change no bit of the result, and that a second run allocates nothing.

#[macro_use]
mod harness;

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
mod searching;
mod spectral;
mod unsigned;

#[global_allocator]
static ALLOCATOR: pteron_testing::allocator::Counting = pteron_testing::allocator::Counting;
