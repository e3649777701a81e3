//! SIMD arithmetic on slices. This crate knows no tensor and owns no thread.
//!
//! Every kernel takes an [`Isa`], or holds one with its packed weights, and a
//! [`Parallel`](pteron_parallel::Parallel). What holds for all of them:
//!
//! - Only packing allocates. A kernel that needs room takes `scratch`, whose contents do not matter, and has a
//!   `scratch_len` function. Packed weights are immutable, and serve any batch and image size.
//! - Results are bit-identical for any number of threads.
//! - Sizes may be zero. Lengths are checked on entry, and a mismatch panics: validate shapes from a file first.
//! - Slices need no alignment, but those that start on 64 bytes are faster.
#![no_std]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod attention;
mod buffer;
mod conv;
mod decode;
mod elementwise;
mod epilogue;
mod gemm;
mod groups;
mod isa;
mod mix;
mod packing;
mod permute;
mod picks;
mod pool;
mod reduce;
mod resize;
mod rows;
mod sample;
mod shape;
mod simd;
#[doc(hidden)]
pub mod tasks;
#[cfg(test)]
mod tests;
mod weave;

pub use attention::{Attention, AttentionInputs};
pub use buffer::OutOfMemory;
pub use conv::inverted::InvertedResidual;
pub use conv::transposed::ConvTranspose2d;
pub use conv::{Conv2d, Pixels};
pub use decode::{Cache, Decode};
pub use elementwise::binary::{binary, binary_in_place};
pub use elementwise::chain::{Chain, Link};
pub use elementwise::convert::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
pub use elementwise::functions::magnitudes;
pub use elementwise::lanes::Element;
pub use elementwise::tiling::Tiling;
pub use elementwise::unary::{unary, unary_in_place};
pub use epilogue::Epilogue;
pub use gemm::compressed::{Code, Compressed, CompressedRow};
pub use gemm::doubles::product_f64;
pub use gemm::linear::Linear;
pub use gemm::matmul::MatMul;
pub use gemm::unpacked::matrix_vector;
pub use groups::GroupNorm;
pub use isa::Isa;
pub use mix::Mix;
pub use packing::{Packing, Store, Stored};
pub use permute::{copy_runs, copy_strided, permute};
pub use picks::Picks;
pub use pool::pool;
pub use pteron_terms::{Binary, Compare, ConvShape, Math, Pool, Unary, Window};
pub use reduce::{best, mean, sum};
pub use resize::resize_bilinear;
pub use rows::{Norm, layer_norm, log_softmax, rms_norm, softmax, softmax_columns};
pub use sample::sample_bilinear;
pub use shape::{MAX_RANK, Strided};
#[doc(hidden)]
pub use simd::prefetch;
pub use weave::{can_interleave, interleave};
