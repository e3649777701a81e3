//! Cuts the caller's scratch into parts that start on cache lines.
#![allow(unsafe_code)]

use pteron_compute::tasks::Shared;

const LINE: usize = 64;

/// The product of sizes; saturates.
pub(crate) fn volume(sizes: &[usize]) -> usize {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size))
}

/// The scratch for `count` parts of `len` bytes; saturates.
pub(crate) fn room(len: usize, count: usize) -> usize {
    volume(&[len.div_ceil(LINE), LINE, count]).saturating_add(LINE)
}

/// Takes the next `len` bytes that start on a line; it uses up at most `room(len, 1)`.
#[track_caller]
pub(crate) fn take<'a>(scratch: &mut &'a mut [u8], len: usize) -> &'a mut [u8] {
    let skip = scratch.as_ptr().addr().wrapping_neg() % LINE;
    let taken = scratch.split_off_mut(..skip.saturating_add(len)).expect("scratch is too short");
    &mut taken[skip..]
}

/// A part of the scratch for each worker.
pub(crate) struct Parts {
    start: Shared<*mut u8>,
    each: usize,
}

impl Parts {
    #[track_caller]
    pub(crate) fn new(mut scratch: &mut [u8], each: usize, threads: usize) -> Self {
        let all = take(&mut scratch, room(each, threads) - LINE);
        Self { start: Shared::new(all.as_mut_ptr()), each: all.len() / threads }
    }

    /// # Safety
    /// The scratch must still be borrowed, and only one task at a time may be `worker`.
    pub(crate) unsafe fn of<'a>(&self, worker: usize) -> &'a mut [u8] {
        // SAFETY: the parts are disjoint, and lie in the scratch.
        unsafe { core::slice::from_raw_parts_mut(self.start.get().add(worker * self.each), self.each) }
    }
}
