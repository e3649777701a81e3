//! Makes every step safe to hand exclusive references to.
//!
//! Two results that overlap are an error. An input that overlaps a result, as in `x.copy_(x)`, is valid: it is
//! first copied aside.

use alloc::vec::Vec;

use crate::plan::{Access, Action, Arg, Operand, Place, Plan, Region, Slot, Step};
use crate::{Result, ensure, table};

/// Checks the plan's places, and stages the inputs that overlap their step's results.
///
/// Afterwards, in each kernel, delegate or routine step, a slot that is written is named only once, lies in an
/// arena, and shares no byte with any other slot that the step names.
#[inline(never)]
pub(super) fn separate(plan: &mut Plan) -> Result<()> {
    for slot in &mut plan.slots {
        check_place(slot, &plan.regions)?;
    }
    // A copy is needed only until its step ends. So each step fills this arena from the start, and the largest need is
    // its size.
    let staging = plan.add_region(Region::Arena(0));
    let mut staging_len = 0;
    let old = core::mem::take(&mut plan.steps);
    let (mut steps, mut moved) = (table::with_room(old.len())?, table::with_room(old.len() + 1)?);
    let mut written = Written::default();
    for mut step in old {
        // Noted before the copies are added, so that a jump to the step makes them too.
        moved.push(steps.len());
        written.collect(&step, plan).map_err(|error| {
            let (name, method) = (step.name(&plan.delegates), &plan.name);
            error.in_instruction(step.instruction, format_args!("({name}) of `{method}`"))
        })?;
        // A move may overlap its target: it hands out no references, and copies as `memmove` does.
        let is_read = |arg: &&mut Arg| arg.access == Access::Read && !matches!(step.action, Action::Move);
        plan.regions[staging] = Region::Arena(0);
        for arg in step.args.iter_mut().filter(is_read) {
            if !arg.operand.slots().any(|slot| written.touches(slot, plan)) {
                continue;
            }
            arg.operand = arg.operand.map_slots(|slot| {
                if !written.touches(slot, plan) {
                    return slot;
                }
                let (info, len) = (plan.slots[slot].info().clone(), plan.slots[slot].place.len);
                let place = plan.extend_arena(staging, len.max(info.max_bytes()));
                staging_len = place.end().max(staging_len);
                let copy = plan.add_slot(Slot::new(info, place));
                let args = [Arg::read(Operand::Tensor(slot)), Arg::write(Operand::Tensor(copy))].into();
                steps.push(Step::new(Action::Move, args, step.instruction));
                copy
            });
        }
        steps.push(step);
    }
    moved.push(steps.len());
    plan.regions[staging] = Region::Arena(staging_len);
    plan.set_steps(steps, &moved);
    Ok(())
}

/// The file's own places were checked as they were read, but views, moves and the optimiser have made others since.
fn check_place(slot: &mut Slot, regions: &[Region]) -> Result<()> {
    let Place { region, offset, len } = slot.place;
    let available = match regions.get(region) {
        Some(Region::Arena(len)) => *len,
        Some(Region::Constant(bytes)) => bytes.len(),
        None => 0,
    };
    ensure!(
        region < regions.len() && offset.checked_add(len).is_some_and(|end| end <= available),
        InvalidFile,
        "the memory plan is wrong: {len} bytes at {offset} do not fit in arena {region}, of {available}"
    );
    ensure!(
        // An arena starts on a cache line, so an aligned offset is an aligned address.
        offset.is_multiple_of(slot.dtype().align()),
        InvalidFile,
        "the memory plan puts a {} tensor at misaligned offset {offset}; export with the default alignment",
        slot.dtype()
    );
    slot.shrink_to_place()
}

/// What one step writes, sorted for searching.
#[derive(Default)]
struct Written {
    /// Writing a tensor also borrows its slot, which holds its shape. So even an empty one cannot be read meanwhile.
    slots: Vec<usize>,
    places: Vec<Place>,
}

impl Written {
    fn collect(&mut self, step: &Step, plan: &Plan) -> Result<()> {
        self.slots.clear();
        self.places.clear();
        for arg in step.args.iter().filter(|arg| arg.access != Access::Read) {
            for slot in arg.operand.slots() {
                self.slots.push(slot);
                let place = plan.slots[slot].place;
                if place.len > 0 {
                    self.places.push(place);
                }
            }
        }
        table::sort(&mut self.slots, usize::lt);
        table::sort(&mut self.places, |a, b| (a.region, a.offset) < (b.region, b.offset));
        ensure!(
            self.places.iter().all(|place| matches!(plan.regions[place.region], Region::Arena(_))),
            InvalidFile,
            "it writes to a constant"
        );
        ensure!(
            self.slots.windows(2).all(|pair| pair[0] != pair[1])
                && self.places.windows(2).all(|pair| !pair[0].overlaps(&pair[1])),
            InvalidFile,
            "the memory plan is wrong: two results overlap"
        );
        Ok(())
    }

    fn touches(&self, slot: usize, plan: &Plan) -> bool {
        let place = plan.slots[slot].place;
        // The places are sorted and disjoint, so the last that starts before this one's end reaches furthest.
        let after =
            self.places.partition_point(|other| (other.region, other.offset) < (place.region, place.end()));
        self.slots.binary_search(&slot).is_ok()
            || self.places[..after].last().is_some_and(|p| p.overlaps(&place))
    }
}
