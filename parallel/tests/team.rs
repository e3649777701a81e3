//! The promises of `Team`.
#![cfg(feature = "std")]

#[path = "../../tests/support/allocator.rs"]
mod allocator;

use std::sync::Barrier;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use pteron_parallel::{Parallel, Team, for_each_chunk};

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
