//! Keeps a damaged file from taking the process down.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use pteron::{Result, ensure};

/// Runs a library that panics on some malformed input. A panic gives `None`, and prints nothing.
///
/// Only the panic hook can silence one, so the application's is wrapped. It still gets every other panic.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_CONTAINED: Cell<bool> = const { Cell::new(false) });
    static WRAPPED: Once = Once::new();
    WRAPPED.call_once(|| {
        let hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !IS_CONTAINED.get() {
                hook(info);
            }
        }));
    });
    let was_contained = IS_CONTAINED.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CONTAINED.set(was_contained);
    result.ok()
}

/// Checks an estimate of the memory that a library will take, since it aborts if an allocation fails.
pub(crate) fn afford(what: impl std::fmt::Display, bytes: u64, max_memory: u64) -> Result<()> {
    let megabytes = bytes.div_ceil(1 << 20);
    ensure!(
        bytes <= max_memory,
        Limit,
        "{what} takes about {megabytes} MB, which is over the limit; raise --max-memory (in code, `max_memory`)"
    );
    let mut probe = Vec::<u8>::new();
    let is_free = usize::try_from(bytes).is_ok_and(|bytes| probe.try_reserve_exact(bytes).is_ok());
    std::hint::black_box(&probe);
    ensure!(is_free, Limit, "{what} takes about {megabytes} MB, which the system does not have");
    Ok(())
}
