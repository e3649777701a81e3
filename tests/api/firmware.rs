//! What firmware uses of `pteron-runtime`: its own memory for the arenas, and a registry of few operators.

use pteron::{ErrorKind, Registry, Tensor, standard_registry};
use pteron_runtime::{Kernel, Options, Program};

use crate::common::{Example, assert_fails, bytes, fixture, run, vector};

fn dirty(len: usize) -> &'static mut [u8] {
    vec![0xA5; len].leak()
}

fn load(name: &str) -> (Program, Options) {
    let mut options = Options::new(standard_registry());
    options.optimize = false;
    (Program::new(bytes(name)).unwrap(), options)
}

fn bytes_needed(program: &Program, method: &str, options: &Options) -> usize {
    let error = program.method_in(method, options, dirty(0)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
    error.to_string().split(' ').find_map(|word| word.parse().ok()).unwrap()
}

#[test]
fn the_bytes_that_the_error_asks_for_are_enough_at_any_address() {
    for name in ["residual.portable", "unplanned"] {
        let ((program, options), example) = (load(name), Example::of(&fixture(name)));
        let needed = bytes_needed(&program, "forward", &options);
        let message = format!("`forward` needs {needed} bytes of memory, but was given {}", needed - 1);
        assert_fails(program.method_in("forward", &options, dirty(needed - 1)), ErrorKind::Limit, &message);

        for memory in dirty(64 * (needed | 1)).chunks_mut(needed | 1) {
            let memory = &mut memory[..needed];
            let given = memory.as_ptr_range();
            let mut method = program.method_in("forward", &options, memory).unwrap();
            example.check(&mut method);
            let output = method.run(&example.inputs()).unwrap()[0].as_tensor().unwrap();
            assert!(given.contains(&output.bytes().as_ptr()));
        }
    }
}

#[test]
fn state_in_given_memory_starts_from_zero_and_can_be_reset() {
    let m = pteron_builder::MethodBuilder::new("forward");
    let spec = pteron_builder::Spec::f32([2]);
    let (x, total) = (m.input(spec.clone()), m.zeroed_state(spec));
    let sum = total + x;
    total.assign(sum);
    let mut registry = Registry::new();
    registry.add_kernels(pteron_aten::kernels());
    let program = Program::new(m.build([sum]).unwrap()).unwrap();
    let mut method = program.method_in("forward", &Options::new(registry), dirty(1000)).unwrap();
    for _ in 0..2 {
        assert_eq!(run(&mut method, &[vector(&[1.0f32, 2.0])]), [1.0, 2.0]);
        assert_eq!(run(&mut method, &[vector(&[1.0f32, 2.0])]), [2.0, 4.0]);
        method.reset().unwrap();
    }
}

#[test]
fn an_empty_registry_has_only_the_prim_operators_that_are_selected() {
    const KERNELS: [Kernel; 1] = pteron_aten::select(["executorch_prim::add.Scalar"]);
    let mut registry = Registry::empty();
    registry.add_kernels(KERNELS);
    assert_eq!(Vec::from_iter(registry.kernels().map(Kernel::name)), ["executorch_prim::add.Scalar"]);

    let mut choice = load("choice").0.method("forward", &Options::new(registry)).unwrap();
    for (condition, expected) in [([true], b"left"), ([false], b"else")] {
        let inputs = [Tensor::new(&condition, []).unwrap().into(), vector(b"left"), vector(b"else")];
        assert_eq!(choice.run(&inputs).unwrap()[0].as_slice::<u8>().unwrap(), expected);
    }
}
