//! Reads and makes NumPy arrays.

use std::ffi::c_int;
use std::ptr::null_mut;

use numpy::npyffi::{self, NPY_TYPES, NpyTypes, PY_ARRAY_API, npy_intp};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pteron::{DType, MAX_RANK, Result, Tensor};
use pyo3::prelude::*;

use super::Strided;

/// Whether NumPy has the dtype. Arrays hold the others as plain integers of their size.
pub fn is_native(dtype: DType) -> bool {
    use DType::*;
    matches!(
        dtype,
        Bool | U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 | F16 | F32 | F64 | Complex64 | Complex128
    )
}

/// NumPy's letter for the kind of element that holds `dtype`, and its number for that type.
fn storage(dtype: DType) -> (u8, NPY_TYPES) {
    use NPY_TYPES::*;
    // NumPy's `int64` is `long` wherever that is wide enough.
    let (int64, uint64) = if size_of::<std::ffi::c_long>() == 8 {
        (NPY_LONG, NPY_ULONG)
    } else {
        (NPY_LONGLONG, NPY_ULONGLONG)
    };
    match (dtype, dtype.size()) {
        (DType::Bool, _) => (b'b', NPY_BOOL),
        (DType::F16, _) => (b'f', NPY_HALF),
        (DType::F32, _) => (b'f', NPY_FLOAT),
        (DType::F64, _) => (b'f', NPY_DOUBLE),
        (DType::I8 | DType::QInt8, _) => (b'i', NPY_BYTE),
        (DType::I16, _) => (b'i', NPY_SHORT),
        (DType::I32 | DType::QInt32, _) => (b'i', NPY_INT),
        (DType::I64, _) => (b'i', int64),
        (DType::Complex64, _) => (b'c', NPY_CFLOAT),
        (_, 1) => (b'u', NPY_UBYTE),
        (_, 2) => (b'u', NPY_USHORT),
        (_, 4) => (b'u', NPY_UINT),
        (_, 8) => (b'u', uint64),
        _ => (b'c', NPY_CDOUBLE),
    }
}

/// Borrows the array as `dtype`, if its elements are of the type that holds that, in this machine's byte order.
pub fn borrow(array: &Bound<PyUntypedArray>, dtype: DType) -> Option<Result<Strided>> {
    let found = array.dtype();
    let fits = found.num() < NPY_TYPES::NPY_USERDEF as c_int
        && (found.kind(), found.itemsize()) == (storage(dtype).0, dtype.size())
        && found.is_native_byteorder() != Some(false);
    let owner = || array.clone().into_any().unbind();
    // SAFETY: an array keeps alive the elements that its shape and strides reach, and they have the dtype's size.
    fits.then(|| unsafe { Strided::new(owner(), data(array), dtype, array.shape(), array.strides()) })
}

/// A new array with a copy of the tensor, in the tensor's dim order.
pub fn copy<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyUntypedArray>> {
    let (mut shape, mut strides, bytes) = ([0; MAX_RANK], [0; MAX_RANK], tensor.bytes());
    for (axis, (&size, &stride)) in tensor.shape().iter().zip(tensor.strides().iter()).enumerate() {
        shape[axis] = size as npy_intp;
        strides[axis] = stride.wrapping_mul(tensor.dtype().size()) as npy_intp;
    }
    let strides = if bytes.is_empty() || tensor.is_row_major() { null_mut() } else { strides.as_mut_ptr() };
    // SAFETY: the call takes over the new descriptor, and allocates the product of the shape times the element's
    // size. That is `bytes.len()`, and dense strides stay inside it. Nothing else has the array yet.
    unsafe {
        let array = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            npyffi::get_type_object(py, NpyTypes::PyArray_Type),
            PY_ARRAY_API.PyArray_DescrFromType(py, storage(tensor.dtype()).1 as c_int),
            tensor.rank() as c_int,
            shape.as_mut_ptr(),
            strides,
            null_mut(),
            0,
            null_mut(),
        );
        let array = Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked();
        data(&array).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        Ok(array)
    }
}

fn data(array: &Bound<PyUntypedArray>) -> *mut u8 {
    // SAFETY: the pointer is to a live array.
    unsafe { (*npyffi::_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data.cast() }
}
