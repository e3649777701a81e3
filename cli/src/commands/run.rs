//! `pteron run`

use pteron::Result;

use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::output::{Output, OutputArgs};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    outputs: OutputArgs,
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        let mut method = self.model.load()?;
        let meta = method.meta().clone();
        let calls = self.inputs.read_for(&meta, self.model.seed, "ones")?;
        let (destination, mut outputs) = (self.outputs.prepare(&meta, calls.len())?, Vec::new());
        for (index, call) in calls.iter().enumerate() {
            for (position, value) in method.run(&call.values(&meta)?)?.iter().enumerate() {
                outputs.push(Output::new(index, position, value)?);
            }
        }
        destination.deliver(&outputs)
    }
}
