//! Operators that keep the elements in order and change the shape.

use crate::support::prelude::*;

kernels! {
    "aten::squeeze_copy.dim_out" => |cx: &mut Context, x: Tensor, dim: i64, out: TensorMut| squeeze(cx, x, &[dim], out),
    "aten::squeeze_copy.dims_out" => squeeze,
    "aten::squeeze_copy.out" => |cx: &mut Context, x: Tensor, out: TensorMut| drop_ones(cx, x, AxisSet::ALL, out),
    "aten::unsqueeze_copy.out" => unsqueeze,
    "aten::view_as_complex_copy.out" => view_as_complex,
    "aten::view_as_real_copy.out" => view_as_real,
    "aten::view_copy.dtype_out" => view_dtype,
    "aten::view_copy.out" => view_copy,
}

fn view_copy(cx: &mut Context, x: Tensor, size: &[i64], mut out: TensorMut) -> Result<()> {
    reshape(cx, &x, &Shape::of_view(size, x.numel())?, &mut out)
}

fn squeeze(cx: &mut Context, x: Tensor, dims: &[i64], out: TensorMut) -> Result<()> {
    drop_ones(cx, x, AxisSet::of(dims, x.rank())?, out)
}

fn drop_ones(cx: &Context, x: Tensor, axes: AxisSet, mut out: TensorMut) -> Result<()> {
    // The rank was settled at export: a dynamic axis stays, even when it happens to be 1.
    let mut excess = x.rank().saturating_sub(out.shape().len());
    let mut shape = Shape::default();
    for (axis, &size) in x.shape().iter().enumerate() {
        if size == 1 && axes.has(axis) && excess > 0 {
            excess -= 1;
        } else {
            shape.push(size)?;
        }
    }
    reshape(cx, &x, &shape, &mut out)
}

fn unsqueeze(cx: &mut Context, x: Tensor, dim: i64, mut out: TensorMut) -> Result<()> {
    reshape(cx, &x, &x.shape().spliced(axis_of(dim, x.rank() + 1)?, 0, &[1])?, &mut out)
}

fn view_as_real(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    ensure!(x.dtype().is_complex(), "the tensor is {}, not complex", x.dtype());
    reinterpret(cx, &x, &x.shape().spliced(x.rank(), 0, &[2])?, &mut out)
}

fn view_as_complex(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let [shape @ .., 2] = x.shape() else { bail!("the last axis of shape {:?} must have size 2", x.shape()) };
    reinterpret(cx, &x, shape, &mut out)
}

fn view_dtype(cx: &mut Context, x: Tensor, _: Ignored, mut out: TensorMut) -> Result<()> {
    let last = x.rank().saturating_sub(1);
    let size = x.shape().size(last).saturating_mul(x.dtype().size()) / out.dtype().size();
    reinterpret(cx, &x, &x.shape().with(last, size)?, &mut out)
}

/// Gives `out` the bytes of `x`, in row-major order.
fn reinterpret(cx: &Context, x: &Tensor, shape: &[usize], out: &mut TensorMut) -> Result<()> {
    out.resize(shape)?;
    let (dtype, bytes) = (out.dtype(), view(x).read_as(cx, x.dtype())?);
    ensure!(bytes.len() == out.bytes_mut().len(), "{x:?} cannot be seen as {dtype} of shape {shape:?}");
    view_mut(out).write_as(cx, dtype, &mut |out| {
        out.copy_from_slice(&bytes);
        Ok(())
    })
}
