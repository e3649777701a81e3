//! Lets a trainer change the state that a method gives as outputs. It serves pteron's own crates.

use crate::plan::Operand;
use crate::{Method, Tensor, TensorMut, Value};

#[doc(hidden)]
impl Method {
    /// An output as it is now. Unless it is state, it means something only after a run.
    pub fn output(&self, index: usize) -> Option<Value<'_>> {
        Some(self.interpreter.memory.value(self.outputs.get(index)?))
    }

    /// An output that is wholly state, and so keeps what is written to it. Resets and snapshots miss such writes.
    pub fn state_output_mut(&mut self, index: usize) -> Option<TensorMut<'_>> {
        let slot = self.state_slot(index)?;
        Some(self.interpreter.memory.tensor_mut(slot))
    }

    /// The same, with another output to read meanwhile.
    pub fn state_output_with(&mut self, index: usize, other: usize) -> Option<(TensorMut<'_>, Tensor<'_>)> {
        let (slot, &Operand::Tensor(other)) = (self.state_slot(index)?, self.outputs.get(other)?) else {
            return None;
        };
        self.interpreter.memory.both(slot, other)
    }

    fn state_slot(&self, index: usize) -> Option<usize> {
        let &Operand::Tensor(slot) = self.outputs.get(index)? else { return None };
        let place = self.interpreter.memory.slot(slot).place;
        let covered = self.state_places().iter().filter(|state| state.overlaps(&place));
        let covered: usize =
            covered.map(|state| state.end().min(place.end()) - state.offset.max(place.offset)).sum();
        (covered == place.len).then_some(slot)
    }
}
