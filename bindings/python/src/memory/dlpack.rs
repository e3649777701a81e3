//! Reads the capsules of the DLPack protocol, both unversioned and of version 1.

use std::ffi::c_void;

use pteron::{DType, MAX_RANK, Result, bail, ensure, error};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::Strided;

/// `DLTensor`, which is also how an unversioned `DLManagedTensor` starts.
#[repr(C)]
struct Description {
    data: *const u8,
    device: i32,
    device_id: i32,
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null means row-major.
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`. Only `major` keeps its place in other major versions.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    manager: *const c_void,
    deleter: *const c_void,
    flags: u64,
    tensor: Description,
}

/// The devices whose memory the CPU reads: itself, and what CUDA and ROCm pin.
const HOSTS: [i32; 3] = [1, 3, 11];

/// Borrows the tensor. The capsule is never marked as used, so dropping it is what frees the tensor.
pub fn borrow(capsule: &Bound<PyCapsule>) -> Result<Strided> {
    let tensor = if let Ok(pointer) = capsule.pointer_checked(Some(c"dltensor")) {
        // SAFETY: the name promises this layout, for as long as the capsule lives.
        unsafe { pointer.cast::<Description>().as_ref() }
    } else if let Ok(pointer) = capsule.pointer_checked(Some(c"dltensor_versioned")) {
        // SAFETY: the name promises that a major version comes first.
        let major = unsafe { pointer.cast::<u32>().read() };
        ensure!(major == 1, InvalidInput, "it speaks DLPack {major}, not 1; convert it to a NumPy array");
        // SAFETY: the name and the version promise this layout, for as long as the capsule lives.
        unsafe { &pointer.cast::<Versioned>().as_ref().tensor }
    } else {
        bail!(InvalidInput, "its `__dlpack__` gave a capsule that is used, or is not DLPack's");
    };
    ensure!(HOSTS.contains(&tensor.device), InvalidInput, "it is on another device; copy it to the CPU");
    let (dtype, rank) = (dtype(tensor)?, tensor.rank as usize);
    ensure!(rank <= MAX_RANK, InvalidInput, "it has {} axes; {MAX_RANK} is the most", tensor.rank);

    let (mut shape, mut strides, mut row_major) = ([0; MAX_RANK], [0; MAX_RANK], 1_i64);
    for axis in (0..rank).rev() {
        // SAFETY: `shape` has `rank` entries.
        let size = unsafe { tensor.shape.add(axis).read() };
        let stride = if tensor.strides.is_null() {
            row_major
        } else {
            // SAFETY: so has `strides`.
            unsafe { tensor.strides.add(axis).read() }
        };
        shape[axis] =
            usize::try_from(size).map_err(|_| error!(InvalidInput, "it has an axis of size {size}"))?;
        strides[axis] = (stride as isize).wrapping_mul(dtype.size() as isize);
        row_major = row_major.wrapping_mul(size);
    }
    let (owner, start) =
        (capsule.clone().into_any().unbind(), tensor.data.wrapping_add(tensor.byte_offset as usize));
    // SAFETY: the protocol promises these elements until the deleter is called, which is when the capsule is dropped.
    unsafe { Strided::new(owner, start, dtype, &shape[..rank], &strides[..rank]) }
}

fn dtype(&Description { code, bits, lanes, .. }: &Description) -> Result<DType> {
    Ok(match (code, bits, lanes) {
        (0, 8, 1) => DType::I8,
        (0, 16, 1) => DType::I16,
        (0, 32, 1) => DType::I32,
        (0, 64, 1) => DType::I64,
        (1, 8, 1) => DType::U8,
        (1, 16, 1) => DType::U16,
        (1, 32, 1) => DType::U32,
        (1, 64, 1) => DType::U64,
        (2, 16, 1) => DType::F16,
        (2, 32, 1) => DType::F32,
        (2, 64, 1) => DType::F64,
        (4, 16, 1) => DType::BF16,
        (5, 32, 1) => DType::Complex32,
        (5, 64, 1) => DType::Complex64,
        (5, 128, 1) => DType::Complex128,
        (6, 8, 1) => DType::Bool,
        (10, 8, 1) => DType::F8E4M3Fn,
        (11, 8, 1) => DType::F8E4M3Fnuz,
        (12, 8, 1) => DType::F8E5M2,
        (13, 8, 1) => DType::F8E5M2Fnuz,
        _ => bail!(InvalidInput, "no program has its dtype (DLPack code {code}, {lanes} x {bits} bits)"),
    })
}
