//! Operators along axes.

use pteron_runtime::DimOrder;

use super::fixed::{Levels, int8};
use crate::support::prelude::*;

kernels! {
    "cortex_m::maximum.out" => |_: &mut Context, a: Tensor, b: Tensor, out: TensorMut| choose(a, b, i8::max, out),
    "cortex_m::minimum.out" => |_: &mut Context, a: Tensor, b: Tensor, out: TensorMut| choose(a, b, i8::min, out),
    // The amounts are in the order of the memory.
    #[layout_dependent] "cortex_m::pad.out" => pad,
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

/// Gives each element of `out` the `value` of its position.
fn tabulate(out: &mut TensorMut, value: &dyn Fn(&[usize]) -> i8) -> Result<()> {
    let (shape, strides) = (Shape::new(out.shape())?, out.as_tensor().strides());
    let mut position = shape;
    for (index, y) in out.data_mut::<i8>()?.iter_mut().enumerate() {
        (0..shape.len()).for_each(|axis| position[axis] = index / strides[axis] % shape[axis]);
        *y = value(&position);
    }
    Ok(())
}

fn choose(a: Tensor, b: Tensor, pick: fn(i8, i8) -> i8, mut out: TensorMut) -> Result<()> {
    out.resize(&broadcast(a.shape(), b.shape())?)?;
    let operands =
        [(&a, int8("first operand", &a)?, a.strides()), (&b, int8("second operand", &b)?, b.strides())];
    tabulate(&mut out, &|position| {
        let [a, b] = operands.each_ref().map(|(x, values, strides)| {
            let axes = x.shape().iter().zip(strides.iter()).zip(&position[position.len() - x.rank()..]);
            values[axes.map(|((size, stride), at)| at % size * stride).sum::<usize>()]
        });
        pick(a, b)
    })
}

/// There are four amounts on each side, whatever the rank. An image's are in the order of NHWC if it is channels-last.
fn pad(
    _: &mut Context,
    x: Tensor,
    before: &[i64],
    after: &[i64],
    fill: i64,
    mut out: TensorMut,
) -> Result<()> {
    let (rank, values, strides) = (x.rank(), int8("input", &x)?, x.strides());
    ensure!(
        rank <= 4 && before.len() == 4 && after.len() == 4,
        "shape {:?} cannot be padded by {before:?} and {after:?}",
        x.shape()
    );
    let arrange = |order: [usize; 4]| {
        let (mut shape, mut starts) = (Shape::new(x.shape())?, [0; 4]);
        for (axis, &entry) in order[4 - rank..].iter().enumerate() {
            starts[axis] = size_of_arg("the padding", before[entry])?;
            shape[axis] = shape[axis]
                .saturating_add(starts[axis])
                .saturating_add(size_of_arg("the padding", after[entry])?);
        }
        Ok::<_, pteron_runtime::Error>((shape, starts))
    };
    // With one channel or one pixel the layouts are the same, and exporters differ. The planned result tells.
    let (plain, is_last) =
        (arrange([0, 1, 2, 3])?, rank == 4 && super::elementwise::lies_in(&x, DimOrder::CHANNELS_LAST));
    let (shape, starts) = match is_last.then(|| arrange([0, 3, 1, 2])).transpose()? {
        Some(last) if same(&last.0, out.bounds()) || !same(&plain.0, out.bounds()) => last,
        _ => plain,
    };
    out.resize(&shape)?;
    tabulate(&mut out, &|position| {
        let offset = |axis: usize| {
            Some(position[axis].checked_sub(starts[axis]).filter(|&at| at < x.shape()[axis])? * strides[axis])
        };
        (0..rank).map(offset).sum::<Option<usize>>().map_or(fill as i8, |offset| values[offset])
    })
}
