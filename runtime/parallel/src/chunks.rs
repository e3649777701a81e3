//! Hands each task its own part of a slice.
#![allow(unsafe_code)]

use crate::Parallel;

struct Base<T>(*mut T);

// SAFETY: tasks use the pointer only to reach disjoint elements, which is sending them.
unsafe impl<T: Send> Sync for Base<T> {}

/// Calls `task(index, chunk)` for each run of `chunk_len` elements of `data`; the last may be shorter.
///
/// A `chunk_len` of 0 counts as 1. A single chunk runs on the calling thread.
pub fn for_each_chunk<T: Send>(
    threads: &dyn Parallel,
    data: &mut [T],
    chunk_len: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let (len, chunk_len) = (data.len(), chunk_len.max(1));
    if len <= chunk_len {
        if len > 0 {
            task(0, data);
        }
        return;
    }
    let base = &Base(data.as_mut_ptr());
    threads.run(len.div_ceil(chunk_len), &|index, _| {
        let start = index * chunk_len;
        // SAFETY: the range lies in `data`, and `Parallel` passes each index once, so no two chunks overlap.
        let chunk = unsafe { core::slice::from_raw_parts_mut(base.0.add(start), chunk_len.min(len - start)) };
        task(index, chunk);
    });
}
