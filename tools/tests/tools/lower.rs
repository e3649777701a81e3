use pteron_builder::{MethodBuilder, Spec};
use pteron_tools::lower::{Lowered, built_in, lower};
use pteron_tools::model::{Instruction, Program};

use crate::{load, results, tangled};

fn lowered(program: &Program, id: &str) -> Lowered {
    let lowered = lower(program, built_in(id).unwrap(), &[("key".into(), b"value".to_vec().into())]).unwrap();
    assert_eq!(results(&lowered.program), results(program), "{id}");
    lowered
}

#[test]
fn only_plain_sums_go_to_the_demo_backend() {
    // Of five sums, two broadcast. The others read state, a constant, and one view twice.
    let lowered = lowered(&tangled(), "backend_demo");
    assert_eq!((lowered.instructions, lowered.calls), (3, 3));
    let method = load(&lowered.program);
    let delegate = &method.meta().delegates()[0];
    assert_eq!((&*delegate.processed, &*delegate.specs[0].value), (&b"basic_module_add"[..], &b"value"[..]));
}

#[test]
fn all_but_the_update_of_state_is_nested() {
    let program = tangled();
    let once = lowered(&program, "ExecutorBackend");
    assert_eq!((once.instructions + 1, once.calls), (program.methods[0].instructions.len(), 2));
    lowered(&once.program, "ExecutorBackend");
}

#[test]
fn the_bodies_of_branches_and_loops_are_lowered() {
    let m = MethodBuilder::new("forward");
    let (x, start) = (m.input(Spec::f32([3, 2]).dynamic()), m.constant(&[1.0f32, 2.0], [2]));
    let twice = start + start;
    let [sum] = m.repeat(x.sym_size(0), [start], |i, [sum]| [(sum + twice).sin() * x.select(0, i)]);
    let [y] = m.cond(x.sym_size(0).gt(1), || [sum + twice], || [sum.cos().exp()]);
    let program = Program::new([m.finish([y, m.map(x, |row| row * y)]).unwrap()]);
    let nested = lowered(&program, "ExecutorBackend").program;
    let is_arithmetic = |step: &Instruction| matches!(step, Instruction::Kernel { operator, .. } if ["aten::sin.out", "aten::exp.out", "aten::mul.out"].contains(&&**operator));
    assert!(!nested.methods[0].instructions.iter().any(is_arithmetic));
    assert_eq!(lowered(&program, "backend_demo").calls, 3);
}
