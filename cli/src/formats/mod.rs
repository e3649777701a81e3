//! The file formats that tensors come in and go out in.

pub mod json;
pub mod safetensors;
