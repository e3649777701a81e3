//! Mutable buffers: reset, snapshots, and who sees whose.

use std::collections::BTreeSet;

use pteron::{DType, ErrorKind, Method, Options, Program};
use pteron_builder::model::Delegate;
use pteron_builder::{MethodBuilder, Spec, Var, args};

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
fn methods_and_instances_are_independent() {
    let program = fixture("total");
    let [mut first, mut second, mut other] =
        ["add", "add", "subtract"].map(|name| program.method(name).unwrap());
    add(&mut first, 1.0);
    assert_eq!(add(&mut second, 2.0)[0], 12.0);
    assert_eq!(add(&mut other, 4.0)[0], 6.0);
    assert_eq!(add(&mut first, 1.0)[0], 12.0);
}

/// Writes a token at a position of a cache of 8 MB, and gives the cache's first token and its last.
fn cache(batch: usize) -> Program {
    let (m, length) = (MethodBuilder::new("forward"), (1 << 20) / batch);
    let (token, position) = (m.input(Spec::f32([2])), m.input(Spec::new(DType::I64, [1])));
    let cache = m.zeroed_state(Spec::f32([batch, length, 1, 2]));
    let position = m.call_scalar("aten::_local_scalar_dense", args![position]);
    let token = token.view([1, 1, 1, 2]).repeat(&[batch, 1, 1, 1]);
    m.call("llama::update_cache.out", args![token, cache, position], Spec::f32([1]));
    let ends =
        [0, length as i64 - 1].map(|at| cache.slice(1, at, at + 1).slice(0, batch as i64 - 1, batch as i64));
    Program::from_bytes(m.build([m.cat(&ends, 1)]).unwrap()).unwrap()
}

#[test]
fn snapshots_hold_only_what_was_written_and_fit_either_path() {
    for batch in [1, 2] {
        let (program, last) = (cache(batch), (1 << 20) / batch as i64 - 1);
        let [mut first, mut second] = both_paths().map(|path| program.method_with("forward", &path).unwrap());
        let write = |method: &mut Method, x: f32, at: i64| run(method, &[vector(&[x; 2]), vector(&[at])]);
        assert_eq!(first.snapshot().unwrap().byte_len(), 0);
        write(&mut first, 1.0, 0);
        let early = first.snapshot().unwrap();
        assert_eq!(write(&mut first, 2.0, last), [1.0, 1.0, 2.0, 2.0]);
        let late = first.snapshot().unwrap();
        assert!(early.byte_len() <= batch * 4096 && late.byte_len() <= 2 * batch * 4096);
        for method in [&mut first, &mut second] {
            method.restore(&late).unwrap();
            // What was restored counts as written.
            let again = method.snapshot().unwrap();
            method.restore(&early).unwrap();
            assert_eq!(write(method, 3.0, 1), [1.0, 1.0, 0.0, 0.0]);
            method.restore(&again).unwrap();
            assert_eq!(write(method, 3.0, 1), [1.0, 1.0, 2.0, 2.0]);
            method.reset().unwrap();
            assert_eq!(write(method, 3.0, 1), [0.0; 4]);
        }
    }
}

#[test]
fn an_unplanned_buffer_with_a_first_value_is_state() {
    let m = MethodBuilder::new("forward");
    // The file stores all three once. Only the name shows that the second is a view of the first.
    let (total, view) =
        (m.constant(&[1.0f32; 2], [2]).named("total"), m.constant(&[1.0f32; 2], [1, 2]).named("total"));
    let ones = m.constant(&[1.0f32; 2], [2]);
    let before = view.copy().view([2]);
    total.assign(total + m.input(Spec::f32([2])));
    let program = Program::from_bytes(m.build([before * 10.0 + ones]).unwrap()).unwrap();
    for options in both_paths() {
        let [mut first, mut second] = [(); 2].map(|()| program.method_with("forward", &options).unwrap());
        assert_eq!([2.0, 4.0, 0.0].map(|amount| add(&mut first, amount)[0]), [11.0, 31.0, 71.0]);
        first.reset().unwrap();
        assert_eq!([add(&mut first, 0.0), add(&mut second, 0.0)], [[11.0; 2]; 2]);
    }
}

#[test]
fn nested_programs_draw_from_the_outer_random_sequence() {
    fn draw(m: &MethodBuilder) -> Var<'_> {
        m.call("aten::rand.out", args![vec![2i64]], Spec::f32([2]))
    }
    let (flat, stage, staged) = ["forward"; 3].map(MethodBuilder::new).into();
    let flat = flat.build([flat.cat(&[draw(&flat), draw(&flat), draw(&flat)], 0)]).unwrap();
    let stage = Delegate::new("ExecutorBackend", stage.build([draw(&stage)]).unwrap());
    let call = || staged.delegate(stage.clone(), [], [Spec::f32([2])])[0];
    let staged = staged.build([staged.cat(&[call(), draw(&staged), call()], 0)]).unwrap();
    let load =
        |file| Program::from_bytes(file).unwrap().method_with("forward", &Options::new().seed(7)).unwrap();
    let (mut flat, mut staged) = (load(flat), load(staged));

    let expected = [(); 2].map(|()| run(&mut flat, &[]));
    assert_eq!(BTreeSet::from_iter(expected.concat().into_iter().map(f32::to_bits)).len(), 12);
    assert_eq!(run(&mut staged, &[]), expected[0]);
    let snapshot = staged.snapshot().unwrap();
    assert_eq!(run(&mut staged, &[]), expected[1]);
    staged.reset().unwrap();
    assert_eq!(run(&mut staged, &[]), expected[0]);
    staged.reset().and_then(|()| staged.restore(&snapshot)).unwrap();
    assert_eq!(run(&mut staged, &[]), expected[1]);
}

#[test]
fn a_constant_without_a_name_is_never_written() {
    let m = MethodBuilder::new("forward");
    let (x, ones) = (m.input(Spec::f32([2])), m.constant(&[1.0f32; 2], [2]));
    ones.assign(x);
    let program = Program::from_bytes(m.build([x + ones]).unwrap()).unwrap();
    for options in both_paths() {
        assert_fails(
            program.method_with("forward", &options),
            ErrorKind::InvalidFile,
            "writes to a constant",
        );
    }
}
