//! Fetches the next block of the cache while the present one is used.

use core::ops::Range;

use super::Cache;
use crate::simd::{MAX_LANES, prefetch};

/// Keys and values that are being fetched, both halves of each at once: a core reads faster from several places.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    next: [*const f32; 2],
    half: usize,
    /// The lines of each half that are still to come.
    left: usize,
}

impl Ahead {
    /// Nothing is fetched unless the tokens are runs of memory, as in caches of `[token, head]`, or where one layer has
    /// made both the keys and the values.
    pub(super) fn new(caches: [Cache<'_>; 2], tokens: Range<usize>, token_len: usize) -> Self {
        let (mut next, mut half) = ([core::ptr::null(); 2], tokens.len() * token_len / 2);
        match caches {
            [Cache::Floats(keys), Cache::Floats(values)]
                if [keys, values].map(|x| x.strides[1]) == [token_len; 2] =>
            {
                next = [keys, values].map(|x| x.data.as_ptr().wrapping_add(tokens.start * token_len));
            }
            [Cache::Floats(keys), Cache::Floats(_)] if keys.strides[1] == 2 * token_len => {
                next = [0, 2 * half]
                    .map(|offset| keys.data.as_ptr().wrapping_add(2 * tokens.start * token_len + offset));
            }
            _ => half = 0,
        }
        Self { next, half, left: half.div_ceil(MAX_LANES) }
    }

    /// Fetches all that is left.
    pub(super) fn finish(mut self) {
        (0..self.left).for_each(|_| self.fetch());
    }

    #[inline(always)]
    pub(super) fn fetch(&mut self) {
        if self.left > 0 {
            self.left -= 1;
            for next in &mut self.next {
                prefetch(*next);
                prefetch(next.wrapping_add(self.half));
                *next = next.wrapping_add(MAX_LANES);
            }
        }
    }
}
