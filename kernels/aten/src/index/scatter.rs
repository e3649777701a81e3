//! Operators that write along one axis at given indices.

use super::gather::Along;
use crate::support::prelude::*;

kernels! {
    "aten::scatter.src_out" => scatter,
    "aten::scatter.value_out" => scatter_value,
    "aten::scatter_add.out" => scatter_add,
    "aten::scatter_reduce.two_out" => scatter_reduce,
}

/// The corner of `source` that has the shape of `indices`.
fn corner<'a>(source: &Tensor<'a>, indices: &Tensor) -> Result<View<'a>> {
    let (has, wanted) = (source.shape(), indices.shape());
    if indices.numel() == 0 {
        return Ok(View::dense(&[], source.dtype(), Shape::new(&[0])?));
    }
    ensure!(
        has.len().max(1) == wanted.len().max(1)
            && (0..wanted.len()).all(|axis| wanted[axis] <= has.size(axis)),
        "indices of shape {wanted:?} do not fit a source of shape {has:?}"
    );
    Ok((0..has.len()).fold(view(source), |part, axis| part.slice(axis, 0, wanted.size(axis), 1)))
}

fn scatter(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    indices: Tensor,
    source: Tensor,
    out: TensorMut,
) -> Result<()> {
    overwrite(cx, &x, dim, &indices, &corner(&source, &indices)?, out)
}

fn scatter_value(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    indices: Tensor,
    value: Scalar,
    out: TensorMut,
) -> Result<()> {
    let (float, whole) = ([value.to_f64()], [value.to_i64()]);
    let value =
        if matches!(value, Scalar::Double(_)) { Tensor::new(&float, [])? } else { Tensor::new(&whole, [])? };
    overwrite(cx, &x, dim, &indices, &view(&value).broadcast(indices.shape())?, out)
}

fn overwrite(
    cx: &Context,
    x: &Tensor,
    dim: i64,
    indices: &Tensor,
    values: &View,
    mut out: TensorMut,
) -> Result<()> {
    reshape(cx, x, x.shape(), &mut out)?;
    let along = Along::new(cx, (x.shape(), &out.as_tensor().strides()), dim, indices)?;
    let (values, width, out) = (values.read_as(cx, out.dtype())?, out.dtype().size(), out.bytes_mut());
    by_width!(width, replace(&along, &values, out))
}

fn replace<const N: usize>(along: &Along, values: &[u8], out: &mut [u8]) -> Result<()> {
    along.update(out.as_chunks_mut::<N>().0, values.as_chunks().0, |element, value| *element = value)
}

fn scatter_add(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    indices: Tensor,
    source: Tensor,
    out: TensorMut,
) -> Result<()> {
    scatter_reduce(cx, x, dim, indices, source, "sum", true, out)
}

struct Scatter<'a> {
    along: Along<'a>,
    values: View<'a>,
    reduction: &'a str,
    include_self: bool,
}

fn scatter_reduce(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    indices: Tensor,
    source: Tensor,
    reduction: &str,
    include_self: bool,
    mut out: TensorMut,
) -> Result<()> {
    fn arithmetic<T: Number>(cx: &Context, job: &Scatter, out: &mut TensorMut) -> Result<()> {
        job.run(cx, if job.reduction == "prod" { T::times } else { T::plus }, out)
    }
    fn extreme<T: Real>(cx: &Context, job: &Scatter, out: &mut TensorMut) -> Result<()> {
        job.run(cx, if job.reduction == "amax" { T::larger } else { T::smaller }, out)
    }
    reshape(cx, &x, x.shape(), &mut out)?;
    let dense = Strided::dense((), x.dtype(), Shape::new(x.shape())?);
    let along = Along::new(cx, (x.shape(), &dense.strides), dim, &indices)?;
    let job = Scatter { along, values: corner(&source, &indices)?, reduction, include_self };
    match reduction {
        "sum" | "prod" | "mean" => {
            dispatch!(x.dtype(), f32 | f64 | i64 | Complex, arithmetic(cx, &job, &mut out))
        }
        "amax" | "amin" => dispatch!(x.dtype(), f32 | f64 | i64 | u64, extreme(cx, &job, &mut out)),
        _ => bail!("the reduction is \"{reduction}\", not sum, prod, mean, amax or amin"),
    }
}

impl Scatter<'_> {
    fn run<T: Number>(&self, cx: &Context, combine: fn(T, T) -> T, out: &mut TensorMut) -> Result<()> {
        let (values, dtype) = (self.values.read::<T>(cx)?, out.dtype());
        view_mut(out).update(cx, |out: &mut [T]| {
            if self.include_self && self.reduction == "sum" {
                return self.along.update(out, &values, |sum, value| *sum = sum.plus(value));
            }
            if self.include_self && self.reduction != "mean" {
                return self.along.pieces(&mut |first, offsets| {
                    let (pairs, out) = (offsets.iter().zip(&values[first..]), &mut *out);
                    pairs.for_each(|(&at, &value)| out[at] = combine(out[at], value));
                });
            }
            let mut counts = cx.scratch::<usize>(out.len())?;
            counts.fill(self.include_self.into());
            self.along.pieces(&mut |first, offsets| {
                for (&offset, &value) in offsets.iter().zip(&values[first..]) {
                    out[offset] = if counts[offset] == 0 { value } else { combine(out[offset], value) };
                    counts[offset] += 1;
                }
            })?;
            if self.reduction == "mean" {
                // A sum of narrow integers wraps before it is divided.
                let sum = |y: T| if T::DTYPE == DType::I64 { round_to(dtype, y) } else { y };
                out.iter_mut().zip(counts.iter()).for_each(|(y, &count)| *y = sum(*y).over(count.max(1)));
            }
            Ok(())
        })
    }
}
