//! Backends that are written in Python. They see copies, so nothing that they keep points into an arena.

use std::collections::HashMap;

use pteron::{Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Result};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};

use crate::errors::{call_back, raise};
use crate::values::{self, Library};

pub struct PythonBackend {
    pub id: String,
    /// Takes the payload, the compile specs and the [`NamedData`], and gives a `pteron.Delegate`.
    pub init: Py<PyAny>,
    pub data_keys: Vec<String>,
}

/// Handles on a program's named data. A blob is copied only when it is asked for.
#[pyclass(frozen, module = "pteron._native")]
pub struct NamedData(HashMap<String, Bytes>);

#[pymethods]
impl NamedData {
    fn get(&self, key: &str) -> Option<&[u8]> {
        self.0.get(key).map(|bytes| &**bytes)
    }
}

impl Backend for PythonBackend {
    fn id(&self) -> &str {
        &self.id
    }

    fn init(
        &self,
        cx: &mut InitContext,
        processed: Bytes,
        specs: &[CompileSpec],
    ) -> Result<Box<dyn Delegate>> {
        let data = self.data_keys.iter().map(|key| Ok((key.clone(), cx.named_data(key)?)));
        let data = NamedData(data.collect::<Result<_>>()?);
        let specs: Vec<(&str, &[u8])> = specs.iter().map(|spec| (&*spec.key, &*spec.value)).collect();
        call_back(|py| {
            let object = self.init.call1(py, (&*processed, specs, data))?;
            let input_count = object.getattr(py, "input_count")?.extract(py)?;
            Ok(Box::new(PythonDelegate { object, input_count }) as _)
        })
    }
}

struct PythonDelegate {
    object: Py<PyAny>,
    input_count: usize,
}

impl Delegate for PythonDelegate {
    fn input_count(&self) -> usize {
        self.input_count
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let inputs = (0..self.input_count).map(|index| args.value(index)).collect::<Result<Vec<_>>>()?;
        call_back(|py| {
            let inputs = inputs.iter().map(|input| values::value(py, input, Library::NumPy));
            let inputs = PyTuple::new(py, inputs.collect::<PyResult<Vec<_>>>()?)?;
            let returned = self.object.bind(py).call_method1("execute", inputs)?;
            for (number, result) in
                values::results(returned, args.len() - self.input_count)?.iter().enumerate()
            {
                let (index, place) = (self.input_count + number, format!("result {number}"));
                // Of the outputs, only numbers can be read.
                if args.value(index).is_ok() {
                    args.scalar_output(index).map_err(raise)?.set(values::scalar(result, &place)?);
                } else {
                    values::store(result, &mut args.output(index).map_err(raise)?, &place)?;
                }
            }
            Ok(())
        })
    }

    fn save_state(&self) -> Result<Vec<u8>> {
        call_back(|py| {
            Ok(self.object.bind(py).call_method0("save_state")?.cast::<PyBytes>()?.as_bytes().into())
        })
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        call_back(|py| self.object.call_method1(py, "restore_state", (state,)).map(drop))
    }

    fn reset(&mut self) -> Result<()> {
        call_back(|py| self.object.call_method0(py, "reset").map(drop))
    }
}
