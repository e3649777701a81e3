//! Kernels that are written in Python. They see copies, so nothing that they keep points into an arena.

use pteron::foreign::{self, Argument};
use pteron::{Args, Param, ParamKind, Registry, Result, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::{call_back, raise};
use crate::values::{self, Library};

/// Adds `function`, which takes the schema's parameters but the `out` ones, and returns those.
pub fn add(registry: &mut Registry, schema: &str, function: Py<PyAny>) -> Result<()> {
    foreign::add_kernel(registry, schema, move |_, args, params| {
        call_back(|py| call(function.bind(py), args, params))
    })
}

fn call(function: &Bound<PyAny>, args: &mut Args, params: &[Param]) -> PyResult<()> {
    let py = function.py();
    let (mut inputs, mut mutated, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for (index, &param) in params.iter().enumerate() {
        let argument = Argument::take(args, index, param).map_err(raise)?;
        if matches!(param.kind, ParamKind::TensorMut | ParamKind::TensorListMut) {
            outputs.push(argument);
            continue;
        }
        let object = to_python(py, &argument)?;
        if let Argument::Output(tensor) = argument {
            mutated.push((index, tensor, object.clone()));
        }
        inputs.push(object);
    }

    let returned = function.call1(PyTuple::new(py, inputs)?)?;

    for (index, mut tensor, array) in mutated {
        values::store(&array, &mut tensor, &format_args!("argument {index}"))?;
    }
    if outputs.is_empty() {
        return Ok(());
    }
    // A list that is the only output is returned as it is, not inside a tuple of one.
    let results = match outputs[..] {
        [Argument::Outputs(_)] => vec![returned],
        _ => values::results(returned, outputs.len())?,
    };
    for (number, (output, result)) in outputs.into_iter().zip(results).enumerate() {
        match output {
            Argument::Output(mut tensor) => {
                values::store(&result, &mut tensor, &format_args!("result {number}"))?
            }
            Argument::Outputs(mut list) => {
                for (item, result) in values::results(result, list.len())?.iter().enumerate() {
                    let place = format!("item {item} of result {number}");
                    values::store(result, &mut list.get(item).map_err(raise)?, &place)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn to_python<'py>(py: Python<'py>, argument: &Argument) -> PyResult<Bound<'py, PyAny>> {
    let plain = |value| values::value(py, &value, Library::NumPy);
    match argument {
        Argument::None | Argument::Outputs(_) => plain(Value::None),
        Argument::Scalar(scalar) => plain(Value::Scalar(*scalar)),
        Argument::Text(text) => plain(Value::Text(text)),
        Argument::Tensor(tensor) => plain(Value::Tensor(*tensor)),
        Argument::Output(tensor) => plain(Value::Tensor(tensor.as_tensor())),
        Argument::Ints(items) => items.into_bound_py_any(py),
        Argument::Doubles(items) => items.into_bound_py_any(py),
        Argument::Bools(items) => items.into_bound_py_any(py),
        Argument::Tensors(list) => {
            let items = list.iter().map(|tensor| plain(tensor.map_or(Value::None, Value::Tensor)));
            items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
    }
}
