//! Running a plan. The `unsafe` here rests on one fact, which `aliasing` establishes at load: what a step
//! writes overlaps nothing else that it is given.

mod aliasing;
mod args;
mod interpreter;
mod memory;
mod outputs;

pub use args::{Args, OptionalTensorList, TensorList, TensorListMut};
pub(crate) use interpreter::Interpreter;
pub(crate) use memory::Memory;
pub(crate) use outputs::Outputs;
