//! Functions of each element on its own.

pub(crate) mod binary;
pub(crate) mod convert;
pub(crate) mod unary;
