//! Says which steps can share a graph.

use pteron_runtime::DimOrder;
use pteron_runtime::plan::{Access, Action, Operand, Plan, Region, Step};
use pteron_runtime::ranges::RangeMap;

use super::flow::{Flow, Source, read_slots, updated_slots};
use crate::payload::subgraph_of;

/// A run of steps, named by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tag {
    Interpreter(usize),
    Graph(usize),
}

/// Tags each step. Tags never return once they are left, so their order is that of first use.
pub(super) fn assign(plan: &Plan, flow: &Flow) -> Vec<Tag> {
    let settled = single_assignments(plan);
    let has_updates = plan.steps.iter().any(|step| updated_slots(step).next().is_some());
    let (mut tags, mut outside) = (Vec::<Tag>::with_capacity(plan.steps.len()), Uses::default());
    for (position, (step, uses)) in plan.steps.iter().zip(&flow.steps).enumerate() {
        let inside = |start: usize, source: &Source| {
            source.newest.map(|newest| &flow.definitions[newest]).filter(|newest| newest.step >= Some(start))
        };
        let (reads, updated) = (|| read_slots(step).zip(&uses.sources), Vec::from_iter(updated_slots(step)));
        let joins = |start: usize| {
            reads().all(|(slot, source)| {
                match (inside(start, source), updated.contains(&slot)) {
                    // A graph has whole values. Part of one, or pieces of several, can be read only from memory.
                    (newest, false) => newest.is_none() || source.exact,
                    // An update is made in the slot itself, so the graph must not have the bytes anywhere else.
                    (Some(newest), true) => source.exact && newest.is_update && newest.slot == slot,
                    // Nor may it have read them as another tensor, which passes could move past the update unseen.
                    (None, true) => outside.is_alone(plan, slot),
                }
            })
        };
        let tag =
            match (is_payload(step, plan) || (settled[position] && is_claimable(step, plan)), tags.last()) {
                (true, Some(&Tag::Graph(start)))
                    if settled[position] && !uses.starts_block && joins(start) =>
                {
                    Tag::Graph(start)
                }
                (true, _) => Tag::Graph(position),
                (false, Some(&Tag::Interpreter(start))) if !uses.starts_block => Tag::Interpreter(start),
                (false, _) => Tag::Interpreter(position),
            };
        if let (Tag::Graph(start), true) = (tag, has_updates) {
            if start == position {
                outside = Uses::default();
            }
            let from_outside = reads().filter(|(_, source)| inside(start, source).is_none());
            from_outside.for_each(|(slot, _)| outside.note(plan, slot));
        }
        tags.push(tag);
    }
    tags
}

/// For each byte, a slot of the one static tensor that it is used as, or else `MIXED`.
#[derive(Default)]
pub(super) struct Uses(RangeMap<usize>);

const MIXED: usize = usize::MAX;

impl Uses {
    pub fn note(&mut self, plan: &Plan, slot: usize) {
        let is_alone = self.is_alone(plan, slot);
        self.0.insert(plan.slots[slot].place, if is_alone { slot } else { MIXED });
    }

    /// Whether the slot is static, and its bytes have been used only as it and as static views of it.
    pub fn is_alone(&self, plan: &Plan, slot: usize) -> bool {
        let whole = |slot: usize| {
            let slot = plan.slots.get(slot).filter(|slot| !slot.is_dynamic())?;
            Some((slot.place, slot.dtype(), slot.info().max_bytes()))
        };
        let mut users = self.0.overlapping(plan.slots[slot].place);
        whole(slot).is_some_and(|own| users.all(|(_, other)| whole(other) == Some(own)))
    }
}

/// Whether the step calls a delegate that only the engine can run.
pub(super) fn is_payload(step: &Step, plan: &Plan) -> bool {
    matches!(step.action, Action::Delegate(index) if subgraph_of(&*plan.delegates[index].1).is_some())
}

fn is_claimable(step: &Step, plan: &Plan) -> bool {
    let is_row_major = |slot: usize| plan.slots[slot].order() == DimOrder::CONTIGUOUS;
    let can_be_state = |slot: usize| {
        let (place, is_static) = (plan.slots[slot].place, !plan.slots[slot].is_dynamic());
        is_static
            && is_row_major(slot)
            && place.len > 0
            && matches!(plan.regions[place.region], Region::Arena(_))
    };
    match &step.action {
        Action::View => true,
        // In a graph every value is row-major, whatever the file says.
        Action::Kernel(kernel) => {
            // A Fourier transform's result is laid out as it falls. A graph could only copy it there and back.
            let is_spectral =
                kernel.is_costly() && step.slots().any(|(slot, _)| plan.slots[slot].dtype().is_complex());
            kernel.is_standard()
                && (!(kernel.is_layout_dependent() || is_spectral)
                    || step.slots().all(|(slot, _)| is_row_major(slot)))
                && updated_slots(step).all(can_be_state)
        }
        _ => false,
    }
}

/// For each step, whether it writes only scalars that nothing has used before.
///
/// Scalars stay outside the graph, so passes may move a read of one later only if it cannot change meanwhile.
pub(super) fn single_assignments(plan: &Plan) -> Vec<bool> {
    let mut used = vec![false; plan.scalars.len()];
    let settle = |step: &Step| {
        let mut settled = true;
        for is_write in [false, true] {
            for arg in step.args.iter().filter(|arg| (arg.access != Access::Read) == is_write) {
                let scalars = match &arg.operand {
                    Operand::Scalar(scalar) => std::slice::from_ref(scalar),
                    Operand::Ints(list) => &plan.int_lists[*list],
                    _ => &[],
                };
                for &scalar in scalars {
                    settled &= !(std::mem::replace(&mut used[scalar], true) && is_write);
                }
            }
        }
        settled
    };
    plan.steps.iter().map(settle).collect()
}
