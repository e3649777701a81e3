//! Finds the state that only one region uses, and that a target may therefore keep in memory of its own, or watch.

use foldhash::HashMap;
use pteron_graph::Constant;
use pteron_runtime::plan::{Access, Operand, Plan};
use pteron_runtime::ranges::RangeMap;

use super::tags::Uses;

/// Stands for a user that is not one run of steps, or that no graph can follow.
const HOST: usize = usize::MAX;

/// For each slot that a target may keep, what it holds at first.
pub(super) type FirstValues = HashMap<usize, Constant>;

/// `runs` are the lengths of the runs that the plan's steps are cut into.
pub(super) fn movable_state(plan: &Plan, runs: &[usize], moves_shared: bool) -> FirstValues {
    if !plan.steps.iter().flat_map(|step| &step.args).any(|arg| arg.access == Access::Update) {
        return FirstValues::default();
    }
    let (mut tensors, mut users, mut updated) = (Uses::default(), RangeMap::default(), Vec::new());
    let mut note = |slot: usize, user: usize| {
        let place = plan.slots[slot].place;
        let is_only = users.overlapping(place).all(|(_, other)| other == user);
        users.insert(place, if is_only { user } else { HOST });
        tensors.note(plan, slot);
    };
    let mut steps = plan.steps.iter();
    for (run, &len) in runs.iter().enumerate() {
        for (slot, access) in steps.by_ref().take(len).flat_map(|step| step.slots()) {
            // A result that the file plans over the state is stored there by the host.
            note(slot, if access == Access::Write { HOST } else { run });
            updated.extend((access == Access::Update).then_some(slot));
        }
    }
    plan.inputs.iter().chain(&plan.outputs).flat_map(Operand::slots).for_each(|slot| note(slot, HOST));

    let (mut state, mut initial) = (RangeMap::default(), RangeMap::default());
    plan.state.iter().flatten().for_each(|&place| state.insert(place, ()));
    plan.initial.iter().enumerate().for_each(|(index, (place, _))| initial.insert(*place, index));
    let first_value = |index: usize| {
        let (slot, place) = (&plan.slots[index], plan.slots[index].place);
        let is_owned =
            tensors.is_alone(plan, index) && users.overlapping(place).all(|(_, user)| user != HOST);
        let first = match initial.overlapping(place).next() {
            _ if !is_owned || !state.covers(place) => return None,
            _ if plan.shared_place(index).is_some() && !moves_shared => return None,
            None => Constant::zeros(slot.dtype(), slot.bounds()),
            Some((found, entry)) if found == place && plan.initial[entry].0 == place => {
                Constant::new(plan.initial[entry].1.clone(), slot.dtype(), slot.bounds())
            }
            Some(_) => return None,
        };
        Some((index, first.ok()?))
    };
    updated.into_iter().filter_map(first_value).collect()
}
