//! Packs buffers into one arena, reusing the bytes of those that are dead.

use pteron_runtime::arena::Arena;

/// What every offset is a multiple of.
pub(super) const ALIGN: u64 = 16;

/// A buffer, and the steps during which it must keep its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Lifetime {
    /// The size in bytes.
    pub size: u64,
    /// The first step that needs it.
    pub first: usize,
    /// The last step that needs it.
    pub last: usize,
}

/// Gives each buffer an offset, and returns them with the arena's size, which saturates. Takes O(n log n) time.
///
/// Buffers that are both needed at any step do not overlap.
pub(super) fn place(buffers: &[Lifetime]) -> (Vec<u64>, u64) {
    let size = |index: usize| buffers[index].size.checked_next_multiple_of(ALIGN).unwrap_or(u64::MAX);
    let mut births: Vec<usize> = (0..buffers.len()).filter(|&index| size(index) > 0).collect();
    let mut deaths = births.clone();
    births.sort_by_key(|&index| (buffers[index].first, u64::MAX - size(index)));
    let last = |index: usize| buffers[index].last.max(buffers[index].first);
    deaths.sort_by_key(|&index| last(index));

    let (mut offsets, mut arena) = (vec![0; buffers.len()], Arena::new(ALIGN));
    let mut deaths = deaths.into_iter().peekable();
    for born in births {
        while let Some(dead) = deaths.next_if(|&dead| last(dead) < buffers[born].first) {
            arena.give_back(offsets[dead], size(dead));
        }
        offsets[born] = arena.take(size(born));
    }
    (offsets, arena.peak())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn live_buffers_never_overlap_and_waste_is_bounded() {
        let mut state = 1u64;
        let mut below = |bound: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % bound
        };
        for _ in 0..100 {
            let buffer = |_| {
                let first = below(40) as usize;
                Lifetime { size: below(300), first, last: first + below(8) as usize }
            };
            let buffers: Vec<Lifetime> = (0..60).map(buffer).collect();
            let (offsets, len) = place(&buffers);
            let mut peak = 0;
            for step in 0..48 {
                let live = buffers.iter().zip(&offsets).filter(|(b, _)| (b.first..=b.last).contains(&step));
                let mut spans: Vec<_> =
                    live.filter(|(b, _)| b.size > 0).map(|(b, &at)| (at, b.size)).collect();
                spans.sort();
                assert!(spans.windows(2).all(|pair| pair[0].0 + pair[0].1 <= pair[1].0));
                assert!(spans.iter().all(|(at, size)| at % ALIGN == 0 && at + size <= len));
                peak = peak.max(spans.iter().map(|span| span.1.next_multiple_of(ALIGN)).sum());
            }
            assert!(len <= 2 * peak, "{len} bytes for a peak of {peak}");
        }
    }
}
