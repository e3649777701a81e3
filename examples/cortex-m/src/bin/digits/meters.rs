//! Measures how much of the heap and of the stack is ever used, which is how large they have to be.

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use embedded_alloc::LlffHeap;

/// A heap that remembers the highest address it gave out, so its peak includes the gaps.
pub struct Heap {
    heap: LlffHeap,
    start: AtomicUsize,
    highest: AtomicUsize,
}

impl Heap {
    pub const fn empty() -> Self {
        Self { heap: LlffHeap::empty(), start: AtomicUsize::new(0), highest: AtomicUsize::new(0) }
    }

    pub fn init(&self, memory: &'static mut [u8]) {
        let start = memory.as_mut_ptr() as usize;
        assert!(self.start.swap(start, Relaxed) == 0 && !memory.is_empty());
        // SAFETY: this is the first call, and the memory is ours for good.
        unsafe { self.heap.init(start, memory.len()) }
    }

    pub fn peak(&self) -> usize {
        self.highest.load(Relaxed).saturating_sub(self.start.load(Relaxed))
    }
}

// SAFETY: each call is passed on unchanged.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let block = unsafe { self.heap.alloc(layout) };
        self.highest.fetch_max(block.addr() + layout.size(), Relaxed);
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.heap.dealloc(block, layout) }
    }
}

/// How much of the pattern that cortex-m-rt paints on the stack at reset is gone.
pub fn stack_peak() -> usize {
    unsafe extern "C" {
        static _stack_end: u32;
        static _stack_start: u32;
    }
    let (bottom, top) = (&raw const _stack_end as usize, &raw const _stack_start as usize);
    // SAFETY: the linker script makes these the ends of the stack, which is RAM.
    let is_painted = |&address: &usize| unsafe { (address as *const u32).read_volatile() } == 0xCCCC_CCCC;
    top - bottom - 4 * (bottom..top).step_by(4).take_while(is_painted).count()
}
