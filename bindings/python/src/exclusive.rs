//! A lock that Python threads can wait for.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, TryLockError};

use pteron::foreign::fork::generation;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use crate::errors::raise;

/// A value that one thread uses at a time. Waiting releases the GIL, which the holder may need.
pub struct Exclusive<T> {
    value: Mutex<T>,
    /// The [`thread_token`] of the holder, or 0.
    holder: AtomicUsize,
    /// The last generation of the process in which the lock was known to have no dead holder.
    generation: AtomicUsize,
}

impl<T> Exclusive<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), holder: AtomicUsize::new(0), generation: generation().into() }
    }

    /// Calls `body` with the value. If this thread holds it already, that is an error and not a deadlock.
    pub fn with<R>(&self, py: Python, body: impl FnOnce(&mut T) -> PyResult<R>) -> PyResult<R> {
        // Only this thread ever stores its own token, so no ordering is needed to recognise it.
        let thread = thread_token();
        if self.holder.load(Ordering::Relaxed) == thread {
            return Err(raise(pteron::error!(
                InvalidInput,
                "a method cannot be used from inside its own run; load another instance of it"
            )));
        }
        if self.generation.load(Ordering::Relaxed) != generation() {
            if matches!(self.value.try_lock(), Err(TryLockError::WouldBlock)) {
                return Err(raise(pteron::error!(
                    InvalidInput,
                    "another thread was running this method when the process forked; load it again"
                )));
            }
            self.generation.store(generation(), Ordering::Relaxed);
        }
        let mut value = self.value.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        self.holder.store(thread, Ordering::Relaxed);
        let _release = Release(&self.holder);
        body(&mut value)
    }
}

struct Release<'a>(&'a AtomicUsize);

impl Drop for Release<'_> {
    fn drop(&mut self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// A number that no other live thread has, and that is not 0.
fn thread_token() -> usize {
    thread_local!(static TOKEN: u8 = const { 0 });
    TOKEN.with(|token| std::ptr::from_ref(token).addr())
}
