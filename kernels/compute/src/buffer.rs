//! Aligned memory for packed weights, and scratch for workers.
#![allow(unsafe_code)]

use alloc::alloc::{Layout, alloc, dealloc};
use core::fmt;
use core::ptr::NonNull;

use crate::simd::MAX_LANES;

/// There was no memory for packed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutOfMemory {
    /// The size of the request; `usize::MAX` if it overflowed.
    pub bytes: usize,
}

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot allocate {} bytes for packed weights", self.bytes)
    }
}

impl core::error::Error for OutOfMemory {}

/// Floats that start on a cache line. They are uninitialised until packed, and constant afterwards.
#[derive(Debug)]
pub(crate) struct Buffer {
    start: NonNull<f32>,
    layout: Layout,
}

// SAFETY: the buffer owns its floats, and is not written once it is shared.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn new(len: usize) -> Result<Self, OutOfMemory> {
        let error = OutOfMemory { bytes: len.saturating_mul(4) };
        let layout = Layout::from_size_align(error.bytes.max(4), 64).map_err(|_| error)?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc(layout) }).ok_or(error)?.cast();
        Ok(Self { start, layout })
    }

    pub(crate) fn start(&self) -> *mut f32 {
        self.start.as_ptr()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr().cast(), self.layout) }
    }
}

/// Rounds a number of floats up to whole cache lines, saturating.
pub(crate) fn whole_lines(len: usize) -> usize {
    len.div_ceil(MAX_LANES).saturating_mul(MAX_LANES)
}

/// The caller's scratch, cut into one aligned part that all workers share and one for each.
#[derive(Clone, Copy)]
pub(crate) struct Scratch {
    start: *mut f32,
    shared: usize,
    each: usize,
}

// SAFETY: it only computes addresses; whoever uses them keeps workers apart.
unsafe impl Sync for Scratch {}

impl Scratch {
    /// The floats that a caller must supply; saturates.
    pub(crate) fn len(shared: usize, each: usize, threads: usize) -> usize {
        let parts = whole_lines(each).saturating_mul(threads.max(1)).saturating_add(whole_lines(shared));
        if parts == 0 { 0 } else { parts.saturating_add(MAX_LANES) }
    }

    #[track_caller]
    pub(crate) fn new(scratch: &mut [f32], shared: usize, each: usize, threads: usize) -> Self {
        assert!(scratch.len() >= Self::len(shared, each, threads), "scratch is too short");
        let start = scratch.as_mut_ptr();
        let start = start.wrapping_add(start.addr().wrapping_neg() % 64 / 4);
        Self { start, shared: whole_lines(shared), each: whole_lines(each) }
    }

    pub(crate) fn shared(&self) -> *mut f32 {
        self.start
    }

    pub(crate) fn of(&self, worker: usize) -> *mut f32 {
        self.start.wrapping_add(self.shared + worker * self.each)
    }
}
