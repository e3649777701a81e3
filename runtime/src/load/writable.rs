//! Gives memory to unplanned buffers that have a first value. The file stores them as it does constants, but with a
//! name, and some step changes them in place.

use pteron_schema::pte;

use super::Budget;
use crate::Result;
use crate::hosted::HOSTED;
use crate::plan::{Access, Operand, Plan, Region, Slot};

/// Each constant has a region to itself, which becomes an arena. Firmware has no flash for this, and refuses the step.
pub(super) fn promote(method: pte::Method, budget: &Budget, plan: &mut Plan) -> Result<()> {
    if !HOSTED {
        return Ok(());
    }
    let name = |slot: &Slot| {
        let tensor = method.values()?.get(slot.origin?.value).data_as_tensor()?;
        tensor.extra()?.name().filter(|name| !name.is_empty())
    };
    for step in &plan.steps {
        for arg in &step.args {
            let (&Operand::Tensor(slot), Access::Update) = (&arg.operand, arg.access) else { continue };
            let place = plan.slots[slot].place;
            let Region::Constant(bytes) = &mut plan.regions[place.region] else { continue };
            let Some(own_name) = name(&plan.slots[slot]) else { continue };
            plan.initial.push((place, core::mem::take(bytes)));
            plan.regions[place.region] = Region::Arena(place.len);
            // A static view is a second tensor of the same name. The same bytes prove nothing, as the exporter
            // stores equal constants once.
            budget.charge_list(plan.slots.len())?;
            for other in &mut plan.slots {
                let is_constant = matches!(plan.regions[other.place.region], Region::Constant(_));
                if is_constant && other.place.len == place.len && name(other) == Some(own_name) {
                    other.place = place;
                }
            }
        }
    }
    Ok(())
}
