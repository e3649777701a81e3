//! Reads, edits, builds and writes `.pte` programs.
//!
//! [`MethodBuilder`] makes new methods: it infers shapes and plans memory.
//!
//! ```
//! use pteron_builder::{DType, MethodBuilder, Spec, args};
//!
//! let m = MethodBuilder::new("forward");
//! let x = m.input(Spec::f32([4, 2]).dynamic());
//! let weight = m.constant(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [3, 2]);
//! let y = (x.linear(weight, None) + 1.0).relu();
//! // Any other operator: its arguments in schema order, then what it returns.
//! let sums = m.call("aten::cumsum.out", args![y, 1, ()], y.spec());
//! let pte: Vec<u8> = m.build([y, sums.to(DType::I64)])?;
//! # assert_eq!(pteron_builder::model::Program::read(pte)?.methods[0].outputs.len(), 2);
//! # Ok::<(), pteron_builder::Error>(())
//! ```
//!
//! [`model::Program`] is a file as plain data, to read, edit and write. [`xnnpack`] writes delegate payloads.

mod build;
pub mod model;
#[doc(hidden)]
pub mod planner;
mod table;
pub mod xnnpack;

pub use build::{Arg, ConvOptions, Dim, MethodBuilder, Operand, Spec, Sym, Var};
pub use pteron_runtime::{Bytes, DType, DimOrder, Error, Result};
