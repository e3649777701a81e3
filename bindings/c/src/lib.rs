//! pteron's C library. `include/pteron.h` is generated from these modules and from `pteron-plugin`'s types.
//!
//! Every function has one contract, which the header states: each pointer is NULL or valid for what its type says, and
//! a handle is one that this library made and that has not been freed.
#![allow(unsafe_code, non_camel_case_types, clippy::missing_safety_doc)]

mod errors;
mod handles;
mod loaded;
mod logging;
mod meta;
mod method;
mod options;
mod program;
#[cfg(feature = "tasks")]
mod tasks;
mod training;
mod values;
