//! Placement over several targets, and state that a target keeps for itself.

use std::sync::Arc;

use pteron::{Method, Options, Program, Tensor};
use pteron_builder::{MethodBuilder, Spec, Var, model};
use pteron_graph::{Op, Unary};
use pteron_testing::compare::steps_of;
use pteron_testing::tiny::Tiny;

fn program(body: impl for<'m> Fn(&'m MethodBuilder, Var<'m>) -> Var<'m>) -> Program {
    let m = MethodBuilder::new("forward");
    Program::from_bytes(m.build([body(&m, m.input(Spec::f32([2])))]).unwrap()).unwrap()
}

fn on(targets: impl IntoIterator<Item = Tiny>) -> Options {
    targets.into_iter().fold(Options::new(), |options, target| options.target(Arc::new(target)))
}

fn call(method: &mut Method, x: f32) -> Vec<f32> {
    method.run(&[Tensor::new(&[x; 2], [2]).unwrap().into()]).unwrap()[0].as_slice().unwrap().to_vec()
}

/// The steps that compute, after checking three runs against the plain path.
fn placed(program: &Program, options: &Options) -> Vec<String> {
    let mut methods = [options, &Options::new().optimize(false)]
        .map(|options| program.method_with("forward", options).unwrap());
    for x in [0.5, -1.0, 2.0] {
        let [found, expected] = methods.each_mut().map(|method| call(method, x));
        assert!(
            found.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5),
            "{found:?} is not {expected:?}"
        );
    }
    steps_of(program, options, &[2]).into_iter().filter(|name| name != "copy" && name != "move").collect()
}

#[test]
fn each_node_goes_to_the_first_target_that_takes_it() {
    let program = program(|_, x| ((x * x).tanh().sin() + x).softmax(0).sin());
    let sines = || Tiny { name: "sines", takes: |op| matches!(op, Op::Unary(Unary::Sin)), least: 1 };
    assert_eq!(placed(&program, &on([Tiny::default()])), ["tiny", "softmax", "tiny"]);
    assert_eq!(placed(&program, &on([Tiny::default(), sines()])), ["tiny", "softmax", "tiny"]);
    assert_eq!(
        placed(&program, &on([sines(), Tiny::default()])),
        ["tiny", "sines", "tiny", "softmax", "sines"]
    );
}

#[test]
fn a_stretch_that_does_not_pay_goes_back_to_the_cpu() {
    let program = program(|_, x| x.tanh().sin().softmax(0).sin());
    assert_eq!(placed(&program, &on([Tiny { least: 2, ..Tiny::default() }])), ["tiny", "softmax", "sin"]);
}

/// Adds its input's share of a softmax to a total, which is read before that part of the graph and written after it.
fn total<'m>(m: &'m MethodBuilder, x: Var<'m>) -> Var<'m> {
    let state = m.state(&[10.0f32, 20.0], [2]);
    #[allow(clippy::eq_op, reason = "the target cannot multiply by a number")]
    let shares = (state - state + x).softmax(0);
    state.assign(state + shares * x);
    state.copy()
}

#[test]
fn a_target_keeps_its_state_through_reset_snapshot_and_restore() {
    let (program, options) = (program(total), on([Tiny::default()]));
    assert_eq!(placed(&program, &options), ["tiny", "softmax", "tiny"]);
    let [mut method, mut other] = [(); 2].map(|()| program.method_with("forward", &options).unwrap());
    assert_eq!(call(&mut method, 2.0), [11.0, 21.0]);
    let snapshot = method.snapshot().unwrap();
    assert_eq!(call(&mut method, 4.0), [13.0, 23.0]);
    assert_eq!(call(&mut other, 0.0), [10.0, 20.0]);
    for method in [&mut method, &mut other] {
        method.restore(&snapshot).unwrap();
        assert_eq!(call(method, 6.0), [14.0, 24.0]);
        method.reset().unwrap();
        assert_eq!(call(method, 2.0), [11.0, 21.0]);
    }
}

#[test]
fn state_stays_on_the_cpu_with_all_its_users_if_one_must() {
    let program = program(|m, x| {
        let [first, second] = [1.0f32, 2.0].map(|number| m.state(&[number, 0.0], [2]));
        first.assign(first.softmax(0) + x.tanh());
        second.assign(second + first);
        second.copy()
    });
    let expected = ["softmax", "tiny", "aten::copy_", "add", "aten::copy_"];
    assert_eq!(placed(&program, &on([Tiny::default()])), expected);
}

#[test]
fn so_does_state_that_the_caller_or_another_region_sees() {
    let returned = program(|m, x| {
        let state = m.state(&[1.0f32, 2.0], [2]);
        state.assign(state + x);
        state
    });
    assert_eq!(placed(&returned, &on([Tiny::default()])), ["add", "aten::copy_"]);
    let branched = program(|m, x| {
        let state = m.state(&[1.0f32, 2.0], [2]);
        state.assign(state + x);
        m.cond(x.sum(&[0], false).gt(0.0), || [state.softmax(0)], || [x.copy()])[0]
    });
    // The condition needs nothing from a target, and so has moved to the front.
    let expected = ["aten::sum.IntList_out", "aten::gt.Scalar_out", "add", "aten::copy_"];
    assert_eq!(placed(&branched, &on([Tiny::default()]))[..4], expected);
}

#[test]
fn so_does_state_that_a_group_shares() {
    let method = |name| {
        let m = MethodBuilder::new(name);
        let (x, state) = (m.input(Spec::f32([2])), m.shared_state(Spec::f32([2]), 0));
        state.assign(state + x);
        m.finish([state.copy()]).unwrap()
    };
    let program =
        Program::from_bytes(model::Program::new(["a", "b"].map(method)).to_bytes().unwrap()).unwrap();
    let mut group = program.method_group(&["a", "b"], &on([Tiny::default()])).unwrap();
    let ones = [Tensor::new(&[1.0f32; 2], [2]).unwrap().into()];
    group.run("a", &ones).unwrap();
    assert_eq!(group.run("b", &ones).unwrap()[0].as_slice::<f32>().unwrap(), [2.0; 2]);
}
