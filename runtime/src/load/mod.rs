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

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;

use pteron_schema::flatbuffers::{Follow, Vector};
use pteron_schema::pte;

pub(crate) use budget::Budget;
pub(crate) use tensors::{external_key, is_unplanned};

use crate::execute::Given;
use crate::hosted::{HOSTED, IfHosted};
use crate::plan::{Plan, Region};
use crate::state::{SHARED_ARENA, search};
use crate::{
    Delegate, InitContext, Kernel, Method, MethodMeta, Registry, Result, ensure, ensure_room, error,
};

/// More than the tables hold for one value or instruction.
pub(crate) const BYTES_PER_ENTRY: usize = 512;

/// As in [`Plan::delegates`].
pub(crate) type Delegates = Vec<(String, Box<dyn Delegate>)>;

pub(crate) fn load(cx: &mut InitContext, name: &str, given: Given, in_group: bool) -> Result<Method> {
    let (program, options) = (cx.program, cx.options);
    let (source, meta) = (program.find(name)?, program.meta(name)?);
    let mut plan = Plan { name: name.into(), ..Plan::default() };
    decode(cx, source, &meta, resolve::kernels, resolve::delegates, &mut plan)?;

    let optimizer = options.optimizer().filter(|_| HOSTED);
    if let Some(optimizer) = optimizer {
        optimizer.prepare(&mut plan).map_err(|error| program.damaged(error))?;
    }
    let found = IfHosted::new(|| search::of_plan(&plan, &meta, in_group));
    plan.state = found.get().map(|found| found.places.clone());
    if let Some(optimizer) = optimizer {
        plan.shares_state = in_group && meta.arena_sizes().len() >= SHARED_ARENA;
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

/// A method as the file has it, with these delegates in place of those that backends would make.
pub(crate) fn plan(cx: &mut InitContext, name: &str, delegates: Delegates) -> Result<Plan> {
    let (source, meta) = (cx.program.find(name)?, cx.program.meta(name)?);
    ensure!(delegates.len() == meta.delegates().len(), "`{name}` has {} delegates", meta.delegates().len());
    let kernels = |meta: &MethodMeta, registry: &Registry| {
        let find =
            |name| registry.kernel(name).copied().ok_or_else(|| error!(Unsupported, "{name} has no kernel"));
        meta.operators().map(|(name, _)| find(name)).collect()
    };
    let mut plan = Plan { name: name.into(), ..Plan::default() };
    decode(cx, source, &meta, kernels, |_, _| Ok(delegates), &mut plan)?;
    Ok(plan)
}

/// Fills in the plan's values and steps. Firmware has one caller, and no flash for a call.
#[inline(always)]
fn decode(
    cx: &mut InitContext,
    source: pte::Method,
    meta: &MethodMeta,
    kernels: impl FnOnce(&MethodMeta, &Registry) -> Result<Vec<Kernel>>,
    delegates: impl FnOnce(&mut InitContext, &MethodMeta) -> Result<Delegates>,
    plan: &mut Plan,
) -> Result<()> {
    let program = cx.program;
    // First, so that a missing operator is reported before any delegate has done its work.
    let kernels = kernels(meta, &cx.options.registry)?;

    let entries = source.values().unwrap_or_default().len().saturating_add(meta.instruction_count());
    let tables = entries.saturating_add(64).saturating_mul(BYTES_PER_ENTRY);
    ensure_room(tables)?;

    // Files number their arenas from 1. With an empty one in front, those numbers are the regions' too.
    plan.regions.push(Region::Arena(0));
    meta.arena_sizes().iter().for_each(|&len| plan.regions.push(Region::Arena(len)));
    let values = values::decode(cx, source, plan).map_err(|error| program.damaged(error))?;
    let mut payloads = meta.delegates().iter().map(|delegate| delegate.processed.len());
    payloads.try_for_each(|len| cx.budget.charge_payload(len)).map_err(|error| program.damaged(error))?;
    // Before the instructions: only a delegate knows which of a call's arguments are its outputs. It may take much
    // memory, so the room is then checked again.
    plan.delegates = delegates(cx, meta)?;
    ensure_room(tables)?;
    instructions::decode(source, &values, &kernels, meta.delegates(), cx.budget, plan)
        .and_then(|()| writable::promote(source, cx.budget, plan))
        .and_then(|()| placement::settle(plan))
        .map_err(|error| program.damaged(error))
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
