//! Lowers a program to a backend of our own, without Python. `examples/custom_backend.rs` explains backends.
//!
//! `cargo run -p pteron-tools --example custom_lowering`

use std::sync::Arc;

use pteron::{
    Args, Backend, Bytes, CompileSpec, Context, DType, Delegate, InitContext, Options, Result, Tensor, bail,
    standard_registry,
};
use pteron_builder::{MethodBuilder, Spec};
use pteron_tools::lower::{Grouping, Lowering, lower};
use pteron_tools::model::{Instruction, Method, Program};
use pteron_tools::verify::{Runnable, verify};

struct UnaryLowering;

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

impl Lowering for UnaryLowering {
    fn id(&self) -> &str {
        "UnaryBackend"
    }

    fn supports(&self, method: &Method, instruction: &Instruction) -> bool {
        function(method, instruction).is_some()
    }

    // A region can have several inputs and outputs, and this backend takes one of each.
    fn grouping(&self) -> Grouping {
        Grouping::Instruction
    }

    fn preprocess(&self, component: &Method, _: &[(String, Bytes)]) -> Result<Vec<u8>> {
        Ok(component
            .instructions
            .iter()
            .find_map(|step| function(component, step))
            .unwrap_or_default()
            .into())
    }
}

/// Runs what `UnaryLowering` writes.
struct UnaryBackend;

impl Backend for UnaryBackend {
    fn id(&self) -> &str {
        "UnaryBackend"
    }

    fn init(&self, _: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        match &*processed {
            b"sin" => Ok(Box::new(Unary(f32::sin))),
            b"exp" => Ok(Box::new(Unary(f32::exp))),
            _ => bail!(Unsupported, "the payload is neither sin nor exp"),
        }
    }
}

struct Unary(fn(f32) -> f32);

impl Delegate for Unary {
    fn input_count(&self) -> usize {
        1
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (x, mut out) = (args.tensor(0)?, args.output(1)?);
        out.resize(x.shape())?;
        for (y, &x) in out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
            *y = self.0(x);
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([4]));
    let lowered = lower(&Program::new([m.finish([x.sin().exp() + x])?]), &UnaryLowering, &[])?;
    assert_eq!(lowered.calls, 2);
    let file = lowered.program.to_bytes()?;

    let mut registry = standard_registry();
    registry.add_backend(UnaryBackend);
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
