//! Reads and makes the memory of Python's arrays.
#![allow(unsafe_code)]

pub mod dlpack;
pub mod ndarray;
mod strided;

pub use strided::Strided;
