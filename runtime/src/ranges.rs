//! A map from byte ranges to values. Not part of the stable API.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

use crate::plan::Place;

/// Disjoint ranges, each with a value. A later insertion overwrites what it covers.
pub struct RangeMap<T>(
    /// (region, start) to (end, value).
    BTreeMap<(usize, usize), (usize, T)>,
);

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> RangeMap<T> {
    /// The ranges that share a byte with `place`, whole, last first.
    pub fn overlapping(&self, place: Place) -> impl Iterator<Item = (Place, T)> + '_ {
        let end = if place.len == 0 { 0 } else { place.end() };
        // The ranges are disjoint, so their ends are in the order of their starts, and the first miss ends the search.
        let before = self.0.range((place.region, 0)..(place.region, end)).rev();
        before.take_while(move |(_, (end, _))| *end > place.offset).map(entry)
    }

    /// All ranges, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Place, T)> + '_ {
        self.0.iter().map(entry)
    }

    /// Whether every byte of `place` is in some range.
    pub fn covers(&self, place: Place) -> bool {
        let shared = |found: Place| found.end().min(place.end()) - found.offset.max(place.offset);
        self.overlapping(place).map(|(found, _)| shared(found)).sum::<usize>() == place.len
    }

    /// Gives every byte of `place` the value.
    pub fn insert(&mut self, place: Place, value: T) {
        if place.len == 0 {
            return;
        }
        let hit: Vec<_> = self.overlapping(place).collect();
        for (old, old_value) in hit {
            self.0.remove(&(old.region, old.offset));
            if old.offset < place.offset {
                self.0.insert((old.region, old.offset), (place.offset, old_value));
            }
            if old.end() > place.end() {
                self.0.insert((old.region, place.end()), (old.end(), old_value));
            }
        }
        self.0.insert((place.region, place.offset), (place.end(), value));
    }
}

fn entry<T: Copy>((&(region, offset), &(end, value)): (&(usize, usize), &(usize, T))) -> (Place, T) {
    (Place { region, offset, len: end - offset }, value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(offset: usize, len: usize) -> Place {
        Place { region: 1, offset, len }
    }

    #[test]
    fn an_insertion_splits_what_it_lands_in() {
        let mut map = RangeMap::default();
        map.insert(place(0, 30), 'a');
        map.insert(place(10, 10), 'b');
        let all: Vec<_> = map.iter().collect();
        assert_eq!(all, [(place(0, 10), 'a'), (place(10, 10), 'b'), (place(20, 10), 'a')]);
        assert!(map.covers(place(5, 25)));
        assert!(!map.covers(place(5, 26)));
        assert_eq!(map.overlapping(place(15, 0)).count(), 0);
        assert_eq!(map.overlapping(Place { region: 2, offset: 0, len: 9 }).count(), 0);
    }
}
