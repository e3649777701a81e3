//! Finds the arena bytes that carry over between runs. No flag marks them: they are read before they are written.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{SHARED_ARENA, SharedUse};
use crate::ledger::{Ledger, fills};
use crate::plan::{Access, Action, Operand, Place, Plan, Region, Step};
use crate::ranges::RangeMap;
use crate::{Bytes, MethodMeta};

/// A method's state as the file planned it. Once the plan is optimised, its steps no longer show this.
#[derive(Default)]
pub(crate) struct Found {
    /// All that might be state. They are the same for each instance, however its memory is laid out.
    pub places: Vec<Place>,
    /// Those whose contents can affect a later run.
    carried: RangeMap<()>,
    pub shared: Option<Arc<SharedUse>>,
}

pub(crate) fn of_plan(plan: &Plan, meta: &MethodMeta, in_group: bool) -> Found {
    let in_arena = |slot: usize| {
        Some(plan.slots[slot].place).filter(|place| matches!(plan.regions[place.region], Region::Arena(_)))
    };
    let (mut state, mut carried) =
        find(&plan.inputs, plan.steps.iter(), &plan.outputs, &plan.initial, in_arena);
    // Past the file's arenas, the same number means something else.
    let shared = meta.arena_sizes().get(SHARED_ARENA - 1).map(|&arena_len| {
        let shared = SharedUse::new(plan, arena_len, &state);
        // Another method may read what this one only writes.
        for place in shared.touched().filter(|_| in_group) {
            state.insert(place, ());
            carried.insert(place, ());
        }
        Arc::new(shared)
    });
    Found { places: state.iter().map(|(place, ())| place).collect(), carried, shared }
}

/// What might be state, and the part of that which surely carries something over.
pub(super) fn find<'a>(
    inputs: &[Operand],
    steps: impl Iterator<Item = &'a Step>,
    outputs: &[Operand],
    initial: &[(Place, Bytes)],
    in_arena: impl Fn(usize) -> Option<Place>,
) -> (RangeMap<()>, RangeMap<()>) {
    let (mut ledger, [mut replaced, mut carried]) = (Ledger::default(), <[RangeMap<()>; 2]>::default());
    let mut visit = |slot: usize, access: Access, after_jump: bool, replaces: bool| {
        let Some(place) = in_arena(slot) else { return };
        if access == Access::Write {
            return ledger.write(place, ());
        }
        let is_written = ledger.read(place);
        // Once steps can be skipped, an earlier write proves nothing about a buffer that is updated.
        if access == Access::Update && after_jump {
            ledger.exposed.insert(place, ());
        }
        if access == Access::Update && replaces {
            replaced.insert(place, ());
        } else if !is_written && !replaced.covers(place) {
            carried.insert(place, ());
        }
    };
    // The caller sets every input before each run, and reads every output after it.
    inputs.iter().flat_map(Operand::slots).for_each(|slot| visit(slot, Access::Write, false, false));
    let mut after_jump = false;
    for step in steps {
        after_jump |= matches!(step.action, Action::JumpFalse(_));
        let replaces = matches!(step.action, Action::Kernel(kernel) if fills(kernel.name()));
        step.slots().for_each(|(slot, access)| visit(slot, access, after_jump, replaces));
    }
    outputs.iter().flat_map(Operand::slots).for_each(|slot| visit(slot, Access::Read, after_jump, false));
    // A buffer with a first value is state even if this method only writes it: a reset must put that value back.
    for (place, _) in initial {
        ledger.exposed.insert(*place, ());
        carried.insert(*place, ());
    }
    (ledger.exposed, carried)
}

/// The slots through which the plan writes state. Firmware makes no search, and takes all that are changed in place.
#[inline(never)]
pub(crate) fn writers(plan: &Plan, found: Option<&Found>) -> Vec<usize> {
    let mut writers = Vec::new();
    for step in &plan.steps {
        for arg in &step.args {
            match (found, arg.access, &arg.operand) {
                (Some(Found { carried, .. }), Access::Write | Access::Update, operand) => {
                    let is_state =
                        |&slot: &usize| carried.overlapping(plan.slots[slot].place).next().is_some();
                    writers.extend(operand.slots().filter(is_state));
                }
                (None, Access::Update, Operand::Tensor(slot)) => writers.push(*slot),
                _ => {}
            }
        }
    }
    writers
}
