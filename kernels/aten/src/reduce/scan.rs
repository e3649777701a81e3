//! Running sums, products and extremes.

use super::columns::BLOCK;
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
                for (x, row) in values[first * len..].chunks_exact(len).zip(out.chunks_exact_mut(len)) {
                    let mut total = x[0];
                    row[0] = total;
                    let rest = row[1..].iter_mut().zip(&x[1..]);
                    if product {
                        rest.for_each(|(y, &x)| (total, *y) = (total.times(x), total.times(x)));
                    } else {
                        rest.for_each(|(y, &x)| (total, *y) = (total.plus(x), total.plus(x)));
                    }
                }
            });
            Ok(())
        })
    }
    let (axis, dtype) = (AxisSet::of(&[dim], x.rank())?, out.dtype());
    out.resize(x.shape())?;
    with_cast(cx, &x, dtype, &mut |x| match lane_of(dtype) {
        DType::F32 if product => running_floats(cx, x, dim, 1.0, |a, b| a * b, &mut out),
        DType::F32 => running_floats(cx, x, dim, -0.0, |a, b| a + b, &mut out),
        _ => dispatch!(dtype, f64 | i64 | Complex, scan(cx, x, axis, product, &mut out)),
    })
}

/// The size of an axis, and the elements under one of its indices.
fn sizes(shape: &[usize], dim: i64) -> Result<[usize; 2]> {
    let axis = axis_of(dim, shape.len())?;
    Ok([shape.size(axis), volume(shape.get(axis + 1..).unwrap_or_default())])
}

/// Combines floats in f64, as PyTorch does, and several lines at once, since each result waits for the one before.
fn running_floats(
    cx: &Context,
    x: View,
    dim: i64,
    start: f64,
    combine: impl Fn(f64, f64) -> f64 + Sync,
    out: &mut TensorMut,
) -> Result<()> {
    fn rows<const N: usize>(x: &[f32], start: f64, combine: &impl Fn(f64, f64) -> f64, out: &mut [f32]) {
        let (len, mut totals) = (out.len() / N, [start; N]);
        let (mut x, mut out) = (x.chunks_exact(len), out.chunks_exact_mut(len));
        let mut rows: [_; N] =
            core::array::from_fn(|_| (x.next().unwrap_or_default(), out.next().unwrap_or_default()));
        for at in 0..len {
            for ((x, out), total) in rows.iter_mut().zip(&mut totals) {
                *total = combine(*total, x[at].into());
                out[at] = *total as f32;
            }
        }
    }
    let (values, [len, inner]) = (&*x.read::<f32>(cx)?, sizes(&x.shape, dim)?);
    write(cx, out, |out: &mut [f32]| {
        for_rows(cx.threads(), out, len * inner, len * inner, &|first, out| {
            let values = &values[first * len * inner..];
            if inner == 1 {
                for (x, out) in values.chunks(3 * len).zip(out.chunks_mut(3 * len)) {
                    if out.len() == 3 * len {
                        rows::<3>(x, start, &combine, out);
                    } else {
                        x.chunks(len)
                            .zip(out.chunks_mut(len))
                            .for_each(|(x, out)| rows::<1>(x, start, &combine, out));
                    }
                }
                return;
            }
            let mut totals = [start; BLOCK];
            for (x, out) in values.chunks(len * inner).zip(out.chunks_mut(len * inner)) {
                for column in (0..inner).step_by(BLOCK) {
                    let totals = &mut totals[..BLOCK.min(inner - column)];
                    totals.fill(start);
                    for (x, out) in x.chunks(inner).zip(out.chunks_mut(inner)) {
                        for ((total, &x), y) in totals.iter_mut().zip(&x[column..]).zip(&mut out[column..]) {
                            *total = combine(*total, x.into());
                            *y = *total as f32;
                        }
                    }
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
    let sizes = sizes(x.shape(), dim)?;
    values.resize(x.shape())?;
    indices.resize(x.shape())?;
    dispatch!(x.dtype(), f32 | f64 | i64 | u64, track(cx, &x, sizes, MAX, &mut values, &mut indices))
}

/// Of equal elements, the last wins.
fn track<T: Real>(
    cx: &Context,
    x: &Tensor,
    [len, inner]: [usize; 2],
    largest: bool,
    values: &mut TensorMut,
    indices: &mut TensorMut,
) -> Result<()> {
    let wins = |x: T, best: T| x.is_unordered() | if largest { x >= best } else { x <= best };
    let x = &*read::<T>(cx, x)?;
    write(cx, values, |values: &mut [T]| {
        write(cx, indices, |indices: &mut [i64]| {
            let results = values.chunks_exact_mut(len * inner).zip(indices.chunks_exact_mut(len * inner));
            for (x, (values, indices)) in x.chunks_exact(len * inner).zip(results) {
                if inner == 1 {
                    // A winner holds for a run, which is quick to find and to fill.
                    let mut start = 0;
                    while let Some((&best, rest)) = x[start..].split_first() {
                        let end = start + 1 + rest.iter().position(|&x| wins(x, best)).unwrap_or(rest.len());
                        values[start..end].fill(best);
                        indices[start..end].fill(start as i64);
                        start = end;
                    }
                    continue;
                }
                values[..inner].copy_from_slice(&x[..inner]);
                indices[..inner].fill(0);
                for row in 1..len {
                    let (best, values) = values[(row - 1) * inner..][..2 * inner].split_at_mut(inner);
                    let (places, indices) = indices[(row - 1) * inner..][..2 * inner].split_at_mut(inner);
                    let (before, after) = (best.iter().zip(&*places), values.iter_mut().zip(indices));
                    for ((&x, (&best, &place)), (value, index)) in
                        x[row * inner..].iter().zip(before).zip(after)
                    {
                        (*value, *index) = if wins(x, best) { (x, row as i64) } else { (best, place) };
                    }
                }
            }
            Ok(())
        })
    })
}
