//! Lowers a program to a backend of our own, without Python. The backend is that of `examples/custom_backend.rs`.
//!
//! `cargo run -p pteron-tools --example custom_lowering`

#[path = "../../examples/custom_backend.rs"]
#[allow(dead_code)]
mod custom_backend;

use std::sync::Arc;

use pteron::{Bytes, DType, Options, Result, Tensor, standard_registry};
use pteron_builder::{MethodBuilder, Spec};
use pteron_tools::lower::{Grouping, Lowering, lower};
use pteron_tools::model::{Instruction, Method, Program};
use pteron_tools::verify::{Runnable, verify};

struct ChainLowering;

/// What the payload calls an instruction, if the backend can do it.
fn function(method: &Method, instruction: &Instruction) -> Option<&'static str> {
    let Instruction::Kernel { operator, args } = instruction else { return None };
    let is_plain = |&value: &usize| {
        method.tensor(value).is_some_and(|t| t.dtype == DType::F32 && t.dim_order.is_sorted())
    };
    match &**operator {
        _ if !args.iter().all(is_plain) => None,
        "aten::sin.out" => Some("sin"),
        "aten::exp.out" => Some("exp"),
        _ => None,
    }
}

impl Lowering for ChainLowering {
    fn id(&self) -> &str {
        "ChainBackend"
    }

    fn supports(&self, method: &Method, instruction: &Instruction) -> bool {
        function(method, instruction).is_some()
    }

    // A region can have several inputs and outputs, and this backend takes one of each.
    fn grouping(&self) -> Grouping {
        Grouping::Instruction
    }

    fn preprocess(&self, component: &Method, _: &[(String, Bytes)]) -> Result<Vec<u8>> {
        let names: Vec<&str> =
            component.instructions.iter().filter_map(|step| function(component, step)).collect();
        Ok(names.join(" ").into())
    }
}

fn main() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([4]));
    let lowered = lower(&Program::new([m.finish([x.sin().exp() + x])?]), &ChainLowering, &[])?;
    assert_eq!(lowered.calls, 2);
    let file = lowered.program.to_bytes()?;

    let mut registry = standard_registry();
    registry.add_backend(custom_backend::ChainBackend);
    let registry = Arc::new(registry);
    assert_eq!(verify(file.clone(), &Runnable::new(registry.clone())), []);

    let mut forward =
        pteron::Program::from_bytes(file)?.method_with("forward", &Options::new().registry(registry))?;
    let x = [0.0f32, 1.0, 2.0, 3.0];
    let y: &[f32] = forward.run(&[Tensor::new(&x, [4])?.into()])?[0].as_slice()?;
    println!("{y:?}");
    assert!(x.iter().zip(y).all(|(x, y)| (x.sin().exp() + x - y).abs() < 1e-6));
    Ok(())
}

#[test]
fn lowered_program_gives_the_right_answer() -> Result<()> {
    main()
}
