//! The arrays of a part, and when each last changed, so that what follows from them is worked out only then.

use std::ops::Index;

use crate::array::Array;
use crate::lower::ArrayId;

pub(crate) struct Arrays {
    all: Vec<Array>,
    changed_at: Vec<u64>,
    /// It counts the changes.
    now: u64,
}

/// Some of them, as they were when they were last looked at.
pub(crate) struct Watch {
    ids: Vec<ArrayId>,
    pub seen: Vec<Array>,
    seen_at: u64,
}

impl Arrays {
    pub fn new(all: Vec<Array>) -> Self {
        Self { changed_at: vec![1; all.len()], all, now: 1 }
    }

    pub fn set(&mut self, id: ArrayId, array: Array) {
        if self.all[id.0] != array {
            self.now += 1;
            (self.all[id.0], self.changed_at[id.0]) = (array, self.now);
        }
    }
}

impl Index<ArrayId> for Arrays {
    type Output = Array;

    fn index(&self, id: ArrayId) -> &Array {
        &self.all[id.0]
    }
}

impl Watch {
    pub fn new(ids: Vec<ArrayId>) -> Self {
        Self { seen: Vec::with_capacity(ids.len()), ids, seen_at: 0 }
    }

    /// Looks again, and returns whether this is the first look or any of them has changed.
    pub fn refresh(&mut self, arrays: &Arrays) -> bool {
        let is_stale = self.seen_at == 0 || self.ids.iter().any(|id| arrays.changed_at[id.0] > self.seen_at);
        if is_stale {
            self.seen.clear();
            self.seen.extend(self.ids.iter().map(|&id| arrays[id]));
            self.seen_at = arrays.now;
        }
        is_stale
    }
}
