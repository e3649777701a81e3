//! Gives a place to the tensors that the file does not: unplanned ones, views and the targets of moves.

use alloc::vec::Vec;

use crate::plan::{Access, Action, Operand, Place, Plan, Region, Slot, Step};
use crate::{Result, TensorInfo, ensure, prim};

/// Where a tensor is until it is given a place. Arena 0 is always empty.
pub(super) const UNPLACED: Place = Place { region: 0, offset: 0, len: 0 };

#[inline(never)]
pub(super) fn settle(plan: &mut Plan) -> Result<()> {
    let mut steps = core::mem::take(&mut plan.steps);
    // Views are found first, so that the unplanned ones get no memory of their own below.
    let mut role = alloc::vec![Role::Unseen; plan.slots.len()];
    for step in &mut steps {
        if let Some((_, view)) = make_view(step, &plan.slots) {
            role[view] = Role::View;
        }
    }
    let spare = plan.add_region(Region::Arena(0));
    for (slot, role) in role.iter().enumerate() {
        let len = plan.slots[slot].info().max_bytes();
        if plan.slots[slot].place == UNPLACED && *role != Role::View && len > 0 {
            plan.slots[slot].place = plan.extend_arena(spare, len);
        }
    }
    for slot in plan.inputs.iter().flat_map(Operand::slots) {
        ensure!(role[slot] != Role::View, InvalidFile, "an input of `{}` is a view", plan.name);
    }
    for step in &mut steps {
        settle_step(step, &mut role, spare, plan)
            .map_err(|error| error.in_instruction(step.instruction, format_args!("of `{}`", plan.name)))?;
    }
    plan.steps = steps;
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Unseen,
    /// A view whose base has not been met yet.
    View,
    /// Something already depends on the tensor's place.
    Fixed,
}

/// The first and last tensors of a step: a view's or a move's source and target.
fn ends(step: &Step) -> Option<(usize, usize)> {
    match (&step.args.first()?.operand, &step.args.last()?.operand) {
        (Operand::Tensor(source), Operand::Tensor(target)) => Some((*source, *target)),
        _ => None,
    }
}

/// Turns `et_view` into an alias. Between other dim orders that would scramble the elements: it stays a copy.
fn make_view(step: &mut Step, slots: &[Slot]) -> Option<(usize, usize)> {
    let is_view =
        matches!(step.action, Action::Kernel(kernel) if kernel.name() == prim::VIEW && step.args.len() == 3);
    let (base, view) = ends(step).filter(|_| is_view)?;
    (is_row_major(&slots[base]) && is_row_major(&slots[view]) && slots[base].dtype() == slots[view].dtype())
        .then(|| {
            step.action = Action::View;
            // A view changes no byte. As a result, it would overlap its base, and count as a write of state.
            step.args[2].access = Access::Read;
            (base, view)
        })
}

fn settle_step(step: &mut Step, role: &mut [Role], spare: usize, plan: &mut Plan) -> Result<()> {
    let Some((source, target)) = ends(step).filter(|_| matches!(step.action, Action::View | Action::Move))
    else {
        return Ok(());
    };
    ensure!(role[source] != Role::View, InvalidFile, "it reads a view before that is made");
    let (from, to) = (&plan.slots[source], &plan.slots[target]);
    if matches!(step.action, Action::View) {
        ensure!(role[target] == Role::View || from.place == to.place, InvalidFile, "a view has two bases");
        plan.slots[target].place = from.place;
        (role[source], role[target]) = (Role::Fixed, Role::Fixed);
        return Ok(());
    }

    // The exporter expects a move to rebind its target, so it may plan the target for one branch only, or give
    // the results of two `cond`s one offset. Copying into a target that is large enough is right in every case.
    let same_type = from.dtype() == to.dtype() && from.bounds().len() == to.bounds().len();
    ensure!(same_type, InvalidFile, "it moves {} into {}", from.info(), to.info());
    // A move copies bytes as they lie, so between two layouts it takes a kernel.
    if from.order() != to.order() && !(is_row_major(from) && is_row_major(to)) {
        step.action = Action::Kernel(prim::COPY);
    }
    let bounds: Vec<usize> = from.bounds().iter().zip(to.bounds()).map(|(a, b)| *a.max(b)).collect();
    let dynamic = from.is_dynamic() || to.is_dynamic() || from.bounds() != to.bounds();
    let (info, origin, mut place) =
        (TensorInfo::new(to.dtype(), bounds, to.order(), dynamic)?, to.origin, to.place);
    if info.max_bytes() > place.len || matches!(plan.regions[place.region], Region::Constant(_)) {
        // A view that already shares the old place would be left behind there.
        ensure!(role[target] == Role::Unseen, InvalidFile, "it moves a tensor into a smaller view");
        place = plan.extend_arena(spare, info.max_bytes());
    }
    plan.slots[target] = Slot::new(info, place);
    plan.slots[target].origin = origin;
    Ok(())
}

fn is_row_major(slot: &Slot) -> bool {
    slot.order().is_row_major(slot.bounds())
}
