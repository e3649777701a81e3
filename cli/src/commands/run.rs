//! `pteron run`

use pteron::Result;

#[cfg(feature = "tools")]
use super::tools::bundled::{DeveloperArgs, is_bundle};
use crate::input::InputArgs;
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
    #[cfg(feature = "tools")]
    #[command(flatten)]
    developer: DeveloperArgs,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.inputs.claim()?;
        let files = self.outputs.claim()?;
        #[cfg(feature = "tools")]
        let mut recorder = self.developer.recorder()?;
        #[cfg(feature = "tools")]
        if is_bundle(&self.model.program.model) {
            let is_plain = !self.inputs.are_given() && !self.outputs.are_asked_for();
            pteron::ensure!(
                is_plain,
                InvalidInput,
                "a bundled program runs its own cases; give no input or output"
            );
            return self.developer.run_bundle(
                &self.model.program,
                self.model.method.as_deref(),
                &self.model.options()?,
                recorder,
            );
        }
        let mut method = self.model.load()?;
        let meta = method.meta().clone();
        let calls = self.inputs.read_for(&meta, self.model.seed, "ones")?;
        let (destination, mut outputs) = (self.outputs.prepare(files, &meta, calls.len())?, Vec::new());
        for (index, call) in calls.into_iter().enumerate() {
            #[cfg(feature = "tools")]
            let results = recorder.run(&mut method, &call.values(&meta)?)?;
            #[cfg(not(feature = "tools"))]
            let results = method.run(&call.values(&meta)?)?;
            for (position, value) in results.iter().enumerate() {
                outputs.push(Output::new(index, position, value)?);
            }
        }
        let mut batch = Batch::default();
        destination.save(&outputs, &mut batch)?;
        #[cfg(feature = "tools")]
        recorder.finish(&mut batch)?;
        batch.commit()?;
        destination.print(&outputs)
    }
}
