//! Matrix products.

use crate::support::gemm::gemm;
use crate::support::prelude::*;

kernels! {
    "aten::addmm.out" => addmm,
    "aten::bmm.out" => |cx: &mut Context, a: Tensor, b: Tensor, out: TensorMut| product(cx, &a, &b, 3, None, out),
    "aten::mm.out" => |cx: &mut Context, a: Tensor, b: Tensor, out: TensorMut| product(cx, &a, &b, 2, None, out),
}

/// Turns a product `y` into `alpha y + beta bias`.
struct Addend<'a> {
    bias: Tensor<'a>,
    beta: Scalar,
    alpha: Scalar,
}

fn addmm(
    cx: &mut Context,
    bias: Tensor,
    a: Tensor,
    b: Tensor,
    beta: Scalar,
    alpha: Scalar,
    out: TensorMut,
) -> Result<()> {
    product(cx, &a, &b, 2, Some(&Addend { bias, beta, alpha }), out)
}

fn product(
    cx: &Context,
    a: &Tensor,
    b: &Tensor,
    rank: usize,
    addend: Option<&Addend>,
    mut out: TensorMut,
) -> Result<()> {
    let sizes = match (rank, a.shape(), b.shape()) {
        (2, &[m, k], &[depth, n]) if k == depth => [1, m, k, n],
        (3, &[batch, m, k], &[count, depth, n]) if k == depth && batch == count => [batch, m, k, n],
        (_, a, b) => bail!("shapes {a:?} and {b:?} cannot be multiplied as tensors of {rank} axes"),
    };
    out.resize(&[sizes[0], sizes[1], sizes[3]][3 - rank..])?;
    dispatch!(out.dtype(), f32 | f64 | i64 | Complex, multiply(cx, a, b, sizes, addend, &mut out))
}

/// A tensor's elements in the order they lie in, with the strides of the batch, the rows and the columns.
fn matrices<'a, T: Number>(cx: &Context<'a>, x: &Tensor<'a>) -> Result<(Values<'a, T>, [usize; 3])> {
    let mut strides = [0; 3];
    strides[3 - x.rank()..].copy_from_slice(&x.strides());
    Ok((view(x).permute(x.dim_order().axes(x.rank())).read(cx)?, strides))
}

fn multiply<T: Number>(
    cx: &Context,
    a: &Tensor,
    b: &Tensor,
    sizes: [usize; 4],
    addend: Option<&Addend>,
    out: &mut TensorMut,
) -> Result<()> {
    let (a, b) = (matrices::<T>(cx, a)?, matrices::<T>(cx, b)?);
    write(cx, out, |out: &mut [T]| {
        gemm(cx, sizes, (&a.0, a.1), (&b.0, b.1), out)?;
        let (Some(addend), [_, m, _, n]) = (addend, sizes) else { return Ok(()) };
        let (alpha, beta, mut bias) =
            (T::of(addend.alpha), T::of(addend.beta), view(&addend.bias).broadcast(&[m, n])?);
        if bias.strides[0] == 0 {
            bias.shape[0] = 1;
        }
        let bias = &*bias.read::<T>(cx)?;
        for_rows(cx.threads(), out, n, n / 4 + 1, &|first, rows| {
            for (index, row) in (first..).zip(rows.chunks_exact_mut(n)) {
                let pairs = row.iter_mut().zip(if bias.len() == n { bias } else { &bias[index * n..] });
                // A factor of zero leaves out its term, NaNs and all.
                match (alpha == T::ZERO, beta == T::ZERO) {
                    (false, false) => pairs.for_each(|(y, bias)| *y = y.times(alpha).plus(bias.times(beta))),
                    (false, true) => pairs.for_each(|(y, _)| *y = y.times(alpha)),
                    (true, false) => pairs.for_each(|(y, bias)| *y = bias.times(beta)),
                    (true, true) => pairs.for_each(|(y, _)| *y = T::ZERO),
                }
            }
        });
        Ok(())
    })
}
