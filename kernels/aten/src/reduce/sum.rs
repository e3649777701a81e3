//! Sums, means, products and `any`. The out tensor's dtype stands for the `dtype` argument.

use super::columns::Columns;
use super::rows::{Rows, pairwise};
use crate::support::prelude::*;

kernels! {
    #[blind_to_zero_signs]
    "aten::any.all_out" => |cx: &mut Context, x: Tensor, out: TensorMut| any(cx, x, None, false, out),
    #[blind_to_zero_signs] "aten::any.dims_out" => any,
    #[blind_to_zero_signs] "aten::any.out" => |cx: &mut Context, x: Tensor, dim: i64, keep: bool, out: TensorMut| {
        any(cx, x, Some(&[dim]), keep, out)
    },
    "aten::mean.dtype_out" => |cx: &mut Context, x: Tensor, dtype: Ignored, out: TensorMut| {
        mean(cx, x, None, false, dtype, out)
    },
    "aten::mean.out" => mean,
    "aten::prod.int_out" => |cx: &mut Context, x: Tensor, dim: i64, keep: bool, _: Ignored, out: TensorMut| {
        product(cx, x, AxisSet::of(&[dim], x.rank())?, keep, out)
    },
    "aten::prod.out" => |cx: &mut Context, x: Tensor, _: Ignored, out: TensorMut| {
        product(cx, x, AxisSet::ALL, false, out)
    },
    "aten::sum.IntList_out" => sum,
}

fn sum(
    cx: &mut Context,
    x: Tensor,
    dims: Option<&[i64]>,
    keep: bool,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    total(cx, &x, dims, keep, false, out)
}

fn mean(
    cx: &mut Context,
    x: Tensor,
    dims: Option<&[i64]>,
    keep: bool,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    ensure!(Kind::of(out.dtype()) >= Kind::Float, "a mean cannot be {}; give a float dtype", out.dtype());
    total(cx, &x, dims, keep, true, out)
}

/// Calls `then` with `x` cast to `dtype`, as PyTorch does before it reduces.
pub(super) fn with_cast(
    cx: &Context,
    x: &Tensor,
    dtype: DType,
    then: &mut dyn FnMut(View) -> Result<()>,
) -> Result<()> {
    if x.dtype() == dtype || lane_of(dtype) == dtype {
        return then(view(x));
    }
    then(View::dense(&view(x).read_as(cx, dtype)?, dtype, Shape::new(x.shape())?))
}

fn total(
    cx: &Context,
    x: &Tensor,
    dims: Option<&[i64]>,
    keep: bool,
    mean: bool,
    mut out: TensorMut,
) -> Result<()> {
    fn add_up<T: Number>(
        cx: &Context,
        x: View,
        axes: AxisSet,
        mean: bool,
        out: &mut TensorMut,
    ) -> Result<()> {
        Rows::<T>::new(cx, x, axes)?.reduce(cx, out, &|row| {
            let sum = pairwise(row, |x| x);
            if mean { sum.over(row.len()) } else { sum }
        })
    }
    let (axes, dtype) = (AxisSet::or_all(dims, x.rank())?, out.dtype());
    out.resize(&axes.reduce(x.shape(), keep)?)?;
    with_cast(cx, x, dtype, &mut |x| match lane_of(dtype) {
        DType::F32 => total_f32(cx, x, axes, mean, &mut out),
        _ => dispatch!(dtype, f64 | i64 | Complex, add_up(cx, x, axes, mean, &mut out)),
    })
}

fn total_f32(cx: &Context, x: View, axes: AxisSet, mean: bool, out: &mut TensorMut) -> Result<()> {
    let Columns { values, len, inner } = Columns::new(cx, x, axes)?;
    write(cx, out, |out: &mut [f32]| {
        let reduce = if mean { compute::mean } else { compute::sum };
        reduce(Isa::current(), &values, [out.len() / inner, len, inner], out, cx.threads());
        Ok(())
    })
}

fn product(cx: &Context, x: Tensor, axes: AxisSet, keep: bool, mut out: TensorMut) -> Result<()> {
    fn multiply<T: Number>(cx: &Context, x: View, axes: AxisSet, out: &mut TensorMut) -> Result<()> {
        Rows::<T>::new(cx, x, axes)?.reduce(cx, out, &|row| row.iter().copied().fold(T::ONE, T::times))
    }
    out.resize(&axes.reduce(x.shape(), keep)?)?;
    let dtype = out.dtype();
    with_cast(cx, &x, dtype, &mut |x| {
        if lane_of(dtype) != DType::F32 {
            return dispatch!(dtype, f64 | i64 | Complex, multiply(cx, x, axes, &mut out));
        }
        let factors = Columns::new(cx, x, axes)?;
        write(cx, &mut out, |out: &mut [f32]| {
            if (factors.len, factors.inner) == (2, 1) {
                // Areas, from widths and heights. One product is rounded the same in f32.
                out.iter_mut().zip(factors.values.as_chunks().0).for_each(|(y, [a, b])| *y = a * b);
            } else {
                factors.fold(cx, out, 1.0, f64::from, |a, b| a * b);
            }
            Ok(())
        })
    })
}

/// Unlike in other reductions, an empty list of dims reduces nothing.
fn any(cx: &mut Context, x: Tensor, dims: Option<&[i64]>, keep: bool, mut out: TensorMut) -> Result<()> {
    let axes = dims.map_or(Ok(AxisSet::ALL), |dims| AxisSet::of(dims, x.rank()))?;
    out.resize(&axes.reduce(x.shape(), keep)?)?;
    let rows = Rows::<Flag>::new(cx, view(&x), axes)?;
    rows.reduce(cx, &mut out, &|row| Flag::from(row.iter().fold(0, |any, flag| any | flag) != 0))
}
