//! Readers for ExecuTorch's file formats: `.pte` programs, `.ptd` data files, `.bpte` bundles and
//! XNNPACK payloads.
//!
//! Each `parse` checks the header and verifies the whole flatbuffer, so the tables it returns can be read
//! without further checks. What the indices in them *mean* is the runtime's to check.
//!
//! This crate serves pteron's own crates, and changes with them.
#![no_std]

extern crate alloc;

mod bundle_file;
mod data_file;
mod error;
mod flatbuffer;
mod foreign;
mod payload;
mod program_file;
mod table;
mod verifier;
mod verify;

#[rustfmt::skip]
#[allow(unsafe_code, unsafe_op_in_unsafe_fn, unused_imports, missing_docs)]
#[allow(clippy::all, clippy::pedantic, clippy::undocumented_unsafe_blocks)]
mod generated {
    pub mod bundle;
    pub mod data;
    pub mod fields;
    pub mod program;
    pub mod xnnpack;
}

pub use bundle_file::parse_bundle_file;
pub use data_file::{DataEntry, DataLayout, NewEntry, parse_data_file, write_data_file};
pub use error::FormatError;
pub use flatbuffer::Owner;
pub use flatbuffers;
pub use generated::{bundle::bpte, data::ptd, program::pte, xnnpack::xnn};
pub use payload::XnnpackPayload;
pub use program_file::ProgramFile;
pub use table::{Number, Table};

/// The key of named data of pteron's own: a little-endian `u64` that picks one of the seed's random sequences.
/// Programs that are run side by side, as the stages of a split are, have different ones. Without it, it is 0.
pub const RANDOM_STREAM_KEY: &str = "pteron.random_stream";
