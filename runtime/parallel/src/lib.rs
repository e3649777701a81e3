//! How kernels share work between threads without owning any.
#![no_std]

#[cfg(feature = "std")]
extern crate std;

mod chunks;
#[cfg(feature = "std")]
mod float_mode;
#[cfg(feature = "std")]
pub mod fork;
#[cfg(feature = "std")]
mod pool;
#[cfg(feature = "std")]
mod team;

pub use chunks::for_each_chunk;
#[cfg(feature = "std")]
pub use {pool::Pool, team::Team};

/// Something that runs numbered tasks, possibly on several threads.
///
/// # Safety
///
/// Kernels write disjoint parts of one buffer from their tasks. So [`run`](Self::run) must call `task` exactly
/// once for each index, must not return or unwind while a call is under way, and must give calls that overlap
/// in time different worker numbers, all below [`threads`](Self::threads), which must not change.
#[allow(unsafe_code)]
pub unsafe trait Parallel: Send + Sync {
    /// How many tasks can run at once; at least 1.
    fn threads(&self) -> usize;

    /// Calls `task(index, worker)` for each index in `0..count`, and returns when all are done.
    fn run(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync));
}

/// Runs every task on the calling thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Serial;

#[allow(unsafe_code)]
// SAFETY: each index is visited once, and no two calls overlap.
unsafe impl Parallel for Serial {
    fn threads(&self) -> usize {
        1
    }

    fn run(&self, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
        (0..count).for_each(|index| task(index, 0));
    }
}
