//! A run allocates nothing after the first.

use pteron::{Program, Tensor, Value};
use pteron_testing::allocator::allocations;

use crate::common::{Example, NETWORKS, both_paths, fixture, large_network, nested_total, vector};

/// Makes the first call, then all the calls several times, on both paths and on one and two threads.
fn assert_settles(name: &str, program: &Program, method: &str, calls: &[[Value; 1]]) {
    for (path, options) in both_paths().into_iter().enumerate() {
        for threads in [1, 2] {
            let before_loading = allocations();
            let mut method = program.method_with(method, &options.clone().threads(threads)).unwrap();
            method.run(&calls[0]).unwrap();
            let before = allocations();
            assert!(before > before_loading, "the allocator does not count");
            for inputs in calls.iter().cycle().take(3 * calls.len()) {
                method.run(inputs).unwrap();
            }
            assert_eq!(allocations() - before, 0, "{name}, path {path}, {threads} threads");
        }
    }
}

#[test]
fn networks_whether_delegated_or_not() {
    for name in NETWORKS {
        let program = fixture(name);
        assert_settles(name, &program, "forward", &[Example::of(&program).inputs()]);
    }
}

#[test]
fn quantised_layers() {
    use crate::quantised::payloads::{FILTERS, SHAPE, dynamic_layers, static_layer};
    let input = [0.5f32; SHAPE[0] * SHAPE[1]];
    for file in [
        static_layer(FILTERS[1], 0.01, 3),
        dynamic_layers(FILTERS[1], false, 1),
        dynamic_layers(FILTERS[3], true, 1),
    ] {
        let program = Program::from_bytes(file).unwrap();
        assert_settles(
            "a quantised layer",
            &program,
            "forward",
            &[[Tensor::new(&input, SHAPE).unwrap().into()]],
        );
    }
}

#[test]
fn work_that_is_shared_between_threads() {
    let (program, x) = large_network();
    assert_settles("large", &program, "forward", &[[Tensor::new(&x, [1, 16, 24, 24]).unwrap().into()]]);
}

#[test]
fn shapes_that_grow_and_shrink() {
    let x = [0.5f32; 24];
    let calls = [2, 6, 1, 5].map(|rows| [Tensor::new(&x[..4 * rows], [rows, 4]).unwrap().into()]);
    for name in ["rows.portable", "rows.xnnpack"] {
        assert_settles(name, &fixture(name), "forward", &calls);
    }
}

#[test]
fn branches_loops_state_and_nested_programs() {
    assert_settles("cond", &fixture("cond"), "forward", &[[vector(&[1.0f32; 3])], [vector(&[-1.0f32; 3])]]);
    assert_settles(
        "map",
        &fixture("map"),
        "forward",
        &[[Tensor::new(&[0i64, 3, 1], [3, 1]).unwrap().into()]],
    );
    assert_settles("total", &fixture("total"), "add", &[[vector(&[1.0f32; 2])]]);
    assert_settles(
        "nested",
        &Program::from_bytes(nested_total(2)).unwrap(),
        "forward",
        &[[vector(&[1.0f32; 2])]],
    );
}
