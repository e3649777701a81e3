//! Places a graph's intermediate values, so that few distinct bytes are touched and they stay in the cache.

use std::collections::{BTreeMap, BTreeSet};

use pteron_runtime::Buffer;

/// Hands out ranges of an arena as values are born, and takes them back as they die.
#[derive(Default)]
pub(super) struct Workspace {
    /// The gaps below `top`, as start to length. Neighbours are merged.
    by_start: BTreeMap<usize, usize>,
    /// The same, as (length, start).
    by_len: BTreeSet<(usize, usize)>,
    top: usize,
    /// The highest that `top` has been; saturates.
    pub peak: usize,
}

fn padded(len: usize) -> usize {
    len.saturating_add(Buffer::ALIGN - 1) & !(Buffer::ALIGN - 1)
}

impl Workspace {
    /// The start of `len` bytes: the tightest gap, or else the top.
    pub fn take(&mut self, len: usize) -> usize {
        let len = padded(len);
        if let Some(&(gap, start)) = self.by_len.range((len, 0)..).next().filter(|_| len > 0) {
            self.remove(start, gap);
            self.insert(start + len, gap - len);
            return start;
        }
        let start = self.top;
        self.top = start.saturating_add(len);
        self.peak = self.peak.max(self.top);
        start
    }

    pub fn give_back(&mut self, mut start: usize, len: usize) {
        if len == 0 {
            return;
        }
        let mut end = start.saturating_add(padded(len));
        if let Some((&before, &gap)) =
            self.by_start.range(..start).next_back().filter(|(s, l)| *s + *l == start)
        {
            self.remove(before, gap);
            start = before;
        }
        if let Some(&gap) = self.by_start.get(&end) {
            self.remove(end, gap);
            end += gap;
        }
        if end == self.top { self.top = start } else { self.insert(start, end - start) }
    }

    fn insert(&mut self, start: usize, len: usize) {
        if len > 0 {
            self.by_start.insert(start, len);
            self.by_len.insert((len, start));
        }
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.by_start.remove(&start);
        self.by_len.remove(&(len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_alternates_between_two_ranges() {
        let mut workspace = Workspace::default();
        let mut previous = workspace.take(1000);
        for _ in 0..10 {
            let next = workspace.take(1000);
            assert_ne!(next, previous);
            workspace.give_back(std::mem::replace(&mut previous, next), 1000);
        }
        assert_eq!(workspace.peak, 2048);
    }

    #[test]
    fn neighbouring_gaps_merge() {
        let mut workspace = Workspace::default();
        let starts = [64; 4].map(|len| workspace.take(len));
        [0, 2, 1].into_iter().for_each(|index| workspace.give_back(starts[index], 64));
        assert_eq!((workspace.take(192), workspace.peak), (0, 256));
    }
}
