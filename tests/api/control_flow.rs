//! Branches and loops.

use pteron::{ErrorKind, Limits, Program, Tensor};
use pteron_builder::{MethodBuilder, Spec};

use crate::common::{assert_fails, both_paths, fixture, run, vector};

#[test]
fn each_run_takes_its_own_branch() {
    for options in both_paths() {
        let mut forward = fixture("cond").method_with("forward", &options).unwrap();
        for _ in 0..2 {
            assert_eq!(run(&mut forward, &[vector(&[1.0f32, 2.0, 3.0])]), [2.0, 4.0, 6.0]);
            assert_eq!(run(&mut forward, &[vector(&[1.0f32, 2.0, -4.0])]), [0.0, 1.0, -5.0]);
        }
    }
}

#[test]
fn a_loop_starts_afresh_after_failing_halfway() {
    for options in both_paths() {
        let mut lookup = fixture("map").method_with("forward", &options).unwrap();
        let [good, bad] = [&[3i64, 0, 1], &[3, 4, 1]].map(|ids| [Tensor::new(ids, [3, 1]).unwrap().into()]);
        for _ in 0..2 {
            assert_eq!(run(&mut lookup, &good), [6.0, 7.0, 0.0, 1.0, 2.0, 3.0]);
            assert_fails(lookup.run(&bad), ErrorKind::Execution, "index 4 is out of range");
        }
    }
}

#[test]
fn an_endless_loop_runs_out_of_fuel() {
    let m = MethodBuilder::new("forward");
    let doubled = m.while_loop([m.input(Spec::f32([1]))], |[x]| x.lt(100.0), |[x]| [x + x]);
    let program = Program::from_bytes(m.build(doubled).unwrap()).unwrap();
    let mut limits = Limits::default();
    limits.loop_fuel = 1000;
    for options in both_paths() {
        let mut forward = program.method_with("forward", &options.limits(limits)).unwrap();
        assert_fails(forward.run(&[vector(&[0.0f32])]), ErrorKind::Limit, "loop_fuel");
        assert_eq!(run(&mut forward, &[vector(&[3.0f32])]), [192.0]);
    }
}
