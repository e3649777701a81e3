//! What a step tells of the work that it has given to another processor.

use alloc::vec::Vec;
use core::time::Duration;

use crate::{Buffer, Context, DType, Origin, Result};

/// The last execution of such a step. Its tensors are not the plan's, so all but the first three fields are copies,
/// which only a traced run makes.
#[derive(Default)]
#[allow(missing_docs)]
pub struct DeviceWork {
    /// What profiles call the processor, or `None` if the step only prepares its work.
    pub device: Option<&'static str>,
    /// The entry of the plan's delegates whose state the step may change.
    pub delegate: usize,
    /// The instruction and the operator that its error is about. A device finds a fault long after it was asked to look.
    pub culprit: Option<(usize, &'static str)>,
    /// By the device's own clock.
    pub time: Option<Duration>,
    pub dispatches: usize,
    /// The bytes of tensors that crossed between the host and the device.
    pub moved_bytes: usize,
    pub inputs: Vec<Vec<usize>>,
    pub outputs: Vec<Vec<usize>>,
    /// The first of the outputs, if the file has that value.
    pub result: Option<(Buffer, DType, Origin)>,
}

#[doc(hidden)]
impl Context<'_> {
    /// Whether a tracer is watching.
    pub fn is_traced(&self) -> bool {
        self.tracer.is_some()
    }

    /// Fails if the run was cancelled or is out of time. It is for a step that waits.
    pub fn check_stop(&self) -> Result<()> {
        self.watch.check()
    }

    /// It changes with each run.
    pub fn run_number(&self) -> usize {
        self.watch.runs.get()
    }
}
