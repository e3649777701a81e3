//! Whole tasks on pteron, and ExecuTorch's reference models.
//!
//! With the `tasks` feature, a `Model` is a program with the files that Hugging Face keeps beside it. It generates
//! text, transcribes speech, embeds texts or classifies pictures, as its signatures tell.
#![forbid(unsafe_code)]

#[cfg(feature = "generate")]
mod array;
#[cfg(feature = "generate")]
mod audio;
#[cfg(feature = "generate")]
mod classify;
#[cfg(feature = "generate")]
mod embed;
#[cfg(feature = "pictures")]
mod files;
#[cfg(feature = "generate")]
pub mod generate;
#[cfg(feature = "pictures")]
mod guard;
#[cfg(feature = "labels")]
#[doc(hidden)]
pub mod labels;
#[cfg(feature = "generate")]
mod methods;
#[cfg(feature = "generate")]
mod model;
#[cfg(feature = "pictures")]
#[doc(hidden)]
pub mod picture;
#[cfg(feature = "reference")]
pub mod reference;
#[cfg(feature = "generate")]
pub mod transcribe;

#[cfg(feature = "generate")]
pub use self::{
    audio::Audio,
    classify::Class,
    model::{Canceller, Generating, Job, Model, Request, Step, Task, Transcribing},
};
#[cfg(feature = "pictures")]
pub use self::{files::Files, picture::Picture};

/// In a browser `std` has no files, threads or time zone.
#[cfg(feature = "pictures")]
const IS_BARE_WASM: bool = cfg!(all(target_family = "wasm", target_os = "unknown"));
