//! `pteron run`

use std::ffi::OsString;
use std::path::PathBuf;

use pteron::Result;

#[cfg(feature = "tools")]
use super::tools::bundled::{DeveloperArgs, Style, is_bundle};
use crate::dump::Dump;
use crate::expect::Expected;
use crate::input::{InputArgs, claim_all};
use crate::model::MethodArgs;
use crate::output::{Output, OutputArgs};
use crate::saving::Batch;

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    outputs: OutputArgs,
    /// Compare the outputs with saved ones, in any form that --input takes, and fail if they differ (repeatable)
    #[arg(long, value_name = "[N=]FILE", allow_hyphen_values = true)]
    expect: Vec<OsString>,
    /// Save the value of each instruction and payload node in a .safetensors or .npz file
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    #[cfg(feature = "tools")]
    #[command(flatten)]
    developer: DeveloperArgs,
    #[cfg(not(feature = "tools"))]
    #[command(flatten)]
    tolerances: crate::expect::Tolerances,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.inputs.claim()?;
        claim_all(&self.expect)?;
        let (files, dump) = (self.outputs.claim()?, self.dump.as_deref().map(Dump::claim).transpose()?);
        #[cfg(feature = "tools")]
        let mut recorder = self.developer.recorder()?;
        #[cfg(feature = "tools")]
        if is_bundle(&self.model.program.model) {
            let is_plain = !self.inputs.are_given()
                && !self.outputs.are_asked_for()
                && self.expect.is_empty()
                && dump.is_none();
            pteron::ensure!(
                is_plain,
                InvalidInput,
                "a bundled program runs its own cases; give no input or output"
            );
            return self.developer.run_bundle(
                &self.model.program,
                (self.model.method.as_deref(), Style::Own),
                &self.model.options()?,
                recorder,
            );
        }
        let mut method = self.model.load()?;
        let meta = method.meta().clone();
        let calls = self.inputs.read_for(&meta, &self.model, "ones")?;
        let (destination, mut outputs) = (self.outputs.prepare(files, &meta, calls.len())?, Vec::new());
        #[cfg(feature = "pictures")]
        let mut destination = destination;
        #[cfg(feature = "pictures")]
        if self.inputs.follows_side_files.get() {
            destination.label_from(&self.model.program.model, &meta);
        }
        let (expected, mut batch) = (Expected::read(&self.expect)?, Batch::default());
        if let Some(mut dump) = dump {
            let mut plain = self.model.program.open()?.method_with(
                meta.name(),
                &self.model.options()?.optimize(false).device(pteron::Device::Cpu),
            )?;
            let ran = calls.iter().try_for_each(|call| dump.run(&mut plain, &call.values(&meta)?));
            dump.save(&mut batch)?;
            // The values before a failure are what explains it.
            if ran.is_err() {
                return batch.commit().and(ran);
            }
        }
        for (index, call) in calls.into_iter().enumerate() {
            #[cfg(feature = "tools")]
            let results = recorder.run(&mut method, &call.values(&meta)?)?;
            #[cfg(not(feature = "tools"))]
            let results = method.run(&call.values(&meta)?)?;
            for (position, value) in results.iter().enumerate() {
                outputs.push(Output::new(index, position, value)?);
            }
        }
        destination.save(&outputs, &mut batch)?;
        #[cfg(feature = "tools")]
        recorder.finish(&mut batch)?;
        batch.commit()?;
        destination.print(&outputs)?;
        #[cfg(feature = "tools")]
        return expected.compare(&outputs, self.developer.tolerances);
        #[cfg(not(feature = "tools"))]
        expected.compare(&outputs, self.tolerances)
    }
}
