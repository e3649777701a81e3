//! Plans memory by best fit, so that few distinct bytes are touched and they stay in the cache. Not part of the
//! stable API.

use alloc::collections::{BTreeMap, BTreeSet};

/// Hands out ranges of an arena as values are born, and takes them back as they die.
pub struct Arena {
    /// What every start and length is a multiple of.
    align: u64,
    /// The gaps below `top`, as start to length. Neighbours are merged.
    by_start: BTreeMap<u64, u64>,
    /// The same, as (length, start).
    by_len: BTreeSet<(u64, u64)>,
    top: u64,
    peak: u64,
}

impl Arena {
    /// An empty arena. `align` is a power of two.
    pub fn new(align: u64) -> Self {
        Self { align, by_start: BTreeMap::new(), by_len: BTreeSet::new(), top: 0, peak: 0 }
    }

    /// The bytes that it has needed. It saturates.
    pub fn peak(&self) -> u64 {
        self.peak
    }

    fn padded(&self, len: u64) -> u64 {
        len.checked_next_multiple_of(self.align).unwrap_or(u64::MAX)
    }

    /// The start of `len` bytes: the tightest gap, or else the top.
    pub fn take(&mut self, len: u64) -> u64 {
        let len = self.padded(len);
        if let Some(&(gap, start)) = self.by_len.range((len, 0)..).next().filter(|_| len > 0) {
            self.remove(start, gap);
            self.insert(start.saturating_add(len), gap - len);
            return start;
        }
        let start = self.top;
        self.top = start.saturating_add(len);
        self.peak = self.peak.max(self.top);
        start
    }

    /// Frees what [`take`](Self::take) gave for this length.
    pub fn give_back(&mut self, mut start: u64, len: u64) {
        if len == 0 {
            return;
        }
        let mut end = start.saturating_add(self.padded(len));
        if let Some((&before, &gap)) =
            self.by_start.range(..start).next_back().filter(|(s, l)| s.saturating_add(**l) == start)
        {
            self.remove(before, gap);
            start = before;
        }
        if let Some(&gap) = self.by_start.get(&end) {
            self.remove(end, gap);
            end = end.saturating_add(gap);
        }
        if end == self.top { self.top = start } else { self.insert(start, end - start) }
    }

    fn insert(&mut self, start: u64, len: u64) {
        if len > 0 {
            self.by_start.insert(start, len);
            self.by_len.insert((len, start));
        }
    }

    fn remove(&mut self, start: u64, len: u64) {
        self.by_start.remove(&start);
        self.by_len.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_alternates_between_two_ranges() {
        let mut arena = Arena::new(64);
        let mut previous = arena.take(1000);
        for _ in 0..10 {
            let next = arena.take(1000);
            assert_ne!(next, previous);
            arena.give_back(core::mem::replace(&mut previous, next), 1000);
        }
        assert_eq!(arena.peak, 2048);
    }

    #[test]
    fn neighbouring_gaps_merge() {
        let mut arena = Arena::new(64);
        let starts = [64; 4].map(|len| arena.take(len));
        [0, 2, 1].into_iter().for_each(|index| arena.give_back(starts[index], 64));
        assert_eq!((arena.take(192), arena.peak), (0, 256));
    }
}
