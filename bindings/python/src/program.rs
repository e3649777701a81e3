//! Opens programs and loads their methods, with the GIL released.

use std::path::PathBuf;

use pteron::Bytes;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict};

use crate::errors::raise;
use crate::options::Options;
use crate::runner::Runner;

/// A `bytes` object, which cannot change, so weights are read from it in place.
struct Immutable(PyBackedBytes);

impl pteron::Source for Immutable {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

enum Origin {
    Memory(Bytes),
    Path(PathBuf),
}

impl Origin {
    fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        match object.cast::<PyBytes>() {
            Ok(bytes) => Ok(Self::Memory(Bytes::new(Immutable(bytes.clone().into())))),
            Err(_) => object.extract().map(Self::Path),
        }
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Program(pub pteron::Program);

#[pymethods]
impl Program {
    #[new]
    fn new(py: Python, source: &Bound<PyAny>, data: Vec<Bound<PyAny>>, mmap: bool) -> PyResult<Self> {
        let (source, data) =
            (Origin::of(source)?, data.iter().map(Origin::of).collect::<PyResult<Vec<_>>>()?);
        let open = || {
            let program = match source {
                Origin::Memory(bytes) => pteron::Program::from_bytes(bytes),
                Origin::Path(path) if mmap => pteron::Program::open(path),
                Origin::Path(path) => pteron::Program::read(path),
            };
            data.into_iter().try_fold(program?, |program, data| match data {
                Origin::Memory(bytes) => program.with_data_bytes(bytes),
                Origin::Path(path) if mmap => program.with_data(path),
                Origin::Path(path) => program.with_data_bytes(
                    std::fs::read(&path)
                        .map_err(|why| pteron::error!(Io, "cannot read {}: {why}", path.display()))?,
                ),
            })
        };
        py.detach(open).map(Self).map_err(raise)
    }

    fn method_names(&self) -> Vec<&str> {
        self.0.method_names().collect()
    }

    fn data_keys(&self) -> Vec<&str> {
        self.0.data_keys().collect()
    }

    fn meta<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyDict>> {
        crate::meta::describe(py, &py.detach(|| self.0.meta(name)).map_err(raise)?)
    }

    fn method(&self, py: Python, name: &str, options: &Options) -> PyResult<Runner> {
        py.detach(|| self.0.method_with(name, &options.0).map(Runner::one)).map_err(raise)
    }

    fn group(&self, py: Python, names: Vec<String>, options: &Options) -> PyResult<Runner> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let load = || {
            let metas = names.iter().map(|name| self.0.meta(name)).collect::<pteron::Result<_>>()?;
            Ok(Runner::group(self.0.method_group(&names, &options.0)?, metas))
        };
        py.detach(load).map_err(raise)
    }
}
