//! `pteron._native`: what the Python package in `../pteron` cannot do in Python. `_native.pyi` describes it.

mod backend;
mod devtools;
mod errors;
mod exclusive;
mod kernel;
mod logging;
mod memory;
mod meta;
mod options;
mod program;
mod runner;
mod tasks;
mod training;
mod values;

use pyo3::prelude::*;

/// The names of the built-in operators.
#[pyfunction]
fn operator_names() -> Vec<&'static str> {
    pteron::standard_registry().kernels().map(pteron::Kernel::name).collect()
}

/// The ids of the built-in backends.
#[pyfunction]
fn backend_names() -> Vec<String> {
    pteron::standard_registry().backends().map(|backend| backend.id().into()).collect()
}

// Arrays are read in place, which is only sound while the GIL orders changes to their shapes.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    logging::install();
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(operator_names, module)?)?;
    module.add_function(wrap_pyfunction!(backend_names, module)?)?;
    module.add_class::<backend::NamedData>()?;
    module.add_class::<devtools::Bundle>()?;
    module.add_class::<devtools::EtDump>()?;
    module.add("TOP", pteron_models::Request::TOP)?;
    module.add_class::<tasks::Audio>()?;
    module.add_class::<tasks::Job>()?;
    module.add_class::<tasks::Model>()?;
    module.add_class::<tasks::Picture>()?;
    module.add_class::<training::Optimizer>()?;
    module.add_class::<training::Trainer>()?;
    module.add_class::<options::Options>()?;
    module.add_class::<program::Program>()?;
    module.add_class::<runner::Runner>()?;
    module.add_class::<runner::Snapshot>()
}
