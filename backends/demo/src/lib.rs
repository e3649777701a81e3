//! The demo backends that ExecuTorch's tests lower to. They are small, so start a backend of your own from one.
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod add;
mod compiler;
mod executor;

pub use add::AddBackend;
pub use compiler::CompilerBackend;
pub use executor::ExecutorBackend;
