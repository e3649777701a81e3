//! Converts between Python's objects and the runtime's values.
//!
//! NumPy arrays of the right dtype and plain numbers are handled here. All else goes through `pteron._convert`.

use std::fmt::Display;

use pteron::{DType, Scalar, Tensor, TensorMut, Value, ValueInfo};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};
use pyo3::{IntoPyObjectExt, intern};

use crate::errors::raise;
use crate::memory::{Strided, dlpack, ndarray};

/// What tensors are handed to Python as.
#[derive(Clone, Copy)]
pub enum Library {
    NumPy,
    Torch,
}

/// A Python object that the runtime can read without the GIL.
pub enum Held {
    None,
    Scalar(Scalar),
    Text(String),
    Array(Box<Strided>, Library),
}

fn convert(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(MODULE.get_or_try_init(py, || py.import("pteron._convert").map(Bound::unbind))?.bind(py))
}

/// Takes an object for an input. `place` is what errors call it.
pub fn input(object: &Bound<PyAny>, expected: &ValueInfo, place: &dyn Display) -> PyResult<Held> {
    match expected {
        ValueInfo::Tensor(info) => array(object, info.dtype(), false, place)
            .map(|(array, library)| Held::Array(array.into(), library)),
        _ if object.is_none() => Ok(Held::None),
        _ if object.is_instance_of::<PyString>() => object.extract().map(Held::Text),
        ValueInfo::Scalar(Scalar::Double(_)) => Ok(Held::Scalar(match scalar(object, place)? {
            Scalar::Int(whole) => Scalar::Double(whole as f64),
            other => other,
        })),
        _ => scalar(object, place).map(Held::Scalar),
    }
}

pub fn scalar(object: &Bound<PyAny>, place: &dyn Display) -> PyResult<Scalar> {
    let plain = |object: &Bound<PyAny>| {
        if let Ok(truth) = object.cast::<PyBool>() {
            Some(Scalar::Bool(truth.is_true()))
        } else if let Ok(number) = object.cast::<PyFloat>() {
            Some(Scalar::Double(number.value()))
        } else {
            object.cast::<PyInt>().ok()?.extract().ok().map(Scalar::Int)
        }
    };
    if let Some(scalar) = plain(object) {
        return Ok(scalar);
    }
    let item = convert(object.py())?.call_method1("item", (object,))?;
    plain(&item).ok_or_else(|| {
        let kind = object.get_type().name().map(|name| name.to_string()).unwrap_or_default();
        raise(pteron::error!(
            InvalidInput,
            "{place} must be one number of at most 64 bits, but this {kind} is not"
        ))
    })
}

/// Borrows an object as a tensor. With `cast`, an array of another dtype of the same kind is converted.
pub fn array(
    object: &Bound<PyAny>,
    dtype: DType,
    cast: bool,
    place: &dyn Display,
) -> PyResult<(Strided, Library)> {
    let py = object.py();
    let located = |error: pteron::Error| raise(error.within(format_args!("{place}")));
    let borrow = |object: &Bound<PyAny>| ndarray::borrow(object.cast().ok()?, dtype);
    if ndarray::is_native(dtype)
        && let Some(array) = borrow(object)
    {
        return Ok((array.map_err(located)?, Library::NumPy));
    }
    let arguments = (object, dtype.name(), cast, place.to_string());
    let (ready, is_torch): (Bound<PyAny>, bool) =
        convert(py)?.call_method1(intern!(py, "take"), arguments)?.extract()?;
    let array = match ready.cast() {
        Ok(capsule) => dlpack::borrow(capsule),
        Err(_) => {
            borrow(&ready).unwrap_or_else(|| Err(pteron::error!(InvalidInput, "it is no array of {dtype}")))
        }
    };
    Ok((array.map_err(located)?, if is_torch { Library::Torch } else { Library::NumPy }))
}

/// Copies what a kernel or delegate returned into its output.
pub fn store(object: &Bound<PyAny>, output: &mut TensorMut, place: &dyn Display) -> PyResult<()> {
    let (array, _) = array(object, output.dtype(), true, place)?;
    let stored =
        array.dense(output.bounds(), output.dim_order()).and_then(|dense| output.copy_from(&dense.tensor()?));
    stored.map_err(|error| raise(error.within(format_args!("{place}"))))
}

/// What a kernel or delegate returned, as one object for each of its `count` outputs.
pub fn results<'py>(returned: Bound<'py, PyAny>, count: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
    convert(returned.py())?.call_method1("results", (returned, count))?.extract()
}

/// A copy that belongs to Python.
pub fn tensor<'py>(py: Python<'py>, tensor: &Tensor, library: Library) -> PyResult<Bound<'py, PyAny>> {
    let (array, dtype) = (ndarray::copy(py, tensor)?, tensor.dtype());
    match library {
        Library::NumPy if ndarray::is_native(dtype) => Ok(array.into_any()),
        Library::NumPy => convert(py)?.call_method1(intern!(py, "to_numpy"), (array, dtype.name())),
        Library::Torch => convert(py)?.call_method1(intern!(py, "to_torch"), (array, dtype.name())),
    }
}

pub fn value<'py>(py: Python<'py>, value: &Value, library: Library) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::None => Ok(py.None().into_bound(py)),
        Value::Scalar(Scalar::Bool(truth)) => truth.into_bound_py_any(py),
        Value::Scalar(Scalar::Int(whole)) => whole.into_bound_py_any(py),
        Value::Scalar(number) => number.to_f64().into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Tensor(elements) => tensor(py, elements, library),
        other => Err(raise(pteron::error!(Unsupported, "Python has no type for {other}"))),
    }
}
