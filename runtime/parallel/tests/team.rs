//! The promises of `Team`.
#![cfg(feature = "std")]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use pteron_parallel::{Parallel, Pool, Team, for_each_chunk};
use pteron_testing::allocator;

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

#[test]
fn each_index_runs_once_on_a_worker_of_its_own() {
    for threads in [0, 1, 2, 5] {
        let team = Team::new(threads).unwrap();
        let in_use: Vec<_> = (0..team.threads()).map(|_| AtomicBool::new(false)).collect();
        for count in (0..200).chain([70_000]) {
            let calls: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            team.run(count, &|index, worker| {
                assert!(!in_use[worker].swap(true, SeqCst));
                calls[index].fetch_add(1, SeqCst);
                in_use[worker].store(false, SeqCst);
            });
            assert!(calls.iter().all(|calls| calls.load(SeqCst) == 1));
        }
    }
}

#[test]
fn parked_helpers_wake_and_nobody_allocates() {
    let (team, together) = (Team::new(3).unwrap(), Barrier::new(3));
    let allocations = || {
        let total = AtomicUsize::new(0);
        team.run(3, &|_, _| {
            together.wait();
            total.fetch_add(allocator::allocations(), SeqCst);
        });
        total.into_inner()
    };
    let before = allocations();
    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(allocations(), before);
}

#[test]
fn nested_and_concurrent_calls_finish() {
    let (team, calls) = (Team::new(2).unwrap(), AtomicUsize::new(0));
    let nested = || team.run(40, &|_, _| team.run(5, &|_, _| _ = calls.fetch_add(1, SeqCst)));
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(nested)));
    assert_eq!(calls.into_inner(), 600);
}

#[test]
fn a_panic_reaches_the_caller_and_the_team_still_works() {
    let team = Team::new(2).unwrap();
    let payload = std::panic::catch_unwind(|| team.run(8, &|index, _| assert!(index != 6, "six")));
    assert_eq!(payload.unwrap_err().downcast_ref(), Some(&"six"));
    let mut data = [0; 7];
    for_each_chunk(&team, &mut data, 3, &|index, chunk| chunk.fill(index));
    assert_eq!(data, [0, 0, 0, 1, 1, 1, 2]);
}

#[test]
fn threads_that_ask_a_pool_at_once_get_one_value() {
    static POOL: Pool<u8, usize> = Pool::new();
    let (made, together) = (AtomicUsize::new(0), Barrier::new(4));
    let make = || {
        std::thread::sleep(Duration::from_millis(5));
        Ok::<_, ()>(Arc::new(made.fetch_add(1, SeqCst)))
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                together.wait();
                let value = POOL.get_or_make(0, make).unwrap();
                together.wait();
                assert_eq!(*value, 0);
            });
        }
    });
    assert_eq!(POOL.get_or_make(0, || Err(())), Err(()));
    assert_eq!(*POOL.get_or_make(0, make).unwrap(), 1);
}

#[test]
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn a_forked_child_has_helpers_and_waits_for_no_thread_of_its_parent() {
    static LOCK: pteron_parallel::fork::Lock<u8> = pteron_parallel::fork::Lock::new();
    static POOL: Pool<u8, u8> = Pool::new();
    let number = |key, value| POOL.get_or_make(key, || Ok::<_, ()>(Arc::new(value))).unwrap();
    let (team, kept, meeting) = (Team::new(2).unwrap(), number(1, 1), Barrier::new(2));
    let status = std::thread::scope(|scope| {
        // This thread holds all three across the fork.
        scope.spawn(|| {
            let _held = LOCK.lock();
            POOL.get_or_make(0, || {
                team.run(2, &|index, _| (0..2 * index).for_each(|_| _ = meeting.wait()));
                Err(())
            })
        });
        meeting.wait();
        // SAFETY: the child uses only what is under test and the allocator, and ends without unwinding.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: it only sets a timer, which ends a child that hangs.
            unsafe { libc::alarm(60) };
            let together = Barrier::new(2);
            team.run(2, &|_, _| _ = together.wait());
            let is_right = (*LOCK.lock(), *number(0, 5), *number(1, 5)) == (0, 5, *kept);
            // SAFETY: as above.
            unsafe { libc::_exit((!is_right).into()) }
        }
        meeting.wait();
        let mut status = -1;
        // SAFETY: it writes one integer.
        unsafe { libc::waitpid(child, &raw mut status, 0) };
        status
    });
    assert_eq!(status, 0);
}
