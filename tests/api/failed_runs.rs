//! What a failed or cancelled run leaves behind.

use pteron::{DType, ErrorKind, Method, Program, Result, Tensor};
use pteron_builder::model::{self, Delegate};
use pteron_builder::{MethodBuilder, Spec, Var, args};

use crate::common::{assert_fails, both_paths, fixture, nested_total, run, vector};

const REFUSED: &str = "reset it, or restore";

/// Fails unless the index is 0, and otherwise gives [0, 0].
fn look_up<'m>(m: &'m MethodBuilder, index: Var<'m>) -> Var<'m> {
    m.constant(&[0.0f32; 2], [1, 2]).embedding(index).view([2])
}

/// Adds 1 to a total and gives that, unless the first index fails it beforehand or the second afterwards.
fn counting(name: &str, add_one: impl for<'m> Fn(&'m MethodBuilder, Var<'m>) -> Var<'m>) -> model::Method {
    let m = MethodBuilder::new(name);
    let [early, late] = [(); 2].map(|()| m.input(Spec::new(DType::I64, [1])));
    let sum = add_one(&m, look_up(&m, early) + 1.0);
    m.finish([sum + look_up(&m, late)]).unwrap()
}

fn add_to<'m>(total: Var<'m>, amount: Var<'m>) -> Var<'m> {
    let sum = total + amount;
    total.assign(sum);
    sum
}

fn program(methods: impl IntoIterator<Item = model::Method>) -> Program {
    Program::from_bytes(model::Program::new(methods).to_bytes().unwrap()).unwrap()
}

fn count(method: &mut Method, early: i64, late: i64) -> Result<f32> {
    Ok(method.run(&[vector(&[early]), vector(&[late])])?[0].as_slice::<f32>()?[0])
}

#[test]
fn only_a_failure_after_a_write_needs_a_reset_or_a_restore() {
    let own = counting("forward", |m, one| add_to(m.state(&[10.0f32; 2], [2]), one));
    let in_stage = counting("forward", |m, one| {
        m.delegate(Delegate::new("ExecutorBackend", nested_total(1)), args![one], [Spec::f32([2])])[0]
    });
    let m = MethodBuilder::new("forward");
    let inner = Delegate::new("ExecutorBackend", model::Program::new([own.clone()]).to_bytes().unwrap());
    let indices = [(); 2].map(|()| m.input(Spec::new(DType::I64, [1])).into());
    let all_nested = m.finish(m.delegate(inner, indices, [Spec::f32([2])])).unwrap();

    for program in [own, in_stage, all_nested].map(|method| program([method])) {
        for options in both_paths() {
            let method = &mut program.method_with("forward", &options).unwrap();
            assert_eq!(count(method, 0, 0).unwrap(), 11.0);
            assert_fails(count(method, 1, 0), ErrorKind::Execution, "embedding");
            let snapshot = method.snapshot().unwrap();
            assert_eq!(count(method, 0, 0).unwrap(), 12.0);

            assert_fails(count(method, 0, 1), ErrorKind::Execution, "embedding");
            (0..2).for_each(|_| assert_fails(count(method, 0, 0), ErrorKind::InvalidInput, REFUSED));
            assert_fails(method.snapshot().map(drop), ErrorKind::InvalidInput, REFUSED);
            method.restore(&snapshot).unwrap();
            assert_eq!(count(method, 0, 0).unwrap(), 12.0);

            count(method, 0, 1).unwrap_err();
            method.reset().unwrap();
            assert_eq!(count(method, 0, 0).unwrap(), 11.0);
        }
    }
}

#[test]
fn a_failure_in_one_method_stops_its_group() {
    let shared = |name| counting(name, |m, one| add_to(m.shared_state(Spec::f32([2]), 0), one));
    for options in both_paths() {
        let mut group = program(["a", "b"].map(shared)).method_group(&["a", "b"], &options).unwrap();
        let good = [vector(&[0i64]); 2];
        group.run("a", &[vector(&[1i64]), good[1]]).unwrap_err();
        group.run("b", &good).unwrap();
        group.run("a", &[good[0], vector(&[1i64])]).unwrap_err();
        for name in ["b", "a"] {
            assert_fails(group.run(name, &good), ErrorKind::InvalidInput, REFUSED);
        }
        group.reset().unwrap();
        for (name, total) in [("b", 1.0), ("a", 2.0)] {
            assert_eq!(group.run(name, &good).unwrap()[0].as_slice::<f32>().unwrap(), [total; 2]);
        }
    }
}

#[test]
fn a_position_that_the_cache_refuses_spoils_nothing() {
    let m = MethodBuilder::new("forward");
    let (token, position) = (m.input(Spec::f32([1, 1, 1, 2])), m.input(Spec::new(DType::I64, [1])));
    let cache = m.zeroed_state(Spec::f32([1, 2, 1, 2]));
    let position = m.call_scalar("aten::_local_scalar_dense", args![position]);
    m.call("llama::update_cache.out", args![token, cache, position], Spec::f32([1]));
    let mut method = program([m.finish([cache.copy()]).unwrap()]).method("forward").unwrap();
    let token = Tensor::new(&[1.0f32, 2.0], [1, 1, 1, 2]).unwrap().into();
    assert_fails(method.run(&[token, vector(&[2i64])]), ErrorKind::Execution, "do not fit the cache");
    assert_eq!(run(&mut method, &[token, vector(&[1i64])]), [0.0, 0.0, 1.0, 2.0]);
}

#[test]
fn a_reset_or_a_restore_withdraws_a_late_cancel() {
    let mut total = fixture("total").method("add").unwrap();
    let (snapshot, one) = (total.snapshot().unwrap(), [vector(&[1.0f32; 2])]);
    total.canceller().cancel();
    total.reset().unwrap();
    assert_eq!(run(&mut total, &one), [11.0, 21.0]);
    total.canceller().cancel();
    total.restore(&snapshot).unwrap();
    assert_eq!(run(&mut total, &one), [11.0, 21.0]);
}
