//! Operators along axes.

use pteron_runtime::DimOrder;

use super::fixed::{Levels, int8};
use crate::support::prelude::*;

kernels! {
    "cortex_m::softmax.out" => softmax,
    "cortex_m::transpose.out" => transpose,
}

/// The result counts in 256ths. The multiplier and shift give the input's scale, with 26 more bits of fraction.
fn softmax(
    _: &mut Context,
    x: Tensor,
    dim: i64,
    _zero: Ignored,
    zero: i64,
    multiplier: i64,
    shift: i64,
    _least_difference: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let axis = axis_of(dim, x.rank())?;
    ensure!(
        axis + 1 >= x.rank() && x.is_row_major(),
        Unsupported,
        "softmax must be along the innermost axis"
    );
    let scale = libm::ldexpf(multiplier as i32 as f32, shift.clamp(-64, 64) as i32 - 31 - 26);
    let (levels, len) = (Levels::new(zero, -128, 127)?, x.shape().size(axis).max(1));
    out.resize(x.shape())?;
    for (x, out) in int8("input", &x)?.chunks_exact(len).zip(out.as_mut_slice::<i8>()?.chunks_exact_mut(len))
    {
        let largest = x.iter().copied().fold(i8::MIN, i8::max);
        let power = |&x: &i8| libm::expf((f32::from(x) - f32::from(largest)) * scale);
        let total: f32 = x.iter().map(power).sum();
        out.iter_mut().zip(x).for_each(|(y, x)| *y = levels.of(libm::rintf(power(x) / total * 256.0) as i32));
    }
    Ok(())
}

/// The same bytes under a permuted shape are a tensor in another dim order, which the core can already copy.
fn transpose(_: &mut Context, x: Tensor, dims: &[i64], mut out: TensorMut) -> Result<()> {
    let misfit = || error!("{dims:?} is not a permutation of {} axes", x.rank());
    let (mut shape, mut moved_to) = (Shape::default(), [MAX_RANK; MAX_RANK]);
    for (position, &dim) in dims.iter().enumerate() {
        let axis = axis_of(dim, x.rank())?;
        shape.push(x.shape().size(axis))?;
        moved_to[axis] = position;
    }
    let order = DimOrder::new(x.dim_order().axes(x.rank()).map(|axis| moved_to[axis]));
    let order = order.filter(|_| dims.len() == x.rank()).ok_or_else(misfit)?;
    out.copy_from(&Tensor::from_bytes(x.bytes(), x.dtype(), &*shape)?.with_dim_order(order)?)
}
