//! Counts a method's memory against `max_memory`.

use alloc::sync::Arc;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::{Result, ensure};

/// What is left for a method and the methods nested in it. They share it, but never run at once.
#[derive(Clone)]
pub(crate) struct Allowance {
    limit: usize,
    /// Atomic only so that a method can move to another thread: a load and a store are enough.
    left: Arc<AtomicUsize>,
}

impl Allowance {
    pub fn new(limit: u64) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Self { limit, left: Arc::new(AtomicUsize::new(limit)) }
    }

    pub fn left(&self) -> usize {
        self.left.load(Relaxed)
    }

    pub fn take(&self, bytes: usize) -> Result<()> {
        let (limit, left) = (self.limit, self.left());
        let needed = (limit - left).saturating_add(bytes);
        ensure!(
            bytes <= left,
            Limit,
            "the method needs at least {needed} bytes, but `max_memory` is {limit}"
        );
        self.left.store(left - bytes, Relaxed);
        Ok(())
    }

    pub fn give_back(&self, bytes: usize) {
        self.left.store(self.left() + bytes, Relaxed);
    }
}
