//! Gives each store of a schedule its buffer.

use std::sync::Arc;

use pteron_graph::{Graph, Loading};
use pteron_runtime::plan::Place;
use pteron_runtime::{DType, Result, error};

use super::constants::{Uploader, charge};
use super::{kernels, pool};
use crate::GpuTarget;
use crate::device::{Shared, lock};
use crate::lower::{Schedule, Store, StoreId};
use crate::run::{FAULT_BYTES, GUARD_BYTES, Guards, Machine};

pub(crate) struct Buffers {
    /// For each store that is used.
    all: Vec<Option<wgpu::Buffer>>,
    pub faults: Option<wgpu::Buffer>,
    pub guards: Guards,
    /// While they are held, other methods can find them.
    _constants: Vec<Arc<Shared>>,
}

impl Buffers {
    pub fn get_used(&self, store: StoreId) -> Option<&wgpu::Buffer> {
        self.all[store.0].as_ref()
    }

    pub fn get(&self, store: StoreId) -> Result<&wgpu::Buffer> {
        self.get_used(store).ok_or_else(|| error!("a buffer is missing"))
    }
}

/// `shared_places` has an entry for each of the graph's states.
pub(super) fn make(
    target: &GpuTarget,
    (graph, schedule): (&Graph, &Schedule),
    (machine, shared_places): (&mut Machine, &[Option<Place>]),
    cx: &Loading,
) -> Result<Buffers> {
    let (gpu, (sizes, homes)) = (&target.gpu, pool::plan(schedule, !target.has_guards));
    let pool = scratch(target, machine, &sizes, cx)?;
    let mut is_used = vec![false; schedule.stores.len()];
    let bound = kernels(schedule).flat_map(|kernel| &kernel.bindings).map(|binding| binding.store);
    bound.chain(schedule.outputs.iter().map(|output| output.store)).for_each(|store| is_used[store.0] = true);

    let mut uploader = Uploader { gpu, graph, cx, evaluated: Default::default() };
    let (mut all, mut faults, mut constants) = (Vec::new(), None, Vec::new());
    for ((store, home), is_used) in schedule.stores.iter().zip(&homes).zip(is_used) {
        all.push(match store {
            _ if !is_used => None,
            Store::Scratch(_) | Store::Input(..) => home.map(|home| pool[home].clone()),
            Store::State(index) => {
                let (own, place) = (&graph.states[*index], shared_places[*index]);
                Some(machine.state(gpu, own, |bytes| state(target, (place, own.dtype), bytes, cx))?)
            }
            Store::Faults => Some(faults.insert(gpu.storage(FAULT_BYTES)).clone()),
            _ => {
                constants.push(uploader.upload(store)?);
                constants.last().map(|shared| shared.buffer.clone())
            }
        });
    }
    let guarded = homes.iter().enumerate().filter(|_| target.has_guards);
    let guards = Guards::new(guarded.filter_map(|(store, home)| Some((store, pool[(*home)?].clone()))));
    Ok(Buffers { all, faults, guards, _constants: constants })
}

/// Buffers of these sizes. A method's parts run one after another, so those of earlier parts will do.
fn scratch(
    target: &GpuTarget,
    machine: &mut Machine,
    sizes: &[usize],
    cx: &Loading,
) -> Result<Vec<wgpu::Buffer>> {
    let mut spare = if target.has_guards { Vec::new() } else { machine.scratch.clone() };
    spare.sort_by_key(wgpu::Buffer::size);
    let mut take = |bytes: usize| {
        if let Some(position) = spare.iter().position(|buffer| buffer.size() >= bytes as u64) {
            return Ok(spare.remove(position));
        }
        charge(cx, bytes)?;
        let buffer = target.gpu.storage(bytes);
        machine.scratch.push(buffer.clone());
        Ok(buffer)
    };
    sizes.iter().map(|&bytes| take(bytes + if target.has_guards { GUARD_BYTES } else { 0 })).collect()
}

/// A buffer for a state, which an earlier method of the group may have made for the same place.
fn state(
    target: &GpuTarget,
    (place, dtype): (Option<Place>, DType),
    bytes: usize,
    cx: &Loading,
) -> Result<wgpu::Buffer> {
    charge(cx, bytes)?;
    let mut shared = lock(&target.shared);
    let is_same = |known: &&(Place, DType, wgpu::Buffer)| {
        (Some(known.0), known.1) == (place, dtype) && known.2.size() >= bytes as u64
    };
    if let Some((.., buffer)) = shared.iter().find(is_same) {
        return Ok(buffer.clone());
    }
    let buffer = target.gpu.storage(bytes);
    shared.extend(place.map(|place| (place, dtype, buffer.clone())));
    Ok(buffer)
}
