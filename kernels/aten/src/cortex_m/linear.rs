//! The fully connected layer, and products of two activations.

use super::fixed::{Levels, dot, int8, per_channel, rescale};
use crate::support::prelude::*;

kernels! {
    #[costly] #[added(7, 0)] "cortex_m::quantized_batch_matmul.out" => product,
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

/// The second operand is transposed, and each has an offset to add.
fn product(
    _: &mut Context,
    a: Tensor,
    a_offset: i64,
    b: Tensor,
    b_offset: i64,
    zero: i64,
    multiplier: i64,
    shift: i64,
    _scratch: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let (batch, rows, columns, depth) = match (a.shape(), b.shape()) {
        (&[batch, m, k], &[count, n, depth]) if (batch, k) == (count, depth) => (batch, m, n, k),
        (a, b) => bail!("shape {a:?} cannot be multiplied by the transpose of {b:?}"),
    };
    ensure!(a.is_row_major() && b.is_row_major(), Unsupported, "the operands are not row-major");
    let (a, b, levels) =
        (int8("first operand", &a)?, int8("second operand", &b)?, Levels::new(zero, -128, 127)?);
    out.resize(&[batch, rows, columns])?;
    for (index, y) in out.as_mut_slice::<i8>()?.iter_mut().enumerate() {
        let (a, b) = (
            &a[index / columns * depth..][..depth],
            &b[(index / columns / rows * columns + index % columns) * depth..],
        );
        let moved = |x: i8, offset: i64| i32::from(x).wrapping_add(offset as i32);
        let terms = a.iter().zip(b).map(|(&a, &b)| moved(a, a_offset).wrapping_mul(moved(b, b_offset)));
        *y = levels.of(rescale(terms.fold(0, i32::wrapping_add), multiplier as i32, shift as i32));
    }
    Ok(())
}
