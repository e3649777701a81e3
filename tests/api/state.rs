//! Mutable buffers: reset, snapshots, and who sees whose.

use pteron::{ErrorKind, Method, MethodGroup, Program};

use crate::common::{assert_fails, both_paths, fixture, nested_total, run, vector};

fn add(method: &mut Method, amount: f32) -> Vec<f32> {
    run(method, &[vector(&[amount; 2])])
}

/// Totals that start at [10, 20]: as exported, and inside delegates.
fn totals() -> [(Program, &'static str); 2] {
    [(fixture("total"), "add"), (Program::from_bytes(nested_total(2)).unwrap(), "forward")]
}

#[test]
fn state_carries_over_until_it_is_reset() {
    for ((program, name), options) in totals().iter().flat_map(|total| both_paths().map(|path| (total, path)))
    {
        let mut total = program.method_with(name, &options).unwrap();
        assert_eq!(add(&mut total, 1.0), [11.0, 21.0]);
        assert_eq!(add(&mut total, 2.0), [13.0, 23.0]);
        total.reset().unwrap();
        assert_eq!(add(&mut total, 1.0), [11.0, 21.0]);
    }
}

#[test]
fn a_snapshot_can_be_restored_often_and_into_another_instance() {
    for ((program, name), options) in totals().iter().flat_map(|total| both_paths().map(|path| (total, path)))
    {
        let [mut first, mut second] = [(); 2].map(|()| program.method_with(name, &options).unwrap());
        add(&mut first, 5.0);
        let snapshot = first.snapshot().unwrap();
        add(&mut first, 100.0);
        for _ in 0..2 {
            for method in [&mut first, &mut second] {
                method.restore(&snapshot).unwrap();
                assert_eq!(add(method, 1.0), [16.0, 26.0]);
            }
        }
    }
}

#[test]
fn a_snapshot_of_another_method_is_refused() {
    let mut total = fixture("total").method("add").unwrap();
    let foreign = fixture("cond").method("forward").unwrap().snapshot().unwrap();
    assert_fails(total.restore(&foreign), ErrorKind::InvalidInput, "another method");
    assert_eq!(add(&mut total, 1.0), [11.0, 21.0]);
}

#[test]
fn methods_and_instances_are_independent_even_if_exported_to_share() {
    for (name, start) in [("total", 10.0), ("shared_total", 0.0)] {
        let program = fixture(name);
        let [mut first, mut second, mut other] =
            ["add", "add", "subtract"].map(|name| program.method(name).unwrap());
        add(&mut first, 1.0);
        assert_eq!(add(&mut second, 2.0)[0], start + 2.0);
        assert_eq!(add(&mut other, 4.0)[0], start - 4.0);
        assert_eq!(add(&mut first, 1.0)[0], start + 2.0);
    }
}

#[test]
fn a_group_shares_its_buffers() {
    let call = |group: &mut MethodGroup, name: &str, amount: f32| {
        group.run(name, &[vector(&[amount; 2])]).unwrap()[0].as_slice::<f32>().unwrap()[0]
    };
    for options in both_paths() {
        let mut group = fixture("shared_total").method_group(&["add", "subtract"], &options).unwrap();
        assert_eq!(call(&mut group, "add", 5.0), 5.0);
        let snapshots = group.snapshot().unwrap();
        assert_eq!(call(&mut group, "subtract", 2.0), 3.0);
        group.restore(&snapshots).unwrap();
        assert_eq!(call(&mut group, "subtract", 1.0), 4.0);
        group.reset().unwrap();
        assert_eq!(call(&mut group, "add", 1.0), 1.0);
    }
}
