//! A team of threads that is cheap enough to use for every operator.
//!
//! A rayon `join` after an idle gap costs tens of microseconds. Here rayon owns the threads, but each stays in
//! one long job in which it spins briefly for work and then parks.
#![allow(unsafe_code)]

use core::any::Any;
use core::cell::UnsafeCell;
use core::panic::AssertUnwindSafe;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use core::time::Duration;
use std::boxed::Box;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Instant;
use std::{format, io, panic};

use crate::float_mode::FloatMode;
use crate::fork::PerProcess;
use crate::{Parallel, Serial};

/// How long an idle helper stays awake: longer than the serial gaps between the operators of a model.
const STAY_AWAKE: Duration = Duration::from_micros(500);
/// Spins before a waiting thread offers its core to others.
const SPINS: usize = 1000;
/// The most tasks in one round, so that a range of them fits one atomic word.
const ROUND: usize = u16::MAX as usize;

type Task<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// Runs tasks on the calling thread and on `threads - 1` helpers.
///
/// Each worker starts on the same contiguous share of the tasks in every call, which keeps an operator's
/// output in the cache of the core that reads it next, and then steals from the others. A call waits for
/// tasks and not for threads, so a helper that is asleep or descheduled delays nothing. Running never
/// allocates. A call made while the team is busy, from a task or from another thread, runs inline.
///
/// Helpers work in the caller's floating-point mode. A forked child starts its own, when it first needs them.
pub struct Team {
    threads: usize,
    crew: PerProcess<Crew>,
}

/// The team's threads in one process.
struct Crew {
    shared: Arc<Shared>,
    busy: AtomicBool,
    _pool: Option<rayon::ThreadPool>,
}

struct Shared {
    workers: Box<[Worker]>,
    /// The task of the round under way, the number to add to its indices, and its caller's mode.
    job: UnsafeCell<Option<(Task<'static>, usize, FloatMode)>>,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    stop: AtomicBool,
}

// SAFETY: `job` is written only by the holder of `Crew::busy` while no task is unfinished, and is read only by
// a worker that has claimed a task and not yet counted it as finished.
unsafe impl Sync for Shared {}

// A panicking task leaves the team ready for the next call.
impl core::panic::RefUnwindSafe for Team {}
impl core::panic::UnwindSafe for Team {}

/// Each has two cache lines to itself, as some processors fetch them in pairs: its owner spins on `share`.
#[derive(Default)]
#[repr(align(128))]
struct Worker {
    /// Unclaimed tasks: the first in the low half, the end in the high half.
    share: AtomicU32,
    parked: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Worker {
    fn has_work(&self) -> bool {
        let share = self.share.load(SeqCst);
        share & 0xffff < share >> 16
    }

    /// The owner takes tasks from the front and thieves from the back, so that both keep their locality.
    fn claim(&self, own: bool) -> Option<usize> {
        let take = |share: u32| {
            (share & 0xffff < share >> 16).then(|| if own { share + 1 } else { share - (1 << 16) })
        };
        let share = self.share.fetch_update(AcqRel, Relaxed, take).ok()?;
        Some(if own { share & 0xffff } else { (share >> 16) - 1 } as usize)
    }

    fn wake(&self) {
        if let Some(thread) = self.thread.get() {
            thread.unpark();
        }
    }
}

/// Spins for a moment, and says whether `ready` came true.
fn spin(ready: impl Fn() -> bool) -> bool {
    (0..SPINS).any(|_| {
        ready() || {
            core::hint::spin_loop();
            false
        }
    })
}

impl Shared {
    /// Runs tasks until none is left to claim.
    fn work(&self, me: usize) {
        let mut finished = 0;
        for owner in (me..self.workers.len()).chain(0..me) {
            while let Some(index) = self.workers[owner].claim(owner == me) {
                // SAFETY: the claimed task is unfinished, so `Crew::round` is waiting and its task is alive.
                if let Some((task, first, mode)) = unsafe { *self.job.get() }
                    && let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| {
                        if finished == 0 && me != 0 {
                            mode.adopt();
                        }
                        task(first + index, me);
                    }))
                {
                    let mut slot = self.panic.lock().unwrap_or_else(PoisonError::into_inner);
                    // Dropping a payload could panic in turn, and leave the round unfinished.
                    core::mem::forget(slot.replace(payload));
                }
                finished += 1;
            }
        }
        // Counted once, and not for each task, since all workers write this line.
        if finished > 0 {
            self.unfinished.fetch_sub(finished, Release);
        }
    }

