//! Finds the state that only one region uses, and that a target may therefore keep in memory of its own.

use std::collections::BTreeMap;

use pteron_graph::Constant;
use pteron_runtime::Bytes;
use pteron_runtime::plan::{Access, Operand, Place, Plan};
use pteron_runtime::ranges::RangeMap;

use super::tags::Uses;

pub(super) struct Ownership {
    /// Who uses each byte: a run of steps, or `None` for what no graph can follow.
    users: Uses<Option<usize>>,
    /// The method's state, without any that other methods can reach.
    state: RangeMap<()>,
    initial: RangeMap<()>,
    first_values: BTreeMap<Place, Bytes>,
}

impl Ownership {
    /// `runs` are the lengths of the runs that the plan's steps are cut into.
    pub fn of(plan: &Plan, runs: impl Iterator<Item = usize>) -> Self {
        let (mut users, mut steps) = (Uses::default(), plan.steps.iter());
        for (run, len) in runs.enumerate() {
            for (slot, access) in steps.by_ref().take(len).flat_map(|step| step.slots()) {
                // A result that the file plans over the state is stored there by the host.
                users.note(&plan.slots[slot], Some(run).filter(|_| access != Access::Write));
            }
        }
        let ends = plan.inputs.iter().chain(&plan.outputs).flat_map(Operand::slots);
        ends.for_each(|slot| users.note(&plan.slots[slot], None));
        let (mut state, mut initial) = (RangeMap::default(), RangeMap::default());
        plan.state.iter().flatten().filter(|_| !plan.is_in_group).for_each(|&place| state.insert(place, ()));
        plan.initial.iter().for_each(|(place, _)| initial.insert(*place, ()));
        Self { users, state, initial, first_values: plan.initial.iter().cloned().collect() }
    }

    /// What a slot that is updated in place holds at first, if it is state and has no other user.
    pub fn first_value(&self, plan: &Plan, slot: usize) -> Option<Constant> {
        let slot = &plan.slots[slot];
        self.users.only(slot)??;
        if !self.state.covers(slot.place) {
            return None;
        }
        match self.first_values.get(&slot.place) {
            Some(bytes) => Constant::new(bytes.clone(), slot.dtype(), slot.bounds()).ok(),
            None if self.initial.overlapping(slot.place).next().is_some() => None,
            None => Constant::zeros(slot.dtype(), slot.bounds()).ok(),
        }
    }
}
