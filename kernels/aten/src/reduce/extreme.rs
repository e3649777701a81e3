//! Largest and smallest elements, and their positions. NaN beats every number, and the first of equals wins.

use super::columns::Columns;
use super::rows::{Rows, best, extreme};
use crate::support::prelude::*;

kernels! {
    "aten::amax.out" => over_dims::<true>,
    "aten::amin.out" => over_dims::<false>,
    #[blind_to_zero_signs] "aten::argmax.out" => arg::<true>,
    #[blind_to_zero_signs] "aten::argmin.out" => arg::<false>,
    "aten::max.dim_max" => with_indices::<true>,
    "aten::max.unary_out" => over_all::<true>,
    "aten::min.dim_min" => with_indices::<false>,
    "aten::min.unary_out" => over_all::<false>,
}

fn over_all<const MAX: bool>(cx: &mut Context, x: Tensor, out: TensorMut) -> Result<()> {
    find(cx, &x, AxisSet::ALL, false, MAX, (Some(out), None))
}

fn over_dims<const MAX: bool>(
    cx: &mut Context,
    x: Tensor,
    dims: &[i64],
    keep: bool,
    out: TensorMut,
) -> Result<()> {
    find(cx, &x, AxisSet::or_all(Some(dims), x.rank())?, keep, MAX, (Some(out), None))
}

fn arg<const MAX: bool>(
    cx: &mut Context,
    x: Tensor,
    dim: Option<i64>,
    keep: bool,
    out: TensorMut,
) -> Result<()> {
    find(cx, &x, AxisSet::or_all(Some(dim.as_slice()), x.rank())?, keep, MAX, (None, Some(out)))
}

fn with_indices<const MAX: bool>(
    cx: &mut Context,
    x: Tensor,
    dim: i64,
    keep: bool,
    values: TensorMut,
    indices: TensorMut,
) -> Result<()> {
    find(cx, &x, AxisSet::of(&[dim], x.rank())?, keep, MAX, (Some(values), Some(indices)))
}

/// The values and the indices, where they are wanted.
type Outs<'a, 'b> = (Option<TensorMut<'a>>, Option<TensorMut<'b>>);

fn find(cx: &Context, x: &Tensor, axes: AxisSet, keep: bool, largest: bool, outs: Outs) -> Result<()> {
    fn search<T: Real>(
        cx: &Context,
        x: &Tensor,
        axes: AxisSet,
        shape: &[usize],
        largest: bool,
        outs: Outs,
    ) -> Result<()> {
        let rows = Rows::<T>::new(cx, view(x), axes)?;
        if let Some(mut values) = outs.0 {
            values.resize(shape)?;
            rows.reduce(cx, &mut values, &|row| extreme(row, largest))?;
        }
        if let Some(mut indices) = outs.1 {
            indices.resize(shape)?;
            rows.reduce(cx, &mut indices, &|row| best(row, largest) as i64)?;
        }
        Ok(())
    }
    let shape = axes.reduce(x.shape(), keep)?;
    ensure!(axes.volume(x.shape()) > 0, "shape {:?} has no elements along the axes to reduce", x.shape());
    if lane_of(x.dtype()) == DType::F32
        && let (Some(mut out), None) = outs
    {
        out.resize(&shape)?;
        let columns = Columns::new(cx, view(x), axes)?;
        return write(cx, &mut out, |out: &mut [f32]| {
            // The least is the negative of the largest negative, so that one loop serves both.
            let sign = if largest { 0 } else { 1 << 31 };
            let larger = |a: f32, b: f32| if b > a || b.is_nan() { b } else { a };
            columns.fold(cx, out, f32::NEG_INFINITY, |x| f32::from_bits(x.to_bits() ^ sign), larger);
            out.iter_mut().for_each(|y| *y = f32::from_bits(y.to_bits() ^ sign));
            Ok(())
        });
    }
    dispatch!(x.dtype(), f32 | f64 | i64 | u64, search(cx, x, axes, &shape, largest, outs))
}
