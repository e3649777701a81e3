//! Aligned memory for packed weights, and scratch for workers.
#![allow(unsafe_code)]

use alloc::alloc::{Layout, alloc, dealloc};
use core::fmt;
use core::ptr::NonNull;

use crate::simd::MAX_LANES;
use crate::{Store, Stored};

/// There was no memory for packed weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Packed floats, which start on a cache line.
pub(crate) struct Buffer {
    start: NonNull<f32>,
    layout: Layout,
    /// Without it, the floats are on the heap.
    owner: Option<Stored>,
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({})", self.bytes())
    }
}

// SAFETY: the buffer owns its floats, and is not written once it is shared.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The `len` floats that `fill` writes, or that the store has kept. What `fill` is given may be uninitialised.
    pub(crate) fn new(
        len: usize,
        store: Option<Store<'_>>,
        fill: &dyn Fn(*mut f32),
    ) -> Result<Self, OutOfMemory> {
        let error = OutOfMemory { bytes: len.saturating_mul(4) };
        let layout = Layout::from_size_align(error.bytes.max(4), 64).map_err(|_| error)?;
        let Some(store) = store else {
            // SAFETY: the size is not zero.
            let start = NonNull::new(unsafe { alloc(layout) }).ok_or(error)?.cast();
            let buffer = Self { start, layout, owner: None };
            fill(start.as_ptr());
            return Ok(buffer);
        };
        let check = |bytes: &[u8]| {
            assert!(
                bytes.len() == layout.size() && bytes.as_ptr().addr().is_multiple_of(64),
                "the store is faulty"
            );
        };
        let write = &mut |bytes: &mut [u8]| {
            check(bytes);
            fill(bytes.as_mut_ptr().cast());
        };
        let owner = store(layout.size(), write).ok_or(error)?;
        // The owner never moves and is never borrowed mutably, so its bytes stay where they are.
        let bytes = (*owner).as_ref();
        check(bytes);
        Ok(Self { start: NonNull::from(bytes).cast(), layout, owner: Some(owner) })
    }

    pub(crate) fn start(&self) -> *const f32 {
        self.start.as_ptr()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.owner.is_none() {
            // SAFETY: `new` allocated it with this layout.
            unsafe { dealloc(self.start.as_ptr().cast(), self.layout) }
        }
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
