//! Operators on each element, and the conversions from and to float32.

use pteron_runtime::{DimOrder, Element};

use super::fixed::{Levels, int8, rescale};
use crate::support::prelude::*;

kernels! {
    "cortex_m::dequantize_per_tensor.out" => dequantize,
    #[blind_to_zero_signs] "cortex_m::quantize_per_tensor.out" => quantize,
    "cortex_m::quantized_activation.out" => look_up,
    // A value for each channel fits only a channels-last operand.
    #[layout_dependent] #[added(12, 11)] "cortex_m::quantized_add.out" => add,
    "cortex_m::quantized_div.out" => divide,
    #[layout_dependent] "cortex_m::quantized_mul.out" => multiply,
}

/// Whether the tensor's memory is as it would be in `order`. Axes of size 1 may be anywhere.
pub fn lies_in(tensor: &Tensor, order: DimOrder) -> bool {
    let long_axes =
        |order: DimOrder| order.axes(tensor.rank()).filter(|&axis| tensor.shape().size(axis) != 1);
    long_axes(tensor.dim_order()).eq(long_axes(order))
}

/// The elements of `out`, once it has the shape of `x` and is known to have its layout.
fn like<'a, T: Element>(x: &Tensor, out: &'a mut TensorMut) -> Result<&'a mut [T]> {
    out.resize(x.shape())?;
    ensure!(lies_in(x, out.dim_order()), Unsupported, "the input and the result have different dim orders");
    out.data_mut()
}

fn quantize(
    _: &mut Context,
    x: Tensor,
    scale: f64,
    zero: i64,
    min: i64,
    max: i64,
    _dtype: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    let factor = 1.0 / scale as f32;
    if out.dtype() == DType::I16 {
        let pairs = like::<i16>(&x, &mut out)?.iter_mut().zip(x.data::<f32>()?);
        pairs.for_each(|(y, &x)| *y = wide_level(x * factor, zero, [min as i16, max as i16]));
        return Ok(());
    }
    let levels = Levels::new(zero, min, max)?;
    for (y, &x) in like(&x, &mut out)?.iter_mut().zip(x.data::<f32>()?) {
        *y = levels.of(libm::rintf(x * factor) as i32);
    }
    Ok(())
}

fn dequantize(
    _: &mut Context,
    q: Tensor,
    scale: f64,
    zero: i64,
    _min: Ignored,
    _max: Ignored,
    _dtype: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    for (index, y) in like::<f32>(&q, &mut out)?.iter_mut().enumerate() {
        *y = level_at(&q, index)?.wrapping_sub(zero as i32) as f32 * scale as f32;
    }
    Ok(())
}

/// An element of int8 or int16, in memory order.
fn level_at(q: &Tensor, index: usize) -> Result<i32> {
    Ok(if q.dtype() == DType::I16 { q.data::<i16>()?[index].into() } else { int8("input", q)?[index].into() })
}

fn wide_level(real: f32, zero: i64, [min, max]: [i16; 2]) -> i16 {
    (libm::rintf(real) as i32).saturating_add(zero as i32).max(min.into()).min(max.into()) as i16
}

/// In int8 or int16. A divisor of zero gives zero.
fn divide(
    _: &mut Context,
    a: Tensor,
    a_zero: i64,
    b: Tensor,
    b_zero: i64,
    zero: i64,
    scale: f64,
    mut out: TensorMut,
) -> Result<()> {
    let fits =
        a.shape() == b.shape() && lies_in(&b, a.dim_order()) && [b.dtype(), out.dtype()] == [a.dtype(); 2];
    ensure!(
        fits,
        "operands of shapes {:?} and {:?} do not match in shape, dtype or dim order",
        a.shape(),
        b.shape()
    );
    let quotient = |index: usize, range: [i16; 2]| {
        let (a, b) = (
            level_at(&a, index)?.wrapping_sub(a_zero as i32),
            level_at(&b, index)?.wrapping_sub(b_zero as i32),
        );
        Ok::<_, pteron_runtime::Error>(wide_level(
            if b == 0 { 0.0 } else { a as f32 / b as f32 * scale as f32 },
            zero,
            range,
        ))
    };
    if a.dtype() == DType::I16 {
        let mut results = like::<i16>(&a, &mut out)?.iter_mut().enumerate();
        return results
            .try_for_each(|(index, y)| quotient(index, [i16::MIN, i16::MAX]).map(|level| *y = level));
    }
    let mut results = like::<i8>(&a, &mut out)?.iter_mut().enumerate();
    results.try_for_each(|(index, y)| quotient(index, [-128, 127]).map(|level| *y = level as i8))
}

