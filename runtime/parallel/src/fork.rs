//! Globals that outlast a `fork`, whose child has only the thread that called it. A lock that another thread held,
//! or a value that it was making, would be waited for in vain.
#![allow(unsafe_code)]

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::boxed::Box;
use std::sync::{Mutex, MutexGuard, PoisonError};

static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// A number that changes in the child of each later fork.
#[inline]
pub fn generation() -> usize {
    #[cfg(unix)]
    {
        use core::sync::atomic::AtomicBool;
        use core::sync::atomic::Ordering::Release;

        extern "C" fn in_child() {
            GENERATION.fetch_add(1, Relaxed);
        }
        // Two threads may both register, which does no harm. Waiting for one could, if the process forks meanwhile.
        static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
        // SAFETY: the handler only adds to an atomic.
        if !IS_REGISTERED.load(Acquire) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } == 0 {
            IS_REGISTERED.store(true, Release);
        }
    }
    GENERATION.load(Relaxed)
}

/// A value that each process makes for itself, without waiting for any other thread.
pub struct PerProcess<T> {
    /// Null, or a box with a value and its generation. An ancestor's is never freed: its threads may have been
    /// at work on it.
    current: AtomicPtr<(usize, T)>,
    owns: PhantomData<T>,
}

// SAFETY: all threads see the value, and one may drop what another made.
unsafe impl<T: Send + Sync> Sync for PerProcess<T> {}

impl<T> PerProcess<T> {
    /// No value yet.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self { current: AtomicPtr::new(core::ptr::null_mut()), owns: PhantomData }
    }

    /// This process's value. `make` is given the one inherited, if any. Of threads that race to make it, one wins.
    #[inline]
    pub fn get(&self, make: impl FnOnce(Option<&T>) -> T) -> &T {
        let (seen, now) = (self.current.load(Acquire), generation());
        // SAFETY: a box that was stored lives as long as `self`.
        let inherited = match unsafe { seen.as_ref() } {
            Some((generation, value)) if *generation == now => return value,
            other => other.map(|(_, value)| value),
        };
        let made = Box::into_raw(Box::new((now, make(inherited))));
        let winner = self.current.compare_exchange(seen, made, AcqRel, Acquire).map_or_else(
            |winner| {
                // SAFETY: it came from a box just now, and nobody else has seen it.
                drop(unsafe { Box::from_raw(made) });
                winner
            },
            |_| made,
        );
        // SAFETY: as for `seen`.
        unsafe { &(*winner).1 }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: it is null or came from a box, which nothing borrows any more.
        unsafe {
            if current.as_ref().is_some_and(|(made_in, _)| *made_in == generation()) {
                drop(Box::from_raw(current));
            }
        }
    }
}

/// A mutex that a forked child can always lock. If another thread held it at the fork, the child's is empty.
pub struct Lock<T>(PerProcess<Mutex<T>>);

impl<T: Clone + Default> Lock<T> {
    /// A lock on the default value.
    #[expect(clippy::new_without_default, reason = "it is for statics")]
    pub const fn new() -> Self {
        Self(PerProcess::new())
    }

    /// Waits for the lock. A panic does not poison it.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let inherit =
            |old: Option<&Mutex<T>>| old.and_then(|old| old.try_lock().ok().map(|value| value.clone()));
        let mutex = self.0.get(|old| Mutex::new(inherit(old).unwrap_or_default()));
        mutex.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
