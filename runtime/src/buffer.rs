//! Aligned, zeroed memory whose allocation can fail.
#![allow(unsafe_code)]

use alloc::alloc::{Layout, alloc_zeroed, dealloc};
use core::ops::{Deref, DerefMut};
use core::ptr::NonNull;

use crate::{Result, error};

/// Zeroed bytes that start on a cache line.
pub struct Buffer {
    start: NonNull<u8>,
    len: usize,
    allocation: Option<(NonNull<u8>, Layout)>,
}

// SAFETY: a buffer owns its bytes, like a `Box<[u8]>` or a `&'static mut [u8]`.
unsafe impl Send for Buffer {}
// SAFETY: as above; safe code cannot write through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The alignment of a buffer that is not empty.
    pub const ALIGN: usize = 64;

    pub(crate) const EMPTY: Self = Self { start: NonNull::dangling(), len: 0, allocation: None };

    /// Allocates `len` zero bytes.
    ///
    /// It pads instead of asking for the alignment: the system allocator would then write the zeros itself,
    /// where this way pages that are never used are never touched.
    pub fn zeroed(len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let failed = || error!(Limit, "out of memory: could not allocate {len} bytes");
        let layout = Layout::array::<u8>(len.saturating_add(Self::ALIGN)).map_err(|_| failed())?;
        // SAFETY: the layout's size is not zero.
        let padded = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(failed)?;
        // SAFETY: the step is less than the padding.
        let start = unsafe { padded.add(padded.addr().get().wrapping_neg() % Self::ALIGN) };
        Ok(Self { start, len, allocation: Some((padded, layout)) })
    }

    /// Takes `len` aligned bytes from the front of `memory` for good, and zeroes them.
    pub(crate) fn split_from(memory: &mut &'static mut [u8], len: usize) -> Result<Self> {
        if len == 0 {
            return Ok(Self::default());
        }
        let padding = memory.as_ptr().addr().wrapping_neg() % Self::ALIGN;
        let bytes = memory.split_off_mut(..padding).and_then(|_| memory.split_off_mut(..len));
        let bytes = bytes.ok_or_else(|| error!(Limit, "the given memory has no room for {len} bytes"))?;
        bytes.fill(0);
        Ok(Self { start: NonNull::from(bytes).cast(), len, allocation: None })
    }

    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::zeroed(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer)
    }

    /// The bytes, without borrowing them, for handing out disjoint parts.
    #[inline]
    pub(crate) fn raw(&self) -> *mut [u8] {
        core::ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len)
    }
}

impl Default for Buffer {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((pointer, layout)) = self.allocation {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { dealloc(pointer.as_ptr(), layout) }
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the buffer owns `len` initialised bytes at `start`.
        unsafe { &*self.raw() }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.raw() }
    }
}

impl crate::Source for Buffer {
    fn bytes(&self) -> &[u8] {
        self
    }
}
