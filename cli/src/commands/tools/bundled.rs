//! What `pteron run` does with ExecuTorch's developer formats: bundled programs and ETDump.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use pteron::{Method, Options, Program, Result, Value, ensure};
use pteron_tools::bundled::{Bundle, Tolerance};
use pteron_tools::etdump::EtDump;

use crate::expect::Tolerances;
use crate::files;
use crate::model::ProgramArgs;
use crate::runner::printing::log;
use crate::saving::{Batch, OutputFile};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct DeveloperArgs {
    /// Save the time of each step as an ETDump, for ExecuTorch's Inspector
    #[arg(long = "etdump_path", alias = "etdump-path", value_name = "FILE")]
    etdump_path: Option<PathBuf>,
    #[command(flatten)]
    pub tolerances: Tolerances,
}

/// Whose habits a bundle is run with.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// Every method, to 1e-5.
    Own,
    /// The first method, to 0.01.
    Runner,
}

/// Runs methods, and records them if an ETDump was asked for.
pub struct Recorder(Option<(OutputFile, EtDump)>);

impl Recorder {
    pub fn run<'m>(&mut self, method: &'m mut Method, inputs: &[Value]) -> Result<&'m [Value<'m>]> {
        match &mut self.0 {
            Some((_, dump)) => dump.run(method, inputs),
            None => method.run(inputs),
        }
    }

    pub fn finish(self, batch: &mut Batch) -> Result<()> {
        self.0.map_or(Ok(()), |(file, dump)| batch.add(&file, |out| out.write_all(&dump.to_bytes())))
    }
}

/// A pipe is not looked into, since that would take its first bytes.
pub fn is_bundle(path: &Path) -> bool {
    let mut start = [0; 8];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && Bundle::is_bundle(&start)
}

impl DeveloperArgs {
    pub fn recorder(&self) -> Result<Recorder> {
        let file =
            self.etdump_path.as_ref().map(|path| OutputFile::claim("--etdump_path", path)).transpose()?;
        Ok(Recorder(file.map(|file| (file, EtDump::new()))))
    }

    /// Runs the cases of one method, or of all, and reports on each.
    pub fn run_bundle(
        &self,
        file: &ProgramArgs,
        (only, style): (Option<&str>, Style),
        options: &Options,
        mut recorder: Recorder,
    ) -> Result<()> {
        let name = file.model.display().to_string();
        let bundle = Bundle::read(files::read(&file.model)?, &name)?;
        let program =
            file.data.iter().try_fold(Program::from_bytes(bundle.program.clone())?, Program::with_data)?;
        let (only, default) = match style {
            Style::Own => (only, 1e-5),
            Style::Runner => (only.or(program.method_names().next()), 0.01),
        };
        let tolerance = Tolerance {
            rtol: self.tolerances.rtol.unwrap_or(default),
            atol: self.tolerances.atol.unwrap_or(default),
        };
        let (mut total, mut failed) = (0, 0);
        for suite in bundle.suites.iter().filter(|suite| only.is_none_or(|only| only == suite.method)) {
            let mut method = program.method_with(&suite.method, options)?;
            for (index, case) in suite.cases.iter().enumerate() {
                let (inputs, start) = (case.inputs()?, Instant::now());
                let outputs = recorder.run(&mut method, &inputs);
                if style == Style::Runner && outputs.is_ok() {
                    log(format_args!(
                        "Model executed successfully 1 time(s) in {:.6} ms.",
                        start.elapsed().as_secs_f64() * 1e3
                    ));
                }
                let verdict = outputs.and_then(|outputs| case.compare(outputs, tolerance));
                if style == Style::Runner {
                    log(format_args!(
                        "TEST: BundleIO index[{index}] Test_result: {}",
                        if verdict.is_ok() { "PASS" } else { "FAIL" }
                    ));
                }
                (total, failed) = (total + 1, failed + usize::from(verdict.is_err()));
                let verdict = verdict.map_or_else(
                    |why| format!("FAILED: {why}"),
                    |error| format!("passed, largest error {error:.1e}"),
                );
                files::print(format_args!("{} case {index}: {verdict}\n", printable(&suite.method)))?;
            }
        }
        let chosen = only.map(|only| format!(" for `{only}`")).unwrap_or_default();
        ensure!(total > 0, NotFound, "{name} has no cases{chosen}");
        let mut batch = Batch::default();
        recorder.finish(&mut batch)?;
        batch.commit()?;
        ensure!(
            failed == 0,
            "{failed} of {} failed; --rtol and --atol set the tolerance",
            count(total, "case")
        );
        Ok(())
    }
}
