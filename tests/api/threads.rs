//! One program on many threads, and one method on many threads.

use pteron::{Options, Tensor};
use pteron_testing::allocator::allocations;

use crate::common::{Example, NETWORKS, both_paths, fixture, large_network, run, vector};

#[test]
fn threads_that_share_a_program_get_the_single_thread_results() {
    for name in NETWORKS {
        let program = fixture(name);
        let example = Example::of(&program);
        let alone =
            run(&mut program.method_with("forward", &Options::new().threads(1)).unwrap(), &example.inputs());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let mut forward = program.method("forward").unwrap();
                    (0..50).for_each(|_| assert_eq!(run(&mut forward, &example.inputs()), alone));
                });
            }
        });
    }
}

#[test]
fn eight_threads_make_ten_thousand_runs_each_in_flat_memory() {
    let program = fixture("residual.xnnpack");
    let example = Example::of(&program);
    let alone =
        run(&mut program.method_with("forward", &Options::new().threads(1)).unwrap(), &example.inputs());
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                let (mut forward, inputs) = (program.method("forward").unwrap(), example.inputs());
                forward.run(&inputs).unwrap();
                let before = allocations();
                for _ in 0..10_000 {
                    assert!(forward.run(&inputs).unwrap()[0].as_slice::<f32>().unwrap() == alone);
                }
                assert_eq!(allocations(), before);
            });
        }
    });
}

#[test]
fn each_thread_has_its_own_state() {
    let program = fixture("total");
    let threads = [1.0f32, 2.0, 3.0, 4.0].map(|step| {
        let mut total = program.method("add").unwrap();
        std::thread::spawn(move || (0..200).fold(0.0, |_, _| run(&mut total, &[vector(&[step; 2])])[0]))
    });
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [210.0, 410.0, 610.0, 810.0]);
}

#[test]
fn results_do_not_depend_on_the_thread_count() {
    let (program, x) = large_network();
    let inputs = [Tensor::new(&x, [1, 16, 24, 24]).unwrap().into()];
    for options in both_paths() {
        let on = |threads| {
            run(&mut program.method_with("forward", &options.clone().threads(threads)).unwrap(), &inputs)
        };
        let alone = on(1);
        std::thread::scope(|scope| {
            for threads in [2, 2, 3, 7] {
                let (on, alone) = (&on, &alone);
                scope.spawn(move || assert!(on(threads) == *alone, "{threads} threads"));
            }
        });
    }
}
