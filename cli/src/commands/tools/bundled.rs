//! What `pteron run` does with ExecuTorch's developer formats: bundled programs and ETDump.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use pteron::{Method, Options, Program, Result, Value, ensure};
use pteron_tools::bundled::{Bundle, Tolerance};
use pteron_tools::etdump::EtDump;

use crate::files;
use crate::model::ProgramArgs;
use crate::saving::{Batch, OutputFile};
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct DeveloperArgs {
    /// Save the time of each step as an ETDump, for ExecuTorch's Inspector
    #[arg(long = "etdump_path", alias = "etdump-path", value_name = "FILE")]
    etdump_path: Option<PathBuf>,
    /// For a .bpte: the relative error that its cases allow
    #[arg(long, alias = "bundleio_rtol", value_name = "X", default_value = "1e-5", value_parser = tolerance)]
    rtol: f64,
    /// For a .bpte: the absolute error that its cases allow
    #[arg(long, alias = "bundleio_atol", value_name = "X", default_value = "1e-5", value_parser = tolerance)]
    atol: f64,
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
        only: Option<&str>,
        options: &Options,
        mut recorder: Recorder,
    ) -> Result<()> {
        let name = file.model.display().to_string();
        let bundle = Bundle::read(files::read(&file.model)?, &name)?;
        let program =
            file.data.iter().try_fold(Program::from_bytes(bundle.program.clone())?, Program::with_data)?;
        let (mut total, mut failed) = (0, 0);
        for suite in bundle.suites.iter().filter(|suite| only.is_none_or(|only| only == suite.method)) {
            let mut method = program.method_with(&suite.method, options)?;
            for (index, case) in suite.cases.iter().enumerate() {
                let outputs = recorder.run(&mut method, &case.inputs()?);
                let verdict = outputs.and_then(|outputs| {
                    case.compare(outputs, Tolerance { rtol: self.rtol, atol: self.atol })
                });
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

fn tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&number| number >= 0.0).ok_or("it must be a number, 0 or more")
}
