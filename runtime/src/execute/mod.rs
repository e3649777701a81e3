//! Running a plan. The `unsafe` here rests on one fact, which `aliasing` establishes at load: what a step
//! writes overlaps nothing else that it is given.

mod aliasing;
mod arenas;
mod args;
mod interpreter;
mod lending;
mod memory;
mod outputs;

pub(crate) use arenas::Given;
pub use args::{Args, OptionalTensorList, TensorList, TensorListMut};
pub(crate) use interpreter::Interpreter;
pub(crate) use lending::Loans;
pub(crate) use memory::Memory;
pub(crate) use outputs::Outputs;
