//! Functions of each element on its own.

pub(crate) mod binary;
pub(crate) mod chain;
mod codes;
pub(crate) mod convert;
pub(crate) mod functions;
mod integers;
mod job;
pub(crate) mod lanes;
mod strips;
pub(crate) mod tiling;
pub(crate) mod unary;
mod vectors;
