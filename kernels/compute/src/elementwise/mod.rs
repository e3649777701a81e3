//! Functions of each element on its own.

pub(crate) mod binary;
pub(crate) mod chain;
mod choices;
pub(crate) mod convert;
pub(crate) mod functions;
mod integers;
pub(crate) mod lanes;
pub(crate) mod tiling;
pub(crate) mod unary;
mod vectors;
