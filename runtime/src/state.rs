//! What a method remembers between runs: mutable buffers, delegates' state and the random sequence.

use alloc::vec::Vec;
use core::cell::OnceCell;

use crate::execute::Memory;
use crate::plan::{Access, Action, Operand, Place, Plan, Region, Step};
use crate::ranges::RangeMap;
use crate::{Buffer, Bytes, Method, Result, ensure};

pub(crate) struct State {
    /// Found when first needed, so that firmware that never asks does not link the search.
    places: OnceCell<Vec<Place>>,
    initial: Vec<(Place, Bytes)>,
}

impl State {
    pub fn new(places: Option<Vec<Place>>, initial: Vec<(Place, Bytes)>) -> Self {
        Self { places: places.map_or_else(OnceCell::new, OnceCell::from), initial }
    }

    /// Writes the stored initial values into zeroed memory.
    pub fn initialise(&self, memory: &mut Memory) {
        for (place, bytes) in &self.initial {
            memory.bytes_mut(*place).copy_from_slice(bytes);
        }
    }
}

/// The state of a plan that is about to be optimised. Afterwards, its steps would no longer show it.
pub(crate) fn of_plan(plan: &Plan) -> Vec<Place> {
    let in_arena = |slot: usize| {
        Some(plan.slots[slot].place).filter(|place| matches!(plan.regions[place.region], Region::Arena(_)))
    };
    find(&plan.inputs, plan.steps.iter(), &plan.outputs, &plan.initial, in_arena)
}

/// The arena bytes that can carry over between runs. No flag marks them: they are read before they are written.
fn find<'a>(
    inputs: &[Operand],
    steps: impl Iterator<Item = &'a Step>,
    outputs: &[Operand],
    initial: &[(Place, Bytes)],
    in_arena: impl Fn(usize) -> Option<Place>,
) -> Vec<Place> {
    let (mut written, mut state) = (RangeMap::default(), RangeMap::default());
    let mut visit = |slot: usize, access: Access, after_jump: bool| {
        let Some(place) = in_arena(slot) else { return };
        if access == Access::Write {
            written.insert(place, ());
        // Once steps can be skipped, an earlier write proves nothing about a buffer that is updated.
        } else if (access == Access::Update && after_jump) || !written.covers(place) {
            state.insert(place, ());
        }
    };
    inputs.iter().flat_map(Operand::slots).for_each(|slot| visit(slot, Access::Write, false));
    let mut after_jump = false;
    for step in steps {
        after_jump |= matches!(step.action, Action::JumpFalse(_));
        step.slots().for_each(|(slot, access)| visit(slot, access, after_jump));
    }
    outputs.iter().flat_map(Operand::slots).for_each(|slot| visit(slot, Access::Read, after_jump));
    initial.iter().for_each(|(place, _)| state.insert(*place, ()));
    state.iter().map(|(place, ())| place).collect()
}

/// A copy of a method's state, from [`Method::snapshot`].
pub struct Snapshot {
    buffers: Vec<(Place, Buffer)>,
    delegates: Vec<Vec<u8>>,
    draws: u64,
}

impl Snapshot {
    /// The size of the copy, in bytes.
    pub fn byte_len(&self) -> usize {
        let buffers = self.buffers.iter().map(|(_, bytes)| bytes.len());
        buffers.chain(self.delegates.iter().map(Vec::len)).sum()
    }

    /// For a delegate that wraps a method, and must give its state as bytes. Not a storage format.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.byte_len() + 8 * (1 + self.delegates.len()))?;
        bytes.extend(self.draws.to_le_bytes());
        self.buffers.iter().for_each(|(_, buffer)| bytes.extend_from_slice(buffer));
        for state in &self.delegates {
            bytes.extend((state.len() as u64).to_le_bytes());
            bytes.extend_from_slice(state);
        }
        Ok(bytes)
    }

    /// The inverse of [`to_bytes`](Self::to_bytes).
    #[doc(hidden)]
    pub fn from_bytes(method: &Method, mut bytes: &[u8]) -> Result<Self> {
        let mut take = |len: u64| {
            let part = usize::try_from(len).ok().and_then(|len| bytes.split_off(..len));
            part.ok_or_else(|| crate::error!(InvalidInput, "the saved state is too short"))
        };
        let draws = u64::from_le(bytemuck::pod_read_unaligned(take(8)?));
        let buffers =
            method.state_places().iter().map(|&place| Ok((place, Buffer::copy_of(take(place.len as u64)?)?)));
        let buffers = buffers.collect::<Result<_>>()?;
        let delegates = method.interpreter.delegates.iter().map(|_| {
            let len = u64::from_le(bytemuck::pod_read_unaligned(take(8)?));
            Ok(take(len)?.into())
        });
        Ok(Self { buffers, delegates: delegates.collect::<Result<_>>()?, draws })
    }
}

impl Method {
    fn state_places(&self) -> &[Place] {
        let memory = &self.interpreter.memory;
        let in_arena = |slot| Some(memory.slot(slot).place).filter(|place| memory.is_arena(place.region));
        let search =
            || find(&self.inputs, self.interpreter.steps(), &self.outputs, &self.state.initial, in_arena);
        self.state.places.get_or_init(search)
    }

    /// Puts the method's state back to what it was after loading.
    pub fn reset(&mut self) -> Result<()> {
        for index in 0..self.state_places().len() {
            let place = self.state_places()[index];
            self.interpreter.memory.bytes_mut(place).fill(0);
        }
        let interpreter = &mut self.interpreter;
        self.state.initialise(&mut interpreter.memory);
        interpreter.resources.draws.set(0);
        interpreter.delegates.iter_mut().try_for_each(|(_, delegate)| delegate.reset())
    }

    /// Copies the method's state, such as a KV cache. Activations are left out.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let interpreter = &self.interpreter;
        let copy = |&place: &Place| Ok((place, Buffer::copy_of(interpreter.memory.bytes(place))?));
        Ok(Snapshot {
            buffers: self.state_places().iter().map(copy).collect::<Result<_>>()?,
            delegates: interpreter.delegates.iter().map(|(_, d)| d.save_state()).collect::<Result<_>>()?,
            draws: interpreter.resources.draws.get(),
        })
    }

    /// Goes back to a snapshot of this method, or of another instance of it.
    pub fn restore(&mut self, snapshot: &Snapshot) -> Result<()> {
        ensure!(
            snapshot.buffers.iter().map(|(place, _)| place).eq(self.state_places())
                && snapshot.delegates.len() == self.interpreter.delegates.len(),
            InvalidInput,
            "the snapshot does not fit `{}`; it was taken from another method",
            self.meta.name
        );
        let interpreter = &mut self.interpreter;
        for (place, bytes) in &snapshot.buffers {
            interpreter.memory.bytes_mut(*place).copy_from_slice(bytes);
        }
        interpreter.resources.draws.set(snapshot.draws);
        let mut delegates = interpreter.delegates.iter_mut().zip(&snapshot.delegates);
        delegates.try_for_each(|((_, delegate), state)| delegate.restore_state(state))
    }
}
