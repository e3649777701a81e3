//! Lets a run read an input where the caller has it, in place of the arena that it would be copied to.
#![allow(unsafe_code)]

use alloc::vec::Vec;

use super::memory::{Memory, Storage};
use crate::plan::{Access, Operand, Place, Plan, Region};
use crate::{Bytes, Tensor};

/// For each input that has a whole arena to itself, which no step writes: a stand-in for that arena, or the arena
/// itself while the caller's bytes have its place.
#[derive(Default)]
pub(crate) struct Loans(Vec<Option<Loan>>);

struct Loan {
    slot: usize,
    other: Storage,
}

impl Loans {
    pub fn new(plan: &Plan) -> Self {
        let mut users = alloc::vec![0usize; plan.regions.len()];
        let written = plan.steps.iter().flat_map(|step| step.slots()).filter(|used| used.1 != Access::Read);
        let named = plan.inputs.iter().chain(&plan.outputs).flat_map(Operand::slots);
        let places = written.map(|used| used.0).chain(named).map(|slot| &plan.slots[slot].place);
        for place in places.chain(plan.state.iter().flatten()) {
            users.get_mut(place.region).into_iter().for_each(|count| *count += 1);
        }
        let loan = |input: &Operand| {
            let &Operand::Tensor(slot) = input else { return None };
            let Place { region, offset, len } = plan.slots[slot].place;
            let is_whole =
                offset == 0 && matches!(plan.regions.get(region), Some(&Region::Arena(all)) if all == len);
            (is_whole && users[region] == 1)
                .then(|| Loan { slot, other: Storage::Constant(Bytes::default()) })
        };
        Self(plan.inputs.iter().map(loan).collect())
    }

    /// Puts a tensor of the input's dtype and of a shape that fits in its place, and says whether it could.
    ///
    /// # Safety
    /// The tensor's bytes must last until [`end`](Self::end) is called, or else `memory` must not be used again before that.
    pub unsafe fn lend(&mut self, memory: &mut Memory, input: usize, tensor: &Tensor) -> bool {
        let Some(Some(loan)) = self.0.get_mut(input) else { return false };
        let (slot, bytes) = (&mut memory.slots[loan.slot], tensor.bytes());
        let fits = bytes.len() == slot.place.len
            && tensor.dim_order() == slot.order()
            && bytes.as_ptr().addr().is_multiple_of(slot.dtype().align())
            && matches!(loan.other, Storage::Constant(_))
            && slot.resize(tensor.shape()).is_ok();
        if fits {
            // SAFETY: the caller's contract. Steps keep nothing of their arguments.
            let lent = Storage::Constant(Bytes::from(unsafe { &*core::ptr::from_ref(bytes) }));
            loan.other = core::mem::replace(&mut memory.regions[slot.place.region], lent);
        }
        fits
    }

    /// Gives the inputs their arenas back.
    pub fn end(&mut self, memory: &mut Memory) {
        for loan in self.0.iter_mut().flatten().filter(|loan| matches!(loan.other, Storage::Arena(_))) {
            let arena = core::mem::replace(&mut loan.other, Storage::Constant(Bytes::default()));
            memory.regions[memory.slots[loan.slot].place.region] = arena;
        }
    }
}
