//! Shares rows of a result between threads. No row is split, so results do not depend on their number.

use pteron_parallel::{Parallel, for_each_chunk};

/// The simple steps that are worth handing to another thread: a few microseconds.
pub const TASK_WORK: usize = 1 << 14;
const TASKS_PER_THREAD: usize = 4;

/// A `dyn Fn` would also bring a copy of each task, for `FnOnce`.
trait Task<T>: Sync {
    fn run(&self, first: usize, rows: &mut [T]);
}

impl<T, F: Fn(usize, &mut [T]) + Sync> Task<T> for F {
    fn run(&self, first: usize, rows: &mut [T]) {
        self(first, rows)
    }
}

/// Calls `task(first_row, rows)` on runs of whole rows of `data`, each of which takes `row_work` simple steps.
#[inline(always)]
pub fn for_rows<T: Send>(
    threads: &dyn Parallel,
    data: &mut [T],
    row_len: usize,
    row_work: usize,
    task: &(impl Fn(usize, &mut [T]) + Sync),
) {
    share(threads, data, row_len, row_work, task)
}

#[inline(never)]
fn share<T: Send>(
    threads: &dyn Parallel,
    data: &mut [T],
    row_len: usize,
    row_work: usize,
    task: &dyn Task<T>,
) {
    if data.is_empty() {
        return;
    }
    match rows_per_task(threads, data.len(), row_len, row_work) {
        None => task.run(0, data),
        Some(each) => {
            for_each_chunk(threads, data, each * row_len, &|index, rows| task.run(index * each, rows))
        }
    }
}

fn rows_per_task(threads: &dyn Parallel, len: usize, row_len: usize, row_work: usize) -> Option<usize> {
    if len.saturating_mul(row_work) < 2 * TASK_WORK || threads.threads() == 1 {
        return None;
    }
    let rows = len.div_ceil(row_len);
    let tasks = (rows.saturating_mul(row_work) / TASK_WORK).min(threads.threads() * TASKS_PER_THREAD);
    (tasks > 1).then(|| rows.div_ceil(tasks))
}
