//! `pteron test-backend`

use std::collections::BTreeSet;
use std::path::PathBuf;

use pteron::{MethodMeta, Program, Result, bail, ensure, standard_registry};
use pteron_tools::kit::{BackendTest, Outcome};

use crate::commands::check::share;
use crate::model::MethodArgs;
use crate::text::{count, printable};
use crate::{claims, files};

#[derive(clap::Args)]
#[command(mut_arg("threads", |arg| arg.hide(true)), mut_arg("seed", |arg| arg.hide(true)))]
pub struct TestBackend {
    #[command(flatten)]
    model: MethodArgs,
    /// The backend's id [default: the one that the method needs from a plugin]
    #[arg(long, value_name = "ID")]
    backend: Option<String>,
    /// The same model exported without the backend, which gives the right answers
    #[arg(long, value_name = "FILE.pte")]
    reference: Option<PathBuf>,
    /// The largest difference allowed, as a share of an output's largest magnitude
    #[arg(long, value_name = "SHARE", value_parser = share, default_value_t = 1e-4)]
    tolerance: f64,
}

impl TestBackend {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.reference.iter().try_for_each(|path| claims::map(path))?;
        let program = self.model.program.open()?;
        let meta = program.meta(self.model.name(&program)?)?;
        let backend = self.backend.as_deref().map_or_else(|| default_backend(&meta), Ok)?;
        let (registry, id) = (self.model.plugins.registry()?, printable(backend));
        ensure!(
            registry.backend(backend).is_some(),
            NotFound,
            "there is no backend \"{id}\"; add it with --plugin"
        );
        let test = BackendTest::new(registry, backend, program).method(meta.name()).tolerance(self.tolerance);
        let reference = self.reference.as_ref().map(Program::open).transpose()?;
        let test = reference.into_iter().fold(test.options(self.model.options()?), BackendTest::reference);
        let mut failures = 0;
        for name in test.checks() {
            // Printed first, so that a crash in C shows which check it was.
            files::print(format_args!("{id} {name}: "))?;
            let result = test.check(name);
            failures += usize::from(result.is_err());
            files::print(match result {
                Ok(Outcome::Skipped(reason)) => format!("skipped, since {reason}\n"),
                Ok(_) => "ok\n".into(),
                Err(error) => format!("FAILED: {error}\n"),
            })?;
        }
        ensure!(failures == 0, "backend \"{id}\" fails {}", count(failures, "check"));
        Ok(())
    }
}

fn default_backend(meta: &MethodMeta) -> Result<&str> {
    let used: BTreeSet<&str> = meta.delegates().iter().map(|delegate| delegate.backend.as_str()).collect();
    let standard = standard_registry();
    let outside = used.iter().copied().filter(|id| used.len() == 1 || standard.backend(id).is_none());
    match Vec::from_iter(outside)[..] {
        [only] => Ok(only),
        _ if used.is_empty() => {
            bail!(InvalidInput, "`{}` has no delegate; give a lowered program", meta.name())
        }
        _ => bail!(
            InvalidInput,
            "choose a backend with --backend (it uses: {})",
            Vec::from_iter(used).join(", ")
        ),
    }
}
