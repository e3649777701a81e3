//! A global allocator that counts for each thread, since other tests run meanwhile, and that can run out.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A real allocator serves smaller requests from pages that it already has, so these never fail.
const PAGE: usize = 4096;

thread_local! {
    static CALLS: Cell<usize> = const { Cell::new(0) };
    static BYTES: Cell<usize> = const { Cell::new(0) };
    static LEFT: Cell<isize> = const { Cell::new(isize::MAX / 2) };
}

static IS_INSTALLED: AtomicBool = AtomicBool::new(false);

/// A test binary names it as its `#[global_allocator]`. This crate does not, since benchmarks and fuzzers link it too.
pub struct Counting;

// SAFETY: a request either fails, or goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        IS_INSTALLED.store(true, Relaxed);
        let size = layout.size();
        if size >= PAGE && size as isize > LEFT.get() {
            return std::ptr::null_mut();
        }
        CALLS.set(CALLS.get() + 1);
        BYTES.set(BYTES.get().wrapping_add(size));
        // SAFETY: the caller's promises are the ones that `System` asks for.
        let pointer = unsafe { System.alloc(layout) };
        LEFT.set(LEFT.get() - if pointer.is_null() { 0 } else { size as isize });
        pointer
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LEFT.set(LEFT.get() + layout.size() as isize);
        // SAFETY: the pointer came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Under another allocator every count would be zero, and every test of one would pass.
fn assert_installed() {
    assert!(IS_INSTALLED.load(Relaxed), "make `Counting` this binary's #[global_allocator]");
}

/// How many allocations this thread has made.
pub fn allocations() -> usize {
    assert_installed();
    CALLS.get()
}

/// The result of `work`, and the bytes that it allocated on this thread.
pub fn allocated<T>(work: impl FnOnce() -> T) -> (T, usize) {
    assert_installed();
    let before = BYTES.get();
    (work(), BYTES.get().wrapping_sub(before))
}

/// Does `work` as if this thread had only `bytes` of memory left.
pub fn with_only<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    assert_installed();
    let before = LEFT.replace(bytes as isize);
    let result = work();
    LEFT.set(before);
    result
}
