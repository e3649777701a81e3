//! How a method is loaded. `pteron._options` has checked the numbers.

use std::path::PathBuf;
use std::time::Duration;

use pteron::{Limits, Precision};
use pyo3::prelude::*;

use crate::backend::PythonBackend;
use crate::errors::raise;

#[pyclass(frozen, module = "pteron._native")]
pub struct Options(pub pteron::Options);

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (*, device, placement, threads, optimize, bf16, seed, limits, weight_cache, backend_options, backends, data_keys, kernels, plugins))]
    #[expect(clippy::too_many_arguments, reason = "they are keyword arguments")]
    fn new(
        device: &str,
        placement: &str,
        threads: Option<usize>,
        optimize: bool,
        bf16: bool,
        seed: u64,
        limits: &Bound<PyAny>,
        weight_cache: Option<PathBuf>,
        backend_options: Vec<(String, String, String)>,
        backends: Vec<(String, Py<PyAny>)>,
        data_keys: Vec<String>,
        kernels: Vec<(String, Py<PyAny>)>,
        plugins: Vec<PathBuf>,
    ) -> PyResult<Self> {
        let mut options = pteron::Options::new().optimize(optimize).seed(seed).limits(read_limits(limits)?);
        options = options.precision(if bf16 { Precision::Bf16 } else { Precision::File });
        options = options.device(device.parse().map_err(raise)?).placement(placement.parse().map_err(raise)?);
        if let Some(threads) = threads {
            options = options.threads(threads);
        }
        if let Some(path) = weight_cache {
            options = options.weight_cache(path);
        }
        for (backend, key, value) in &backend_options {
            options = options.backend_option(backend, key, value);
        }
        if !(backends.is_empty() && kernels.is_empty() && plugins.is_empty()) {
            let mut registry = pteron::standard_registry();
            for path in plugins {
                // SAFETY: the caller vouches for a library that they name, as for a module that they import.
                #[allow(unsafe_code)]
                unsafe { pteron_plugin::load(&mut registry, &path) }.map_err(raise)?;
            }
            for (id, init) in backends {
                registry.add_backend(PythonBackend { id, init, data_keys: data_keys.clone() });
            }
            for (schema, function) in kernels {
                crate::kernel::add(&mut registry, &schema, function).map_err(raise)?;
            }
            options = options.registry(registry);
        }
        Ok(Self(options))
    }
}

/// Reads a `pteron.Limits`, in which None stands for the default.
fn read_limits(given: &Bound<PyAny>) -> PyResult<Limits> {
    let get = |name| given.getattr(name)?.extract::<Option<u64>>();
    let count = |name| Ok::<_, PyErr>(get(name)?.map(|count| usize::try_from(count).unwrap_or(usize::MAX)));
    let mut limits = Limits::default();
    limits.max_memory = get("max_memory")?.unwrap_or(limits.max_memory);
    limits.loop_fuel = get("loop_fuel")?.unwrap_or(limits.loop_fuel);
    limits.max_nesting = count("max_nesting")?.unwrap_or(limits.max_nesting);
    limits.max_values = count("max_values")?.unwrap_or(limits.max_values);
    limits.max_rank = count("max_rank")?.unwrap_or(limits.max_rank);
    // A time too long to count is no limit.
    let seconds: Option<f64> = given.getattr("timeout")?.extract()?;
    limits.timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Ok(limits)
}
