//! What a method remembers between runs: mutable buffers, delegates' state and the random sequence.
//!
//! Most of a large cache is never written, and so takes no memory. Resets and snapshots keep it so: they look only
//! as far as each tensor has been handed out for writing, and skip pages of zeros within that.

mod outputs;
pub(crate) mod search;
mod sharing;
mod snapshot;

use alloc::vec::Vec;
use core::cell::OnceCell;

pub(crate) use self::sharing::SHARED_ARENA;
pub use self::sharing::SharedUse;
pub use self::snapshot::Snapshot;
use crate::execute::Memory;
use crate::hosted::{HOSTED, IfHosted};
use crate::plan::Place;
use crate::ranges::RangeMap;
use crate::{Bytes, Method, Result, ensure};

const PAGE: usize = 4096;

pub(crate) struct State {
    /// In firmware they are found when first needed, so that one that never asks does not link the search.
    places: OnceCell<Vec<Place>>,
    initial: Vec<(Place, Bytes)>,
    /// What the last restore wrote.
    /// It does not write through the slots, so their reach does not show this.
    restored: Vec<Place>,
    /// The slots through which steps write state.
    pub writers: Vec<usize>,
    pub found: IfHosted<search::Found>,
    pub health: Health,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Health {
    Sound,
    /// The last run failed, which matters if it had written state.
    Unfinished,
    /// A reset or a restore failed, or a run of another method of the group did, having written state.
    Spoiled,
}

impl State {
    pub fn new(places: Option<Vec<Place>>, initial: Vec<(Place, Bytes)>) -> Self {
        let places = places.map_or_else(OnceCell::new, OnceCell::from);
        let (restored, writers, found) = Default::default();
        Self { places, initial, restored, writers, found, health: Health::Sound }
    }

    /// Writes the stored initial values into zeroed memory.
    pub fn initialise(&self, memory: &mut Memory) {
        for (place, bytes) in &self.initial {
            let target = memory.bytes_mut(*place);
            if HOSTED {
                // Writing zeros would make the system back pages that so far cost nothing.
                let pages = target.chunks_mut(PAGE).zip(bytes.chunks(PAGE));
                pages.filter(|(_, from)| !is_zero(from)).for_each(|(to, from)| to.copy_from_slice(from));
            } else {
                target.copy_from_slice(bytes);
            }
        }
    }
}

fn is_zero(page: &[u8]) -> bool {
    // Comparing the bytes with themselves, shifted, runs at the speed of `memcmp`.
    page.split_first().is_none_or(|(&first, rest)| first == 0 && *rest == page[..rest.len()])
}

impl Method {
    fn state_places(&self) -> &[Place] {
        let memory = &self.interpreter.memory;
        let in_arena = |slot| Some(memory.slot(slot).place).filter(|place| memory.is_arena(place.region));
        self.state.places.get_or_init(|| {
            let steps = self.interpreter.steps();
            let (places, _) = search::find(&self.inputs, steps, &self.outputs, &self.state.initial, in_arena);
            places.iter().map(|(place, ())| place).collect()
        })
    }

    /// The parts of the state that may not be zero, each with the number of the place that it lies in.
    fn written_parts(&self) -> Vec<(usize, Place)> {
        let mut written = RangeMap::default();
        let reached =
            self.interpreter.memory.slots.iter().map(|slot| Place { len: slot.reach, ..slot.place });
        let set = self.state.initial.iter().map(|(place, _)| place).chain(&self.state.restored);
        reached.chain(set.copied()).for_each(|place| written.insert(place, ()));
        let mut parts = Vec::new();
        for (index, &place) in self.state_places().iter().enumerate() {
            parts.extend(written.overlapping(place).map(|(part, ())| {
                let (offset, end) = (part.offset.max(place.offset), part.end().min(place.end()));
                (index, Place { offset, len: end - offset, ..place })
            }));
        }
        parts
    }

    /// Puts the method's state back to what it was after loading, and withdraws a cancellation that came too late.
    pub fn reset(&mut self) -> Result<()> {
        self.clear_state();
        self.start_state()
    }

    /// The first half of a reset or a restore. A group does it for all its methods before the second.
    pub(crate) fn clear_state(&mut self) {
        // Until the second half succeeds, the state is neither the old one nor the new.
        self.state.health = Health::Spoiled;
        self.watch.withdraw_cancel();
        self.interpreter.resources.epoch.get_mut().into_iter().for_each(|epoch| *epoch += 1);
        for (_, part) in self.written_parts() {
            let pages = self.interpreter.memory.bytes_mut(part).chunks_mut(PAGE);
            pages.filter(|page| !is_zero(page)).for_each(|page| page.fill(0));
        }
        self.interpreter.memory.slots.iter_mut().for_each(|slot| slot.reach = 0);
        self.state.restored.clear();
    }

    /// The second half of a reset.
    pub(crate) fn start_state(&mut self) -> Result<()> {
        // The initial values are read from the file.
        self.mapped.check()?;
        let interpreter = &mut self.interpreter;
        self.state.initialise(&mut interpreter.memory);
        interpreter.resources.draws.set(0);
        interpreter.delegates.iter_mut().try_for_each(|(_, delegate)| delegate.reset())?;
        self.state.health = Health::Sound;
        Ok(())
    }

    /// Whether the last run wrote state, in this method or in a delegate.
    #[doc(hidden)]
    pub fn wrote_state(&self) -> bool {
        let interpreter = &self.interpreter;
        let mut delegates = interpreter.delegates.iter().zip(&interpreter.is_called);
        self.state.writers.iter().any(|&slot| interpreter.memory.slot(slot).is_written)
            || delegates.any(|((_, delegate), &is_called)| is_called && delegate.wrote_state())
    }

    pub(crate) fn forget_writes(&mut self) {
        self.state.writers.iter().for_each(|&slot| self.interpreter.memory.slots[slot].is_written = false);
        self.interpreter.is_called.fill(false);
    }

    pub(crate) fn is_spoiled(&self) -> bool {
        match self.state.health {
            Health::Sound => false,
            Health::Unfinished => self.wrote_state(),
            Health::Spoiled => true,
        }
    }

    pub(crate) fn ensure_unspoiled(&self) -> Result<()> {
        ensure!(
            !self.is_spoiled(),
            InvalidInput,
            "an earlier failure left the state of `{}` half updated; reset it, or restore a snapshot",
            self.meta.name
        );
        Ok(())
    }
}
