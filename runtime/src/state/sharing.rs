//! Tells whether two methods were exported to share buffers. No flag says so, but their plans show it.

use alloc::sync::Arc;

use crate::Method;
use crate::plan::{Operand, Place, Plan};
use crate::ranges::RangeMap;

/// Where `share_mutable_buffers` puts the buffers, at offsets common to all methods.
pub(crate) const SHARED_ARENA: usize = 2;

/// What a method does with the arena that may be shared.
pub struct SharedUse {
    arena_len: usize,
    state: RangeMap<()>,
    touched: RangeMap<()>,
}

impl SharedUse {
    pub(super) fn new(plan: &Plan, arena_len: usize, state: &RangeMap<()>) -> Self {
        fn in_shared_arena(places: impl Iterator<Item = Place>) -> RangeMap<()> {
            let mut map = RangeMap::default();
            places.filter(|place| place.region == SHARED_ARENA).for_each(|place| map.insert(place, ()));
            map
        }
        let used = plan.steps.iter().flat_map(|step| step.slots().map(|(slot, _)| slot));
        let used = used.chain(plan.outputs.iter().flat_map(Operand::slots));
        let touched = in_shared_arena(used.map(|slot| plan.slots[slot].place));
        Self { arena_len, state: in_shared_arena(state.iter().map(|(place, ())| place)), touched }
    }

    pub(super) fn touched(&self) -> impl Iterator<Item = Place> + '_ {
        self.touched.iter().map(|(place, ())| place)
    }

    /// Whether one of the two methods uses the other's state. The exporter gives them arenas of one size, which
    /// tells sharing from a custom plan that merely has a second arena.
    pub fn meets(&self, other: &Self) -> bool {
        let uses = |user: &Self, owner: &Self| {
            user.touched().any(|place| owner.state.overlapping(place).next().is_some())
        };
        self.arena_len == other.arena_len && (uses(self, other) || uses(other, self))
    }
}

impl Method {
    /// `None` if the method can share nothing. It lives as long as the method.
    #[doc(hidden)]
    pub fn shared_use(&self) -> Option<&Arc<SharedUse>> {
        self.state.found.get()?.shared.as_ref().filter(|shared| shared.touched().next().is_some())
    }
}
