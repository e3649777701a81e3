//! The backward operators of Core ATen, which exported training graphs name.

mod layers;
mod norm;
mod pool;

family!(layers, norm, pool);

use crate::support::prelude::*;

fn expect_shape(gradient: &Tensor, shape: &[usize]) -> Result<()> {
    ensure!(
        gradient.shape() == shape,
        "a gradient of shape {:?} does not fit a result of {shape:?}",
        gradient.shape()
    );
    Ok(())
}

/// Has `add` make a gradient of `shape`, starting from zeros.
fn accumulate(
    cx: &Context,
    shape: &[usize],
    out: &mut TensorMut,
    add: &mut dyn FnMut(&mut [f64]) -> Result<()>,
) -> Result<()> {
    out.resize(shape)?;
    write(cx, out, |out: &mut [f64]| {
        out.fill(0.0);
        add(out)
    })
}

/// Which of the gradients of the input, the weight and the bias are wanted.
fn wanted(mask: &[bool]) -> Result<[bool; 3]> {
    mask.try_into().map_err(|_| error!("the output mask {mask:?} should have 3 entries"))
}
