//! The fully connected layer.

use super::fixed::{Levels, dot, int8, per_channel, rescale};
use crate::support::prelude::*;

kernels! {
    #[costly] "cortex_m::quantized_linear.out" => linear,
}

/// For processors with Helium the exporter gives `sums`, which stand for both the bias and the input's offset.
fn linear(
    _: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    sums: Option<Tensor>,
    offset: i64,
    weight_offset: i64,
    zero: i64,
    multipliers: &[i64],
    shifts: &[i64],
    max: i64,
    min: i64,
    mut out: TensorMut,
) -> Result<()> {
    let (last, depth, outputs) = match (x.shape(), weight.shape()) {
        ([leading @ .., k @ (1..)], [n, depth]) if k == depth => (leading.len(), *k, *n),
        (x, weight) => bail!("a weight of shape {weight:?} does not fit an input of shape {x:?}"),
    };
    ensure!(x.is_row_major() && weight.is_row_major(), Unsupported, "the operands are not row-major");
    let (rows, weights) =
        (int8("input", &x)?.chunks_exact(depth), int8("weight", &weight)?.chunks_exact(depth));
    let offset = if sums.is_some() { 0 } else { offset as i32 };
    let bias = per_channel("bias", sums.or(bias).as_ref(), outputs)?;
    let (&[multiplier], &[shift]) = (multipliers, shifts) else {
        bail!(Unsupported, "a linear layer takes one multiplier and one shift; quantise it per tensor");
    };
    let levels = Levels::new(zero, min, max)?;
    out.resize(&x.shape().with(last, outputs)?)?;
    for (out, x) in out.as_mut_slice::<i8>()?.chunks_exact_mut(outputs.max(1)).zip(rows) {
        let total = x.iter().fold(0i32, |sum, &x| sum.wrapping_add(x.into()).wrapping_add(offset));
        let start = total.wrapping_mul(weight_offset as i32);
        for (channel, (y, weights)) in out.iter_mut().zip(weights.clone()).enumerate() {
            let sum =
                dot(x, offset, weights).wrapping_add(start).wrapping_add(*bias.get(channel).unwrap_or(&0));
            *y = levels.of(rescale(sum, multiplier as i32, shift as i32));
        }
    }
    Ok(())
}