    fn help(&self, me: usize) {
        let worker = &self.workers[me];
        worker.thread.get_or_init(thread::current);
        let mut idle_since = None;
        while !self.stop.load(SeqCst) {
            if spin(|| worker.has_work()) {
                self.work(me);
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < STAY_AWAKE {
                thread::yield_now();
            } else {
                // This sets `parked` and then reads the share, and `round` does the reverse. With `SeqCst` at least one
                // sees the other's write, so no helper sleeps through its work.
                worker.parked.store(true, SeqCst);
                if !worker.has_work() {
                    thread::park();
                }
                worker.parked.store(false, SeqCst);
                idle_since = None;
            }
        }
    }
}

impl Team {
    /// Starts a team of `threads` workers, the caller included; 0 counts as 1.
    ///
    /// # Errors
    ///
    /// If the system refuses to start a thread.
    pub fn new(threads: usize) -> io::Result<Self> {
        let helpers = threads.saturating_sub(1).min(rayon::max_num_threads());
        let (team, crew) = (Self { threads: helpers + 1, crew: PerProcess::new() }, Crew::start(helpers)?);
        team.crew.get(|_| crew);
        Ok(team)
    }
}

impl Crew {
    fn start(helpers: usize) -> io::Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|index| format!("pteron-{}", index + 1));
        let pool = (helpers > 0).then(|| builder.num_threads(helpers).build());
        Ok(Self::on(pool.transpose().map_err(io::Error::other)?))
    }

    fn on(pool: Option<rayon::ThreadPool>) -> Self {
        let helpers = pool.as_ref().map_or(0, rayon::ThreadPool::current_num_threads);
        let shared = Arc::new(Shared {
            workers: (0..=helpers).map(|_| Worker::default()).collect(),
            job: UnsafeCell::new(None),
            unfinished: AtomicUsize::new(0),
            panic: Mutex::new(None),
            stop: AtomicBool::new(false),
        });
        // Some systems allocate a mutex when it is first locked.
        drop(shared.panic.lock());
        if let Some(pool) = &pool {
            let shared = Arc::clone(&shared);
            pool.spawn_broadcast(move |context| shared.help(context.index() + 1));
        }
        // A thread allocates as it starts, which should not happen during a run.
        while shared.workers[1..].iter().any(|worker| worker.thread.get().is_none()) {
            thread::yield_now();
        }
        Self { shared, busy: AtomicBool::new(false), _pool: pool }
    }

    /// Runs tasks `first..first + count`. The caller holds `busy`.
    fn round(&self, first: usize, count: usize, task: Task<'_>) {
        let (shared, mode) = (&*self.shared, FloatMode::current());
        // SAFETY: no task is unfinished, so nobody reads `job`. The lifetime is erased only until this
        // function returns, which it does after the last call of `task`; nothing in it unwinds.
        unsafe {
            *shared.job.get() = Some((core::mem::transmute::<Task<'_>, Task<'static>>(task), first, mode))
        };
        shared.unfinished.store(count, Relaxed);
        let bound = |worker: usize| (count * worker).div_ceil(shared.workers.len()) as u32;
        for (index, worker) in shared.workers.iter().enumerate().rev() {
            let (start, end) = (bound(index), bound(index + 1));
            if start < end {
                worker.share.store(start | end << 16, SeqCst);
                if worker.parked.load(SeqCst) && worker.parked.swap(false, SeqCst) {
                    worker.wake();
                }
            }
        }
        shared.work(0);
        while !spin(|| shared.unfinished.load(Acquire) == 0) {
            thread::yield_now();
        }
    }
}

// SAFETY: an index is claimed by one successful atomic update, `round` waits until all are finished, panics are
// caught until then, and each thread has its own worker number.
unsafe impl Parallel for Team {
    fn threads(&self) -> usize {
        self.threads
    }

    fn run(&self, count: usize, task: Task<'_>) {
        if count <= 1 || self.threads == 1 {
            return Serial.run(count, task);
        }
        // A child that cannot start threads works alone.
        let crew = self.crew.get(|_| Crew::start(self.threads - 1).unwrap_or_else(|_| Crew::on(None)));
        if crew.busy.swap(true, Acquire) {
            return Serial.run(count, task);
        }
        for first in (0..count).step_by(ROUND) {
            crew.round(first, ROUND.min(count - first), task);
        }
        let payload = crew.shared.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        crew.busy.store(false, Release);
        if let Some(payload) = payload {
            panic::resume_unwind(payload);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.shared.stop.store(true, SeqCst);
        self.shared.workers.iter().for_each(Worker::wake);
    }
}

impl core::fmt::Debug for Team {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Team").field("threads", &self.threads()).finish()
    }
}
