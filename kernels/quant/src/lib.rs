//! Integer SIMD arithmetic on slices: the quantised counterpart of [`pteron_compute`], under the same rules.
//!
//! - Activations are unsigned bytes, because x86 multiplies unsigned by signed. A signed tensor is the same with
//!   the top bit flipped and 128 added to its zero point; [`quantize`] and [`dequantize`] take either.
//! - A layer owns no memory. It says how long its packed weights are, writes them to the caller's bytes, and
//!   reads them from there. They hold no address or offset, so they can be saved and mapped again.
//! - Running allocates nothing, and results are bit-identical for any number of threads.
//! - Lengths are checked on entry, and a mismatch panics: validate shapes from a file first.
//! - Slices need no alignment, but those that start on 64 bytes are faster.
#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod affine;
mod binary;
mod conv;
mod convert;
mod dynamic;
mod nibbles;
mod pool;
mod scratch;
mod simd;
mod table;
#[cfg(test)]
mod tests;

pub use affine::{Affine, Clamped, Sign};
pub use binary::{Arithmetic, binary};
pub use conv::{Conv, Filter, Precision};
pub use convert::{dequantize, quantize};
pub use nibbles::{NibbleLinear, NibbleRow};
pub use pool::{average_pool, max_pool};
pub use table::lookup;
