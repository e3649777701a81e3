//! The demo backends, and what a backend or kernel of one's own is handed.

use std::sync::{Arc, Mutex};

use pteron::{
    Backend, Bytes, CompileSpec, Context, ErrorKind, InitContext, Limits, Options, Program, Registry, Result,
    Tensor, TensorMut, kernel, standard_registry,
};
use pteron_builder::model::Delegate;
use pteron_builder::{MethodBuilder, Spec};

use crate::common::{assert_close, assert_fails, both_paths, lowered, nested_total, run, vector};

fn compiled(operators: &[&str], spec: u8) -> Delegate {
    let record = |name| format!("op:demo::aten.{name}, numel:4, dtype:torch.float32<debug_handle>1#");
    let payload =
        format!("{}version:0#{}", operators.len(), operators.iter().map(record).collect::<String>());
    Delegate::new("BackendWithCompilerDemo", payload.into_bytes()).with_spec("max_value", [spec])
}

fn load(file: Vec<u8>) -> Result<pteron::Method> {
    Program::from_bytes(file)?.method("forward")
}

#[test]
fn the_composite_delegate_adds_and_a_kernel_multiplies() {
    let program =
        Program::from_bytes(&include_bytes!("../../models/demo/composite_delegate.pte")[..]).unwrap();
    let inputs = [&[1.0f32, 2.0, 3.0], &[4.0, 5.0, 6.0], &[2.0, 2.0, -1.0]]
        .map(|x| Tensor::new(x, [1, 3]).unwrap().into());
    for options in both_paths() {
        assert_eq!(run(&mut program.method_with("forward", &options).unwrap(), &inputs), [10.0, 14.0, -9.0]);
    }
}

#[test]
fn the_compiler_demo_runs_its_payloads() {
    let mut sine = load(lowered(compiled(&["sin.default"], 4), 1, &[2])).unwrap();
    assert_close(&run(&mut sine, &[vector(&[1.0f32, 3.0])]), &[5.0 / 6.0, -1.5]);
    let mut affine = load(lowered(compiled(&["mm.default", "add.Tensor"], 4), 3, &[2, 2])).unwrap();
    let x = Tensor::new(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]).unwrap().into();
    assert_eq!(run(&mut affine, &[x, x, x]), [8.0, 12.0, 18.0, 26.0]);
}

#[test]
fn a_payload_or_spec_that_a_backend_cannot_take_is_refused_at_load() {
    for (delegate, cause) in [
        (compiled(&["sin.default"], 5), "max_value"),
        (compiled(&["cos.default"], 1), "aten.cos.default"),
        (Delegate::new("BackendWithCompilerDemo", b"0version:1#".to_vec()), "version 1"),
        (Delegate::new("backend_demo", b"other".to_vec()), "basic_module_add"),
    ] {
        assert_fails(load(lowered(delegate, 1, &[2])), ErrorKind::Unsupported, cause);
    }
}

#[test]
fn programs_nest_as_deep_as_the_limit() {
    let mut limits = Limits::default();
    let mut deepest = load(nested_total(limits.max_nesting)).unwrap();
    assert_eq!(run(&mut deepest, &[vector(&[1.0f32, 2.0])]), [11.0, 22.0]);
    let too_deep = Program::from_bytes(nested_total(limits.max_nesting + 1)).unwrap();
    assert_fails(too_deep.method("forward"), ErrorKind::Limit, "nested more than 8 deep");
    limits.max_nesting += 1;
    too_deep.method_with("forward", &Options::new().limits(limits)).unwrap();
}

#[test]
fn a_backend_is_handed_its_bytes_and_specs() {
    struct Spy(Arc<Mutex<Vec<u8>>>);
    impl Backend for Spy {
        fn id(&self) -> &str {
            "Spy"
        }

        fn init(
            &self,
            _: &mut InitContext,
            processed: Bytes,
            specs: &[CompileSpec],
        ) -> Result<Box<dyn pteron::Delegate>> {
            *self.0.lock().unwrap() = [&processed, specs[0].key.as_bytes(), &specs[0].value].concat();
            pteron::bail!(Unsupported, "no device")
        }
    }
    let (seen, mut registry) = (Arc::default(), Registry::new());
    registry.add_backend(Spy(Arc::clone(&seen)));
    let file = lowered(Delegate::new("Spy", b"bytes, ".to_vec()).with_spec("key, ", "value"), 1, &[1]);
    let result =
        Program::from_bytes(file).unwrap().method_with("forward", &Options::new().registry(registry));
    assert_fails(result, ErrorKind::Unsupported, "delegate 0 (Spy) of `forward`: no device");
    assert_eq!(*seen.lock().unwrap(), b"bytes, key, value");
}

#[test]
fn a_kernel_of_ones_own_replaces_the_standard_one_on_both_paths() {
    fn sevens(_: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
        out.resize(x.shape())?;
        out.as_mut_slice()?.fill(7.0f32);
        Ok(())
    }
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([2]));
    let program = Program::from_bytes(m.build([(x + x).relu() + x]).unwrap()).unwrap();
    for options in both_paths() {
        let mut registry = standard_registry();
        registry.add_kernel(kernel!("aten::relu.out", sevens));
        let mut forward = program.method_with("forward", &options.registry(registry)).unwrap();
        assert_eq!(run(&mut forward, &[vector(&[1.0f32, -1.0])]), [8.0, 6.0]);
    }
}
