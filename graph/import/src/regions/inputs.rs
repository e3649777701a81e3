//! Gives each large input that is only read an arena of its own. A run can then read the caller's bytes in its stead.

use pteron_runtime::plan::{Access, Action, Operand, Place, Plan, Region};

/// Smaller inputs are copied in no time, and are better aligned then.
const LARGE: usize = 64 << 10;
/// Each takes a walk over the steps.
const MOST_INPUTS: usize = 256;

pub(super) fn set_apart(plan: &mut Plan) {
    let large =
        plan.inputs.iter().flat_map(Operand::slots).filter(|&slot| plan.slots[slot].place.len >= LARGE);
    for input in Vec::from_iter(large.take(MOST_INPUTS)) {
        let Some(slots) = readers(plan, input) else { continue };
        let region = plan.add_region(Region::Arena(plan.slots[input].place.len));
        for slot in slots {
            let place = &mut plan.slots[slot].place;
            *place = Place { region, offset: 0, len: place.len };
        }
    }
}

/// The input's slot and its views, if nothing writes or returns those, and nothing else reads what they hold.
fn readers(plan: &Plan, input: usize) -> Option<Vec<usize>> {
    let place = plan.slots[input].place;
    let overlaps = |slot: &usize| plan.slots[*slot].place.overlaps(&place);
    // For each slot that has appeared, whether it shows the input. `from` would link a whole sort.
    let mut shows = std::collections::BTreeMap::new();
    shows.insert(input, true);
    let (is_straight, mut written) =
        (!plan.steps.iter().any(|step| matches!(step.action, Action::JumpFalse(_))), None);
    for step in &plan.steps {
        let mut slots = step.slots().filter(|(slot, _)| overlaps(slot));
        if matches!(step.action, Action::View) {
            let Some((base, _)) = slots.next() else { continue };
            let (is_input, view) = (*shows.get(&base)?, slots.next()?.0);
            let own = plan.slots[view].place;
            let fits = !is_input || (own.offset == place.offset && own.len <= place.len);
            (fits && *shows.entry(view).or_insert(is_input) == is_input).then_some(())?;
            continue;
        }
        for (slot, access) in slots {
            let (own, is_alike) =
                (plan.slots[slot].place, plan.slots[slot].dtype() == plan.slots[input].dtype());
            let starts = |whole: &Place| own.offset == whole.offset && own.len <= whole.len;
            let is_input = match shows.get(&slot) {
                Some(&is_input) => is_input,
                None if access == Access::Write => false,
                // A static view has no step. Without jumps, it shows whatever was last put in its place.
                None if is_straight && written.is_none() && starts(&place) && is_alike => true,
                None => (is_straight && written.as_ref().is_some_and(starts)).then_some(false)?,
            };
            shows.insert(slot, is_input);
            written = if access == Access::Write { Some(own) } else { written };
            (!is_input || access == Access::Read).then_some(())?;
        }
    }
    let is_apart = plan.inputs.iter().flat_map(Operand::slots).filter(overlaps).count() == 1
        && plan
            .outputs
            .iter()
            .flat_map(Operand::slots)
            .filter(overlaps)
            .all(|slot| shows.get(&slot) == Some(&false))
        && !plan.state.as_ref()?.iter().any(|state| state.overlaps(&place))
        && matches!(plan.regions.get(place.region), Some(&Region::Arena(len)) if place.end() <= len);
    is_apart.then(|| shows.into_iter().filter_map(|(slot, is_input)| is_input.then_some(slot)).collect())
}
