//! Runs a program that calls an operator of its own. `custom_kernel.py` exported it.
//!
//! `cargo run --example custom_kernel`

use pteron::{Context, Options, Program, Result, Tensor, TensorMut, kernel, standard_registry};

/// `example::shrink.out(Tensor x, float by, *, Tensor(a!) out)`: moves each element `by` towards zero.
///
/// The parameters' types are the signature: the loader checks every call against them.
fn shrink(_: &mut Context, x: Tensor, by: f64, mut out: TensorMut) -> Result<()> {
    pteron::ensure!(by >= 0.0, "`by` is {by}, but must not be negative");
    out.resize(x.shape())?;
    for (y, x) in out.as_mut_slice::<f32>()?.iter_mut().zip(x.as_slice::<f32>()?) {
        *y = x - x.clamp(-by as f32, by as f32);
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut registry = standard_registry();
    registry.add_kernel(kernel!("example::shrink.out", shrink));

    // The model is shrink(x + x, 1.5).
    let program = Program::from_bytes(&include_bytes!("custom_kernel.pte")[..])?;
    let mut forward = program.method_with("forward", &Options::new().registry(registry))?;
    let outputs = forward.run(&[Tensor::new(&[-2.0f32, -0.5, 0.5, 1.0], [4])?.into()])?;
    let y: &[f32] = outputs[0].as_slice()?;
    println!("{y:?}");
    assert_eq!(y, [-2.5, 0.0, 0.0, 0.5]);
    Ok(())
}

#[test]
fn gives_the_right_answer() -> Result<()> {
    main()
}
