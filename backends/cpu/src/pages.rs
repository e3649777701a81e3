//! A range of addresses that is handed out from its start, on huge pages. Only 64-bit Linux gives one.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::ptr::slice_from_raw_parts_mut;
use std::sync::Arc;

use pteron_runtime::{Buffer, Source};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Addresses that are unmapped when it goes.
struct Span(*mut [u8]);

// SAFETY: it only unmaps, which any thread may do.
unsafe impl Send for Span {}
// SAFETY: nothing is done through a shared one.
unsafe impl Sync for Span {}

impl Span {
    fn split_first(&mut self, len: usize) -> Self {
        let (start, rest) = (self.0.cast::<u8>(), self.0.len() - len);
        self.0 = slice_from_raw_parts_mut(start.wrapping_add(len), rest);
        Self(slice_from_raw_parts_mut(start, len))
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        // SAFETY: spans do not overlap, and a piece holds each one that it lies in.
        unsafe { system::unmap(self.0) }
    }
}

pub(crate) struct Pages(RefCell<Front>);

struct Front {
    /// The page that is partly handed out, and the bytes that it has left.
    open: Option<(Arc<Span>, usize)>,
    unused: Span,
}

/// Bytes of [`Pages`]. Each page is given back with the last piece in it, since methods share some layers and not others.
pub(crate) struct Piece {
    bytes: *mut [u8],
    _pages: Vec<Arc<Span>>,
}

// SAFETY: it owns its bytes, like a `Box<[u8]>`.
unsafe impl Send for Piece {}
// SAFETY: as above.
unsafe impl Sync for Piece {}

impl Pages {
    /// Takes addresses for `len` bytes, and no memory yet.
    pub fn reserve(len: usize) -> Option<Self> {
        let mut unused =
            Span(system::reserve(len.checked_next_multiple_of(HUGE_PAGE)?.checked_add(HUGE_PAGE)?)?);
        unused.split_first(unused.0.addr().wrapping_neg() % HUGE_PAGE);
        Some(Self(RefCell::new(Front { open: None, unused })))
    }

    /// The next `len` bytes, zeroed and on a cache line. Pages that lie in the next `expected` bytes become huge ones.
    pub fn take(&self, len: usize, expected: usize) -> Option<Piece> {
        let Front { open, unused } = &mut *self.0.borrow_mut();
        let (padded, left) =
            (len.checked_next_multiple_of(Buffer::ALIGN)?, open.as_ref().map_or(0, |open| open.1));
        let (next, more) =
            (unused.0.cast::<u8>(), padded.saturating_sub(left).checked_next_multiple_of(HUGE_PAGE)?);
        let huge = more.min(expected.saturating_sub(left) / HUGE_PAGE * HUGE_PAGE);
        // SAFETY: the addresses are reserved, and no piece has them.
        if more > unused.0.len() || (more > 0 && !unsafe { system::open(next, more, huge) }) {
            return None;
        }
        let mut pages = Vec::from_iter(open.take().map(|open| open.0));
        (0..more / HUGE_PAGE).for_each(|_| pages.push(Arc::new(unused.split_first(HUGE_PAGE))));
        *open = pages.last().map(|last| (last.clone(), left + more - padded));
        Some(Piece { bytes: slice_from_raw_parts_mut(next.wrapping_sub(left), len), _pages: pages })
    }
}

impl Deref for Piece {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the piece keeps its bytes mapped, and no other has them.
        unsafe { &*self.bytes }
    }
}

impl DerefMut for Piece {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { &mut *self.bytes }
    }
}

impl Source for Piece {
    fn bytes(&self) -> &[u8] {
        self
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
mod system {
    use libc::{MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE};

    /// Gives nothing under a limit on addresses, since spare ones would count against that.
    pub fn reserve(len: usize) -> Option<*mut [u8]> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: it writes one `rlimit`, or fails and writes nothing.
        unsafe { libc::getrlimit(libc::RLIMIT_AS, &raw mut limit) };
        (limit.rlim_cur == libc::RLIM_INFINITY).then_some(())?;
        // SAFETY: a new mapping, wherever the system likes, touches no other.
        let start =
            unsafe { libc::mmap(std::ptr::null_mut(), len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };
        (start != MAP_FAILED).then_some(std::ptr::slice_from_raw_parts_mut(start.cast(), len))
    }

    /// Makes `len` reserved bytes writable, and asks for huge pages under the first `huge`.
    pub unsafe fn open(start: *mut u8, len: usize, huge: usize) -> bool {
        // SAFETY: the caller owns the addresses. The advice is only a hint, and may fail.
        unsafe {
            libc::madvise(start.cast(), huge, MADV_HUGEPAGE);
            libc::mprotect(start.cast(), len, PROT_READ | PROT_WRITE) == 0
        }
    }

    pub unsafe fn unmap(span: *mut [u8]) {
        // SAFETY: the caller owns the addresses. An empty span is refused, and needs nothing.
        unsafe { libc::munmap(span.cast(), span.len()) };
    }
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
mod system {
    pub fn reserve(_: usize) -> Option<*mut [u8]> {
        None
    }

    pub unsafe fn open(_: *mut u8, _: usize, _: usize) -> bool {
        false
    }

    pub unsafe fn unmap(_: *mut [u8]) {}
}

#[cfg(all(test, target_os = "linux", target_pointer_width = "64"))]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_zeroed_and_apart_and_outlive_their_neighbours() {
        let lens = [100, HUGE_PAGE - 128, 1, 3 * HUGE_PAGE + 5, 70_000, HUGE_PAGE];
        let pages = Pages::reserve(6 * HUGE_PAGE).unwrap();
        let mut pieces = Vec::new();
        for (mark, len) in (1..).zip(lens) {
            let mut piece = pages.take(len, 4 * HUGE_PAGE).unwrap();
            assert_eq!((piece.len(), piece.as_ptr().addr() % Buffer::ALIGN), (len, 0));
            assert!(piece.iter().all(|&byte| byte == 0));
            piece.fill(mark);
            pieces.push((mark, piece));
        }
        assert!(pages.take(2 * HUGE_PAGE, 0).is_none());
        drop(pages);
        pieces.retain(|(mark, _)| mark % 2 == 1);
        pieces.iter().for_each(|(mark, piece)| assert!(piece.iter().all(|byte| byte == mark)));
    }

    #[test]
    fn a_small_piece_does_not_keep_a_large_one_s_pages() {
        let pages = Pages::reserve(8 * HUGE_PAGE).unwrap();
        let (large, small) = (pages.take(5 * HUGE_PAGE + 1, 0).unwrap(), pages.take(64, 0).unwrap());
        let spans = Vec::from_iter(large._pages.iter().map(Arc::downgrade));
        drop((large, pages));
        assert_eq!((spans.len(), spans.iter().filter_map(std::sync::Weak::upgrade).count()), (6, 1));
        assert_eq!(small[..], [0; 64]);
    }
}
