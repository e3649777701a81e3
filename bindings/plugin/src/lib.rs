//! Backends and kernels that are written in C, against the tables in `pteron.h`.
//!
//! ```no_run
//! # fn main() -> pteron::Result<()> {
//! let mut registry = pteron::standard_registry();
//! // SAFETY: the library is ours, and keeps to `pteron.h`.
//! unsafe { pteron_plugin::load(&mut registry, "libmine.so".as_ref())? };
//! # Ok(())
//! # }
//! ```
// Every module here is a boundary with C.
#![allow(unsafe_code)]

mod backend;
mod call;
mod library;

// These serve the C library, and change with it. The stable form of the types is `pteron.h`.
#[doc(hidden)]
pub mod pointers;
#[doc(hidden)]
pub mod status;
#[doc(hidden)]
pub mod tables;
#[doc(hidden)]
pub mod value;

pub use library::load;
#[doc(hidden)]
pub use library::{add_backend, add_kernel};
