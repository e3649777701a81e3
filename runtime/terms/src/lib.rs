//! The functions and the geometry that the graph and the kernels both name. Not part of the stable API.
//!
//! Neither of those may import the other, and with a copy in each, a new function would be written down twice.
#![no_std]
#![forbid(unsafe_code)]

pub mod broadcast;
mod elementwise;
mod functions;
mod window;

pub use elementwise::{Compare, Math, Reduction};
pub use functions::{AtZeros, Binary, Unary};
pub use window::{ConvShape, Pool, Slide, Window, inside};
