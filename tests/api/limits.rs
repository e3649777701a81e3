//! Limits, cancellation, and small files that ask for much.

use std::time::Duration;

use pteron::{Context, ErrorKind, Limits, Options, Program, Registry, Result, Tensor, TensorMut, kernel};
use pteron_builder::model::{self, Delegate};
use pteron_builder::{MethodBuilder, Spec, args};

use crate::common::{assert_fails, fixture, lowered, run, vector};

fn limited(change: impl FnOnce(&mut Limits)) -> Options {
    let mut limits = Limits::default();
    change(&mut limits);
    Options::new().limits(limits)
}

/// Halves its input until that is not above 1, which infinity never is.
fn halving() -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    m.build(m.while_loop([m.input(Spec::f32([1]))], |[x]| x.gt(1.0), |[x]| [x * 0.5])).unwrap()
}

/// The loop itself, and the loop inside a delegate.
fn loops() -> [Program; 2] {
    [halving(), lowered(Delegate::new("ExecutorBackend", halving()), 1, &[1])]
        .map(|pte| Program::from_bytes(pte).unwrap())
}

#[test]
fn fuel_and_the_timeout_end_an_endless_loop() {
    let timeout = |limits: &mut Limits| {
        (limits.loop_fuel, limits.timeout) = (u64::MAX, Some(Duration::from_millis(20)))
    };
    for program in loops() {
        for (options, cure) in
            [(limited(|limits| limits.loop_fuel = 1000), "loop_fuel"), (limited(timeout), "timeout")]
        {
            let mut method = program.method_with("forward", &options).unwrap();
            assert_fails(method.run(&[vector(&[f32::INFINITY])]), ErrorKind::Limit, cure);
        }
    }
}

#[test]
fn arenas_weights_and_scratch_share_one_allowance() {
    const KIB: u64 = 1024;
    let within = |kib: u64| limited(|limits| limits.max_memory = kib * KIB).threads(1);

    // 64 KiB each of input, output and packed weights.
    let m = MethodBuilder::new("forward");
    let y = m.input(Spec::f32([128, 128])).linear(m.constant(&[0.5f32; 128 * 128], [128, 128]), None);
    let layer = Program::from_bytes(m.build([y]).unwrap()).unwrap();
    assert_fails(layer.method_with("forward", &within(160)), ErrorKind::Limit, "max_memory");
    layer.method_with("forward", &within(300)).unwrap();

    fn greedy(cx: &mut Context, _: Tensor, buffers: i64, _: TensorMut) -> Result<()> {
        (0..buffers).map(|_| cx.scratch::<u8>(40 << 10)).collect::<Result<Vec<_>>>().map(drop)
    }
    let with_buffers = |buffers: i64| {
        let m = MethodBuilder::new("forward");
        let y = m.call("test::greedy.out", args![m.input(Spec::f32([1])), buffers], Spec::f32([1]));
        let mut registry = Registry::new();
        registry.add_kernel(kernel!("test::greedy.out", greedy));
        let mut method =
            Program::from_bytes(m.build([y])?)?.method_with("forward", &within(100).registry(registry))?;
        (0..3).try_for_each(|_| method.run(&[vector(&[1.0f32])]).map(drop))
    };
    with_buffers(2).unwrap();
    assert_fails(with_buffers(3), ErrorKind::Limit, "max_memory");
}

#[test]
fn another_thread_can_cancel_a_run_and_the_next_one_works() {
    for program in loops() {
        let mut method =
            program.method_with("forward", &limited(|limits| limits.loop_fuel = u64::MAX)).unwrap();
        let canceller = method.canceller();
        let thread = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(10));
            canceller.cancel();
        });
        assert_fails(method.run(&[vector(&[f32::INFINITY])]), ErrorKind::Cancelled, "cancelled");
        thread.join().unwrap();
        assert_eq!(run(&mut method, &[vector(&[6.0f32])]), [0.75]);
    }
}

#[test]
fn each_limit_at_load_names_itself() {
    let program = fixture("residual.xnnpack");
    let cases = [
        (limited(|limits| limits.max_memory = 100), "max_memory"),
        (limited(|limits| limits.max_values = 1), "max_values"),
        (limited(|limits| limits.max_rank = 3), "max_rank"),
    ];
    for (options, name) in cases {
        assert_fails(program.method_with("forward", &options), ErrorKind::Limit, name);
    }
}

#[test]
fn nested_calls_burn_fuel_without_any_loop() {
    let identity = MethodBuilder::new("forward");
    let mut pte = identity.build([identity.input(Spec::f32([1])).relu()]).unwrap();
    for _ in 0..6 {
        let mut program =
            model::Program::read(lowered(Delegate::new("ExecutorBackend", pte), 1, &[1])).unwrap();
        let call = program.methods[0].instructions[0].clone();
        program.methods[0].instructions = vec![call; 40];
        pte = program.to_bytes().unwrap();
    }
    let options = limited(|limits| limits.loop_fuel = 10_000);
    let mut method = Program::from_bytes(pte).unwrap().method_with("forward", &options).unwrap();
    assert_fails(method.run(&[vector(&[1.0f32])]), ErrorKind::Limit, "loop_fuel");
}

#[test]
fn one_long_list_cannot_be_named_without_end() {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([1]));
    let mut method = m.finish([m.call("aten::cat.out", args![vec![x; 5000], 0], Spec::f32([5000]))]).unwrap();
    method.instructions = vec![method.instructions[0].clone(); 5000];
    let program = Program::from_bytes(model::Program::new([method]).to_bytes().unwrap()).unwrap();
    assert_fails(program.method("forward"), ErrorKind::InvalidFile, "list items");
}

#[test]
fn memory_that_no_step_touches_is_not_counted() {
    let m = MethodBuilder::new("forward");
    let (x, total) = (m.input(Spec::f32([2])), m.state(&[10.0f32, 20.0], [2]));
    let sum = total + x;
    total.assign(sum);
    let mut method = m.finish([sum * 2.0]).unwrap();
    // Every tensor lies far from the others, in an arena that is larger than the default limit.
    for (index, value) in method.values.iter_mut().enumerate() {
        if let model::Value::Tensor(model::Tensor { allocation: Some(allocation), .. }) = value {
            allocation.offset = ((index as u64) << 30) + 4092;
        }
    }
    method.arena_sizes[1] = 1 << 40;
    let program = Program::from_bytes(model::Program::new([method]).to_bytes().unwrap()).unwrap();
    for optimize in [true, false] {
        let options = limited(|limits| limits.max_memory = 64 << 10).optimize(optimize);
        let mut method = program.method_with("forward", &options).unwrap();
        assert_eq!([1.0f32, 2.0].map(|x| run(&mut method, &[vector(&[x; 2])])), [[22.0, 42.0], [26.0, 46.0]]);
    }
}
