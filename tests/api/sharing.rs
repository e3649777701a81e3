//! Methods that were exported to share their buffers.

use pteron::{ErrorKind, MethodGroup, Options, Program};
use pteron_builder::{MethodBuilder, Spec, args, model};

use crate::common::{assert_fails, both_paths, fixture, run, vector};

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

#[test]
fn they_are_not_loaded_apart_but_instances_are() {
    let (program, one) = (fixture("shared_total"), [vector(&[1.0f32; 2])]);
    let mut instances = [(); 2].map(|()| program.method("add").unwrap());
    instances.iter_mut().for_each(|add| assert_eq!(run(add, &one), [1.0; 2]));
    assert_fails(program.clone().method("subtract"), ErrorKind::InvalidInput, "as a method group");
    let _group = program.method_group(&["add", "subtract"], &Options::new()).unwrap();
    fixture("shared_total").method("subtract").unwrap();
    drop(instances);
    assert_eq!(run(&mut program.method("subtract").unwrap(), &one), [-1.0; 2]);
}

/// `get` and `set` use a buffer that is far into the second arena, and `other` uses another.
fn accessors() -> Program {
    let buffer = |name, offset| {
        let m = MethodBuilder::new(name);
        let (x, buffer) = (m.input(Spec::f32([2])), m.shared_state(Spec::f32([2]), offset));
        if name == "set" {
            m.call_raw("aten::neg.out", args![x, buffer, buffer]);
        }
        let mut method = m.finish([if name == "set" { x.copy() } else { x + buffer }]).unwrap();
        method.arena_sizes[2] = 1 << 20;
        method
    };
    let methods = [buffer("get", 1 << 16), buffer("set", 1 << 16), buffer("other", 0)];
    Program::from_bytes(model::Program::new(methods).to_bytes().unwrap()).unwrap()
}

#[test]
fn only_methods_that_meet_in_a_buffer_are_refused() {
    let (program, options) = (accessors(), Options::new());
    let _loaded = ["get", "other"].map(|name| program.method(name).unwrap());
    assert_fails(program.method("set"), ErrorKind::InvalidInput, "`set` shares buffers with `get`");
    assert_fails(program.method_group(&["set", "other"], &options), ErrorKind::InvalidInput, "with `get`");
}

#[test]
fn what_one_method_only_writes_is_the_groups_state() {
    let call = |group: &mut MethodGroup, name: &str, x: f32| {
        group.run(name, &[vector(&[x; 2])]).unwrap()[0].as_slice::<f32>().unwrap()[0]
    };
    for options in both_paths() {
        let group = &mut accessors().method_group(&["other", "set", "get"], &options).unwrap();
        call(group, "set", 3.0);
        let snapshots = group.snapshot().unwrap();
        assert_eq!([call(group, "get", 0.0), call(group, "other", 0.0)], [-3.0, 0.0]);
        group.reset().unwrap();
        assert_eq!(call(group, "get", 0.0), 0.0);
        group.restore(&snapshots).unwrap();
        assert_eq!(call(group, "get", 0.0), -3.0);
    }
}

#[test]
fn a_group_has_one_random_sequence() {
    let drawing = |name| {
        let m = MethodBuilder::new(name);
        m.finish([m.call("aten::rand.out", args![vec![2i64]], Spec::f32([2]))]).unwrap()
    };
    let program =
        Program::from_bytes(model::Program::new(["a", "b"].map(drawing)).to_bytes().unwrap()).unwrap();
    let (mut alone, mut group) =
        (program.method("a").unwrap(), program.method_group(&["a", "b"], &Options::new()).unwrap());
    for name in ["a", "b", "a"] {
        assert_eq!(group.run(name, &[]).unwrap()[0].as_slice::<f32>().unwrap(), run(&mut alone, &[]));
    }
}
