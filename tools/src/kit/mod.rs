//! A test kit for the authors of backends. `pteron test-backend` runs it on a plugin.
//!
//! ```no_run
//! # use pteron::Program;
//! # use pteron_tools::kit::BackendTest;
//! # fn main() -> pteron::Result<()> {
//! # let registry = pteron::standard_registry();
//! BackendTest::new(registry, "MyBackend", Program::open("lowered.pte")?)
//!     .reference(Program::open("not_lowered.pte")?)
//!     .run()?;
//! # Ok(())
//! # }
//! ```

mod checks;
mod probe;
mod values;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use pteron::{Method, Options, Program, Registry, Result, bail, ensure, error};

use self::probe::{Probe, Tamper};

/// Tests one backend on one program that was lowered to it, with random inputs.
#[must_use]
pub struct BackendTest {
    registry: Arc<Registry>,
    backend: String,
    program: Program,
    method: String,
    reference: Option<Program>,
    tolerance: f64,
    options: Options,
}

/// How a check that did not fail ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The backend did all that the check asks.
    Passed,
    /// The check does not apply, for this reason.
    Skipped(&'static str),
}

impl BackendTest {
    /// A test of the backend that `registry` has under this id.
    pub fn new(registry: impl Into<Arc<Registry>>, backend: &str, program: Program) -> Self {
        let (registry, backend, method) = (registry.into(), backend.into(), "forward".into());
        Self { registry, backend, program, method, reference: None, tolerance: 1e-4, options: Options::new() }
    }

    /// The method to run, if it is not `forward`.
    pub fn method(self, name: &str) -> Self {
        Self { method: name.into(), ..self }
    }

    /// The same model, exported without the backend. It gives the right answers.
    pub fn reference(self, program: Program) -> Self {
        Self { reference: Some(program), ..self }
    }

    /// The largest difference from the reference, as a share of an output's largest magnitude. By default 1e-4.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// What the program is loaded with, apart from the registry and the threads.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// The names of the checks, in order.
    pub fn checks(&self) -> impl Iterator<Item = &'static str> + use<> {
        checks::ALL.iter().map(|(name, _)| *name)
    }

    /// Makes one check. The error says what the backend did wrong; a panic counts as such.
    pub fn check(&self, name: &str) -> Result<Outcome> {
        let Some((_, check)) = checks::ALL.iter().find(|(known, _)| *known == name) else {
            bail!(
                NotFound,
                "there is no check \"{name}\" (there are: {})",
                Vec::from_iter(self.checks()).join(", ")
            );
        };
        catch_unwind(AssertUnwindSafe(|| check(self)))
            .unwrap_or_else(|_| bail!("it panicked; return an error instead"))
    }

    /// Makes every check. The error lists each that failed.
    pub fn run(&self) -> Result<()> {
        let failure = |name| self.check(name).err().map(|error| format!("{name}: {error}"));
        let failures: Vec<String> = self.checks().filter_map(failure).collect();
        ensure!(failures.is_empty(), "backend \"{}\" fails {}", self.backend, failures.join("; "));
        Ok(())
    }

    fn load(&self, threads: usize, tamper: Tamper) -> Result<Method> {
        let mut registry = Registry::clone(&self.registry);
        registry.add_backend(Probe::new(Arc::clone(&self.registry), &self.backend, tamper)?);
        self.program.method_with(&self.method, &self.options.clone().registry(registry).threads(threads))
    }

    fn load_reference(&self) -> Option<Result<Method>> {
        let options = Options::new().registry(Arc::clone(&self.registry)).threads(1);
        let loaded = self.reference.as_ref()?.method_with(&self.method, &options);
        Some(loaded.map_err(|why| error!(InvalidInput, "the reference cannot be loaded: {why}")))
    }
}