fn look_up(_: &mut Context, x: Tensor, table: Tensor, mut out: TensorMut) -> Result<()> {
    let (values, table) = (int8("input", &x)?, int8("table", &table)?);
    ensure!(table.len() == 256, "the table has {} entries, not 256", table.len());
    like(&x, &mut out)?.iter_mut().zip(values).for_each(|(y, &x)| *y = table[usize::from(x as u8 ^ 0x80)]);
    Ok(())
}

fn centred(level: i8, zero: i64) -> i32 {
    i32::from(level).wrapping_sub(zero as i32)
}

/// The operands have one shape, or one of them has a value for each channel of the other.
fn combine(a: &Tensor, b: &Tensor, out: &mut TensorMut, function: &dyn Fn(i8, i8) -> i8) -> Result<()> {
    let (large, small) = if a.numel() < b.numel() { (b, a) } else { (a, b) };
    let fits = match (large.shape(), small.shape()) {
        (first, second) if first == second => lies_in(small, large.dim_order()),
        ([_, channels, _, _], [1, count, 1, 1]) => {
            channels == count && lies_in(large, DimOrder::CHANNELS_LAST)
        }
        _ => false,
    };
    ensure!(
        fits,
        "operands of shapes {:?} and {:?} do not match in shape or dim order",
        a.shape(),
        b.shape()
    );
    let pairs = int8("first operand", a)?.iter().cycle().zip(int8("second operand", b)?.iter().cycle());
    like(large, out)?.iter_mut().zip(pairs).for_each(|(y, (&a, &b))| *y = function(a, b));
    Ok(())
}

fn add(
    _: &mut Context,
    a: Tensor,
    a_zero: i64,
    a_multiplier: i64,
    a_shift: i64,
    b: Tensor,
    b_zero: i64,
    b_multiplier: i64,
    b_shift: i64,
    zero: i64,
    multiplier: i64,
    shift: i64,
    min: Option<i64>,
    max: Option<i64>,
    mut out: TensorMut,
) -> Result<()> {
    /// The bits of fraction that the exporter's multipliers expect the terms to have.
    const FRACTION: u32 = 20;
    let levels = Levels::new(zero, min.unwrap_or(-128), max.unwrap_or(127))?;
    combine(&a, &b, &mut out, &|a, b| {
        let a = rescale(centred(a, a_zero) << FRACTION, a_multiplier as i32, a_shift as i32);
        let b = rescale(centred(b, b_zero) << FRACTION, b_multiplier as i32, b_shift as i32);
        levels.of(rescale(a.wrapping_add(b), multiplier as i32, shift as i32))
    })
}

fn multiply(
    _: &mut Context,
    a: Tensor,
    a_zero: i64,
    b: Tensor,
    b_zero: i64,
    zero: i64,
    multiplier: i64,
    shift: i64,
    mut out: TensorMut,
) -> Result<()> {
    let levels = Levels::new(zero, -128, 127)?;
    combine(&a, &b, &mut out, &|a, b| {
        levels.of(rescale(
            centred(a, a_zero).wrapping_mul(centred(b, b_zero)),
            multiplier as i32,
            shift as i32,
        ))
    })
}
