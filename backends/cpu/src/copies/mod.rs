//! Copies of static tensors that do the work of several, as private operations.

mod join;
mod remap;

pub(crate) use self::join::{Join, join};
pub(crate) use self::remap::{Remap, remap};
