//! Runs a program that was lowered to a backend of our own. `custom_backend.py` exported it.
//!
//! `cargo run --example custom_backend`

use pteron::{
    Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Options, Program, Result, Tensor,
    bail, standard_registry,
};

/// Its payload names element-wise functions to apply in turn, such as `sin exp`.
pub struct ChainBackend;

impl Backend for ChainBackend {
    fn id(&self) -> &str {
        "ChainBackend"
    }

    // Called once for each delegate, when a method is loaded. The payload comes from a file, so it is checked.
    fn init(&self, _: &mut InitContext, processed: Bytes, _: &[CompileSpec]) -> Result<Box<dyn Delegate>> {
        let mut functions: Vec<fn(f32) -> f32> = Vec::new();
        for name in String::from_utf8_lossy(&processed).split_whitespace() {
            functions.push(match name {
                "sin" => f32::sin,
                "exp" => f32::exp,
                _ => bail!(Unsupported, "the function \"{name}\" is neither sin nor exp"),
            });
        }
        Ok(Box::new(Chain(functions)))
    }
}

struct Chain(Vec<fn(f32) -> f32>);

impl Delegate for Chain {
    fn input_count(&self) -> usize {
        1
    }

    // Inputs come first among the arguments, then outputs.
    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (x, mut out) = (args.tensor(0)?, args.output(1)?);
        out.resize(x.shape())?;
        for (y, &x) in out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
            *y = self.0.iter().fold(x, |x, function| function(x));
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let mut registry = standard_registry();
    registry.add_backend(ChainBackend);

    // The model is exp(sin(x)) + x. The sum was not lowered, so an ordinary kernel does it.
    let program = Program::from_bytes(&include_bytes!("custom_backend.pte")[..])?;
    let mut forward = program.method_with("forward", &Options::new().registry(registry))?;
    let x = [0.0f32, 1.0, 2.0, 3.0];
    let outputs = forward.run(&[Tensor::new(&x, [4])?.into()])?;
    let y: &[f32] = outputs[0].as_slice()?;
    println!("{y:?}");
    assert!(x.iter().zip(y).all(|(x, y)| (x.sin().exp() + x - y).abs() < 1e-6));
    Ok(())
}

#[test]
fn gives_the_right_answer() -> Result<()> {
    main()
}
