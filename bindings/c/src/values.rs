//! Describes an input in one call.

use std::ffi::c_void;

use pteron::{DType, MAX_RANK};
use pteron_plugin::value::{pteron_dtype, pteron_tensor, pteron_value};

/// A row-major tensor over your own `data`, with `rank` sizes at `shape`. Nothing is copied but those. What is wrong with
/// it is reported by the function that it is given to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_tensor_value(
    dtype: pteron_dtype,
    rank: usize,
    shape: *const usize,
    data: *const c_void,
) -> pteron_value {
    // SAFETY: the library's contract.
    let sizes = unsafe { pteron_plugin::pointers::slice(shape, rank.min(MAX_RANK), "shape") };
    // Without sizes it has a rank that no tensor may have.
    let (rank, sizes) = sizes.map_or((usize::MAX, &[][..]), |sizes| (rank, sizes));
    let width = DType::from_code(dtype.into()).map_or(0, DType::size);
    let bytes = sizes.iter().fold(width, |bytes, &size| bytes.saturating_mul(size));
    let shape = std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(0));
    pteron_value::tensor(pteron_tensor {
        dtype,
        rank,
        shape,
        dim_order: [0; MAX_RANK],
        data: data.cast_mut(),
        bytes,
    })
}
