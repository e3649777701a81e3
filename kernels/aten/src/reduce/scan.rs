//! Running sums, products and extremes.

use super::rows::Rows;
use super::sum::with_cast;
use crate::support::prelude::*;

kernels! {
    "aten::cummax.out" => running_extreme::<true>,
    "aten::cummin.out" => running_extreme::<false>,
    "aten::cumprod.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| running(cx, x, dim, true, out),
    "aten::cumsum.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| running(cx, x, dim, false, out),
}

fn running(cx: &Context, x: Tensor, dim: i64, product: bool, mut out: TensorMut) -> Result<()> {
    fn scan<T: Number>(
        cx: &Context,
        x: View,
        axis: AxisSet,
        product: bool,
        out: &mut TensorMut,
    ) -> Result<()> {
        let rows = Rows::<T>::new(cx, x, axis)?;
        let (values, len) = (rows.values(), rows.len);
        view_mut(out).move_last(axis).write(cx, |out: &mut [T]| {
            for_rows(cx.threads(), out, len, 2 * len, &|first, out| {
                out.copy_from_slice(&values[first * len..][..out.len()]);
                for row in out.chunks_exact_mut(len) {
                    let mut total = row[0];
                    for y in &mut row[1..] {
                        total = if product { total.times(*y) } else { total.plus(*y) };
                        *y = total;
                    }
                }
            });
            Ok(())
        })
    }
    let (axis, dtype) = (AxisSet::of(&[dim], x.rank())?, out.dtype());
    out.resize(x.shape())?;
    with_cast(cx, &x, dtype, &mut |x| match lane_of(dtype) {
        DType::F32 if !product => running_sum(cx, x, axis, &mut out),
        _ => dispatch!(dtype, f64 | i64 | Complex, scan(cx, x, axis, product, &mut out)),
    })
}

/// Sums floats in f64, as PyTorch does, and several rows at once, since each sum waits for the one before.
fn running_sum(cx: &Context, x: View, axis: AxisSet, out: &mut TensorMut) -> Result<()> {
    fn sum<const N: usize>(x: &[f32], out: &mut [f32]) {
        let (len, mut totals) = (out.len() / N, [-0.0; N]);
        let (mut x, mut out) = (x.chunks_exact(len), out.chunks_exact_mut(len));
        let mut rows: [_; N] =
            core::array::from_fn(|_| (x.next().unwrap_or_default(), out.next().unwrap_or_default()));
        for at in 0..len {
            for ((x, out), total) in rows.iter_mut().zip(&mut totals) {
                *total += f64::from(x[at]);
                out[at] = *total as f32;
            }
        }
    }
    let rows = Rows::<f32>::new(cx, x, axis)?;
    let (values, len) = (rows.values(), rows.len);
    view_mut(out).move_last(axis).write(cx, |out: &mut [f32]| {
        for_rows(cx.threads(), out, len, len, &|first, out| {
            for (x, out) in values[first * len..].chunks(3 * len).zip(out.chunks_mut(3 * len)) {
                if out.len() == 3 * len {
                    sum::<3>(x, out);
                } else {
                    x.chunks(len).zip(out.chunks_mut(len)).for_each(|(x, out)| sum::<1>(x, out));
                }
            }
        });
        Ok(())
    })
}

fn running_extreme<const MAX: bool>(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    mut values: TensorMut,
    mut indices: TensorMut,
) -> Result<()> {
    let axis = AxisSet::of(&[dim], x.rank())?;
    values.resize(x.shape())?;
    indices.resize(x.shape())?;
    dispatch!(x.dtype(), f64 | i64 | u64, track(cx, &x, axis, MAX, &mut values, &mut indices))
}

/// Of equal elements, the last wins.
fn track<T: Real>(
    cx: &Context,
    x: &Tensor,
    axis: AxisSet,
    largest: bool,
    values: &mut TensorMut,
    indices: &mut TensorMut,
) -> Result<()> {
    let rows = Rows::<T>::new(cx, view(x), axis)?;
    view_mut(values).move_last(axis).write(cx, |values: &mut [T]| {
        view_mut(indices).move_last(axis).write(cx, |indices: &mut [i64]| {
            for (start, row) in (0..).step_by(rows.len).zip(rows.values().chunks_exact(rows.len)) {
                let mut best = 0;
                for (index, &x) in row.iter().enumerate() {
                    if x.is_unordered() || if largest { x >= row[best] } else { x <= row[best] } {
                        best = index;
                    }
                    (values[start + index], indices[start + index]) = (row[best], best as i64);
                }
            }
            Ok(())
        })
    })
}
