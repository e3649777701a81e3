//! Quantisation outside delegates: the `quantized_decomposed` operators, and fake quantisation.

mod affine;
mod arithmetic;
mod choose;
mod convert;
mod embedding;
mod fake;

family!(arithmetic, choose, convert, embedding, fake);
