//! Turns a method of a file into a [`Plan`], checking everything that the interpreter will rely on.
//!
//! Its stages are `#[inline(never)]`: merged into one function, they take more of a microcontroller's flash and stack.

mod budget;
mod compact;
mod instructions;
mod placement;
mod resolve;
mod signature;
mod tensors;
mod values;
mod writable;

use pteron_schema::flatbuffers::{Follow, Vector};

pub(crate) use budget::Budget;
pub(crate) use tensors::{external_key, is_unplanned};

use crate::execute::Given;
use crate::hosted::{HOSTED, IfHosted};
use crate::plan::{Plan, Region};
use crate::state::{SHARED_ARENA, search};
use crate::{InitContext, Method, Result, ensure_room, error};

/// More than the tables hold for one value or instruction.
pub(crate) const BYTES_PER_ENTRY: usize = 512;

pub(crate) fn load(cx: &mut InitContext, name: &str, given: Given, in_group: bool) -> Result<Method> {
    let (program, options) = (cx.program, cx.options);
    let (source, meta) = (program.find(name)?, program.meta(name)?);
    // First, so that a missing operator is reported before any delegate has done its work.
    let kernels = resolve::kernels(&meta, &options.registry)?;

    let entries = source.values().unwrap_or_default().len().saturating_add(meta.instruction_count());
    let tables = entries.saturating_add(64).saturating_mul(BYTES_PER_ENTRY);
    ensure_room(tables)?;

    let mut plan = Plan { name: name.into(), ..Plan::default() };
    // Files number their arenas from 1. With an empty one in front, those numbers are the regions' too.
    plan.regions.push(Region::Arena(0));
    meta.arena_sizes().iter().for_each(|&len| plan.regions.push(Region::Arena(len)));
    let values = values::decode(cx, source, &mut plan).map_err(|error| program.damaged(error))?;
    let mut payloads = meta.delegates().iter().map(|delegate| delegate.processed.len());
    payloads.try_for_each(|len| cx.budget.charge_payload(len)).map_err(|error| program.damaged(error))?;
    // Before the instructions: only a delegate knows which of a call's arguments are its outputs. It may take much
    // memory, so the room is then checked again.
    plan.delegates = resolve::delegates(cx, &meta)?;
    ensure_room(tables)?;
    instructions::decode(source, &values, &kernels, meta.delegates(), cx.budget, &mut plan)
        .and_then(|()| writable::promote(source, cx.budget, &mut plan))
        .and_then(|()| placement::settle(&mut plan))
        .map_err(|error| program.damaged(error))?;

    let found = IfHosted::new(|| search::of_plan(&plan, &meta, in_group));
    plan.state = found.get().map(|found| found.places.clone());
    if let Some(optimizer) = options.optimizer().filter(|_| HOSTED) {
        plan.is_in_group = in_group;
        optimizer.optimize(&mut plan, options).map_err(|error| program.damaged(error))?;
    }
    log::debug!("`{name}`: {} instructions became {} steps", meta.instruction_count(), plan.steps.len());
    ensure_room(plan.slots.len().saturating_add(plan.steps.len()).saturating_mul(BYTES_PER_ENTRY))?;
    // After the optimiser, which may write through other slots, and before compaction moves them from the places that
    // were found.
    let writers = search::writers(&plan, found.get());
    if HOSTED {
        // A group's methods must agree on where things are in the arena that they share.
        compact::drop_unused(&mut plan, Some(SHARED_ARENA).filter(|_| in_group));
    }
    let mut linked = Method::link(plan, meta, options, cx.budget, given);
    if let Ok(Method { state, .. }) = &mut linked {
        (state.writers, state.found) = (writers, found);
    }
    linked.map_err(|error| program.damaged(error))
}

/// An element of a vector, by an index from the file.
pub(crate) fn lookup<'a, T: Follow<'a> + 'a>(
    items: Vector<'a, T>,
    index: impl Into<i64>,
    what: &str,
) -> Result<T::Inner> {
    let index = index.into();
    let position = usize::try_from(index).ok().filter(|&position| position < items.len());
    Ok(items.get(position.ok_or_else(|| error!(InvalidFile, "there is no {what} {index}"))?))
}
