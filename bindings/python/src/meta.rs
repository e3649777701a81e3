//! Describes a method in plain Python data, from which `pteron._meta` makes its classes.

use pteron::{MethodMeta, Value, ValueInfo};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::values::{self, Library};

pub fn describe<'py>(py: Python<'py>, meta: &MethodMeta) -> PyResult<Bound<'py, PyDict>> {
    let all = |infos: &[ValueInfo]| infos.iter().map(|info| value(py, info)).collect::<PyResult<Vec<_>>>();
    let fields = PyDict::new(py);
    fields.set_item("name", meta.name())?;
    fields.set_item("inputs", all(meta.inputs())?)?;
    fields.set_item("outputs", all(meta.outputs())?)?;
    fields.set_item("arena_sizes", meta.arena_sizes())?;
    fields.set_item("bytes_needed", meta.bytes_needed())?;
    fields.set_item("operators", meta.operators().collect::<Vec<_>>())?;
    fields.set_item(
        "backends",
        meta.delegates().iter().map(|delegate| &delegate.backend).collect::<Vec<_>>(),
    )?;
    fields.set_item("external_keys", meta.external_keys().collect::<Vec<_>>())?;
    Ok(fields)
}

/// A tuple for a tensor, and for anything else the value that the file holds.
fn value<'py>(py: Python<'py>, info: &ValueInfo) -> PyResult<Bound<'py, PyAny>> {
    let stored = match info {
        ValueInfo::Tensor(tensor) => {
            let (dtype, shape) = (tensor.dtype(), tensor.shape());
            let order: Vec<usize> = tensor.dim_order().axes(shape.len()).collect();
            return (dtype.name(), shape, order, tensor.is_dynamic(), tensor.max_bytes())
                .into_bound_py_any(py);
        }
        ValueInfo::Scalar(scalar) => Value::Scalar(*scalar),
        ValueInfo::Text(text) => Value::Text(text),
        _ => Value::None,
    };
    values::value(py, &stored, Library::NumPy)
}
