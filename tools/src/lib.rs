//! Ahead-of-time work on `.pte` files. None of it is needed to run one.
//!
//! Most of it takes a [`model::Program`], which is a file as plain data.
//!
//! | Module | Job |
//! |---|---|
//! | [`verify`] | Lists every way in which a program breaks the rules of a dialect |
//! | [`split`] | Cuts a method into stages |
//! | [`lower`] | Hands parts of a program to a backend |
//! | [`onnx`] | Translates a method to ONNX opset 10 |
//! | [`draw`] | Draws a method as a web page or for Graphviz |
//! | [`kit`] | Tests a backend |
//! | [`bundled`], [`etdump`] | ExecuTorch's bundled test cases and profiles |
#![forbid(unsafe_code)]

mod assemble;
pub mod bundled;
pub mod draw;
pub mod etdump;
mod flow;
pub mod kit;
pub mod lower;
pub mod onnx;
mod payload;
pub mod split;
pub mod verify;

pub use pteron_builder::model;
