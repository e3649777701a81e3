//! Cuts work into tasks.
#![allow(unsafe_code)]

use core::ops::Range;

use pteron_parallel::Parallel;

/// Tasks for each thread: enough for a fast worker to relieve a slow one.
const TASKS_PER_THREAD: usize = 4;
/// Multiply-adds that are worth handing to another thread: about two microseconds.
const TASK_WORK: usize = 1 << 17;
/// The multiply-adds that take as long as streaming one element through a simple loop.
pub const ELEMENT_WORK: usize = 12;

/// How many tasks to make of `work` multiply-adds; 1 means run it inline.
pub fn task_count(threads: &dyn Parallel, work: usize) -> usize {
    let (threads, worthwhile) = (threads.threads(), work / TASK_WORK);
    match threads {
        1 => 1,
        _ if worthwhile < threads => worthwhile.max(1),
        // A multiple of the threads, so that all start with equal shares.
        _ => (worthwhile / threads).min(TASKS_PER_THREAD) * threads,
    }
}

/// Part `index` of `0..len` cut into `parts` nearly equal ranges, with the longer ones spread evenly.
#[inline]
pub fn share(len: usize, parts: usize, index: usize) -> Range<usize> {
    if parts == 1 {
        return 0..len;
    }
    // Not `len * index / parts`, which could overflow, as it easily does with 32 bits.
    let bound =
        |index: usize| len / parts * index + ((len % parts) as u64 * index as u64 / parts as u64) as usize;
    bound(index)..bound(index + 1)
}

/// Calls `task(index, worker)` for each index: on the threads if `spread`, else inline.
pub fn run(threads: &dyn Parallel, spread: bool, count: usize, task: &(dyn Fn(usize, usize) + Sync)) {
    if spread && count > 1 { threads.run(count, task) } else { (0..count).for_each(|index| task(index, 0)) }
}

/// Calls `task(range, worker)` on ranges that cover `0..len`, where an item costs `work` multiply-adds.
pub fn for_ranges(
    threads: &dyn Parallel,
    len: usize,
    work: usize,
    task: &(dyn Fn(Range<usize>, usize) + Sync),
) {
    let parts = task_count(threads, len.saturating_mul(work)).min(len);
    run(threads, true, parts, &|index, worker| task(share(len, parts, index), worker));
}

/// Calls `task(first_row, rows)` on runs of whole rows of `data`, where an element costs `work` multiply-adds.
pub fn for_rows<T: Send>(
    threads: &dyn Parallel,
    data: &mut [T],
    row_len: usize,
    work: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let Some(rows) = data.len().checked_div(row_len) else { return };
    let each = rows.div_ceil(task_count(threads, data.len().saturating_mul(work)));
    pteron_parallel::for_each_chunk(threads, data, each * row_len, &|index, rows| task(index * each, rows));
}

/// Lets tasks capture raw pointers, and the descriptions of work that hold them.
///
/// Nothing else can be shared with it:
///
/// ```compile_fail,E0277
/// let count = core::cell::Cell::new(0);
/// pteron_compute::tasks::Shared::new(&count);
/// ```
pub struct Shared<T>(T);

/// A type through which safe code can only read, and only what threads may share.
///
/// # Safety
/// Each of its parts must be `Sync` or a raw pointer, and no safe function may follow those pointers.
pub unsafe trait Pointers {}

// SAFETY: following a raw pointer is unsafe, and each use says why tasks do not conflict.
unsafe impl<T> Pointers for *const T {}
// SAFETY: as above.
unsafe impl<T> Pointers for *mut T {}
// SAFETY: it reaches only what `T` does.
unsafe impl<T: Pointers> Pointers for &T {}
// SAFETY: it reaches only what its parts do.
unsafe impl<A: Pointers, B: Pointers> Pointers for (A, B) {}
// SAFETY: as above.
unsafe impl<A: Pointers, B: Pointers, C: Pointers> Pointers for (A, B, C) {}

// SAFETY: the contract of `Pointers`.
unsafe impl<T: Pointers> Sync for Shared<T> {}

impl<T: Pointers + Copy> Shared<T> {
    pub fn new(pointers: T) -> Self {
        Self(pointers)
    }

    #[inline(always)]
    pub fn get(&self) -> T {
        self.0
    }
}
