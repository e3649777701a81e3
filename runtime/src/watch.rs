//! What stops a run: its loops' fuel, its deadline, or another thread.

use alloc::sync::Arc;
use core::cell::Cell;
use core::sync::atomic::{AtomicBool, Ordering};
use core::time::Duration;

use crate::{Limits, Options, Result, bail, ensure};

/// Stops a method's run from another thread. [`Method::canceller`](crate::Method::canceller) gives one.
#[derive(Clone, Debug, Default)]
pub struct Canceller(Arc<AtomicBool>);

impl Canceller {
    /// Makes the run in progress, or else the next one, fail before its next step. Later runs are not affected.
    ///
    /// A reset or a restore withdraws a request that no run has met.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Watches a run, and those of the methods nested in it.
pub(crate) struct Watch {
    pub canceller: Canceller,
    /// How many runs have started.
    pub runs: Cell<usize>,
    limits: Limits,
    clock: Option<fn() -> Duration>,
    fuel: Cell<u64>,
    deadline: Cell<Option<Duration>>,
}

impl Watch {
    pub fn new(options: &Options) -> Self {
        let (canceller, runs, fuel, deadline) = Default::default();
        Self { canceller, runs, limits: options.limits, clock: options.clock, fuel, deadline }
    }

    pub fn withdraw_cancel(&self) {
        self.canceller.0.store(false, Ordering::Relaxed);
    }

    pub fn start(&self) {
        self.runs.update(|runs| runs.wrapping_add(1));
        self.fuel.set(self.limits.loop_fuel);
        self.deadline
            .set(self.clock.zip(self.limits.timeout).and_then(|(now, limit)| now().checked_add(limit)));
    }

    /// Counts steps that can be taken more than once.
    pub fn burn(&self, steps: usize) -> Result<()> {
        let (left, limit) = (self.fuel.get().checked_sub(steps as u64), self.limits.loop_fuel);
        let Some(left) = left else {
            bail!(Limit, "loops repeated over {limit} instructions; raise `loop_fuel`")
        };
        self.fuel.set(left);
        Ok(())
    }

    /// It runs before every step, so without a timeout it reads no clock and writes nothing.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.canceller.0.load(Ordering::Relaxed) || self.deadline.get().is_some() {
            self.look()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn look(&self) -> Result<()> {
        ensure!(!self.canceller.0.swap(false, Ordering::Relaxed), Cancelled, "the run was cancelled");
        let is_late = self.clock.zip(self.deadline.get()).is_some_and(|(now, deadline)| now() > deadline);
        let limit = self.limits.timeout.unwrap_or_default().as_millis();
        ensure!(!is_late, Limit, "the run took more than {limit} ms; raise `timeout`");
        Ok(())
    }
}
