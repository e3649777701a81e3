//! ExecuTorch's developer formats: bundled programs and ETDump.

use std::path::PathBuf;

use pteron::error;
use pteron_tools::{bundled, etdump};
use pyo3::prelude::*;

use crate::errors::raise;
use crate::exclusive::Exclusive;

#[pyclass(frozen, module = "pteron._native")]
pub struct Bundle(bundled::Bundle);

#[pymethods]
impl Bundle {
    #[new]
    fn new(file: &[u8]) -> PyResult<Self> {
        bundled::Bundle::read(file.to_vec(), "the bundled program").map(Self).map_err(raise)
    }

    fn program(&self) -> &[u8] {
        &self.0.program
    }
}

impl Bundle {
    pub fn case(&self, method: &str, index: usize) -> pteron::Result<&bundled::Case> {
        let cases =
            self.0.suites.iter().find(|suite| suite.method == method).map_or(&[][..], |suite| &suite.cases);
        cases.get(index).ok_or_else(|| {
            error!(NotFound, "`{method}` has no case {index}: the bundle has {} for it", cases.len())
        })
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct EtDump(pub Exclusive<etdump::EtDump>);

#[pymethods]
impl EtDump {
    #[new]
    fn new() -> Self {
        Self(Exclusive::new(etdump::EtDump::new()))
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let bytes = self.0.with(py, |dump| Ok(dump.to_bytes()))?;
        pteron::replace::save(&path, |out| out.write_all(&bytes)).map_err(raise)
    }
}
