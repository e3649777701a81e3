//! Watching a method run, step by step.

use crate::execute::Memory;
use crate::plan::{Access, Action, Lineage, Step};
use crate::{DimOrder, Tensor};

/// Is told of every step that [`Method::run_traced`](crate::Method::run_traced) takes.
///
/// The steps inside a delegate come between that delegate's `enter` and `exit`.
pub trait Tracer {
    /// A step that belongs to this instruction is about to start.
    fn enter(&mut self, instruction: usize);
    /// The step that was entered last has succeeded.
    fn exit(&mut self, event: &Event);
}

/// Which of the file's values a tensor holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The value's index in its method, or its id in a delegate's payload.
    pub value: usize,
    /// For a value in a payload, the instruction that calls the delegate.
    pub inside: Option<usize>,
    /// Axis `i` of the tensor is axis `axes[i]` of that value.
    pub axes: DimOrder,
}

impl Origin {
    #[doc(hidden)]
    pub fn new(value: usize, inside: Option<usize>) -> Self {
        Self { value, inside, axes: DimOrder::CONTIGUOUS }
    }
}

/// A step that has just run.
pub struct Event<'a> {
    pub(crate) step: &'a Step,
    pub(crate) name: &'a str,
    pub(crate) memory: &'a Memory,
}

impl<'a> Event<'a> {
    /// The operator, backend or fused routine.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// The instruction of the file that the step does, or is part of.
    pub fn instruction(&self) -> usize {
        self.step.instruction
    }

    /// Which of the file's instructions and payload nodes the step does.
    #[doc(hidden)]
    pub fn lineage(&self) -> Lineage {
        self.step.lineage()
    }

    /// The tensors that the step read.
    pub fn inputs(&self) -> impl Iterator<Item = Tensor<'a>> {
        let memory = self.memory;
        self.step.slots().filter(|(_, access)| *access != Access::Write).map(|(slot, _)| memory.tensor(slot))
    }

    /// The tensors that the step wrote, each with the value that it holds, if the file has that value.
    pub fn outputs(&self) -> impl Iterator<Item = (Tensor<'a>, Option<Origin>)> {
        let memory = self.memory;
        let written = self.step.slots().filter(|(_, access)| *access != Access::Read);
        let has_run = !matches!(&self.step.action, Action::Routine(routine) if !routine.has_run());
        let outputs =
            written.map(move |(slot, _)| (memory.tensor(slot), memory.slot(slot).origin.filter(|_| has_run)));
        #[cfg(feature = "std")]
        let outputs = outputs.chain(self.device_work().and_then(|work| {
            let (bytes, dtype, origin) = work.result.as_ref()?;
            Some((Tensor::from_bytes(bytes, *dtype, &work.outputs.first()?[..]).ok()?, Some(*origin)))
        }));
        outputs
    }

    /// What the step gave to another processor, if it runs on one.
    #[cfg(feature = "std")]
    #[doc(hidden)]
    pub fn device_work(&self) -> Option<&'a crate::DeviceWork> {
        self.step.device_work()
    }

    /// The arithmetic operations that the step stands for, or 0 if they are not counted.
    pub fn flops(&self) -> u64 {
        match &self.step.action {
            Action::Routine(routine) => routine.flops(self),
            _ => 0,
        }
    }
}
