//! Matrix products.

use crate::support::gemm::gemm;
use crate::support::prelude::*;

kernels! {
    #[costly] "aten::addmm.out" => addmm,
    #[costly] "aten::bmm.out" => bmm,
    #[costly] "aten::linear.out" => linear,
    #[costly] "aten::mm.out" => mm,
}

/// `alpha a b + beta bias`, of `[batch, m, k]` and `[batch, k, n]`.
struct Product<'a> {
    sizes: [usize; 4],
    /// Each operand in the order it is read in, and then the strides of its batch, rows and columns.
    operands: [(View<'a>, [usize; 3]); 2],
    bias: Option<View<'a>>,
    beta: Scalar,
    alpha: Scalar,
}

/// An operand of up to three axes, read in the order it lies in.
fn operand<'a>(x: &Tensor<'a>) -> (View<'a>, [usize; 3]) {
    let mut strides = [0; 3];
    strides[3 - x.rank()..].copy_from_slice(&x.strides());
    (view(x).permute(x.dim_order().axes(x.rank())), strides)
}

impl<'a> Product<'a> {
    fn new(a: &Tensor<'a>, b: &Tensor<'a>, rank: usize, out: &mut TensorMut) -> Result<Self> {
        let sizes = match (rank, a.shape(), b.shape()) {
            (2, &[m, k], &[depth, n]) if k == depth => [1, m, k, n],
            (3, &[batch, m, k], &[count, depth, n]) if k == depth && batch == count => [batch, m, k, n],
            (_, a, b) => bail!("shapes {a:?} and {b:?} cannot be multiplied as tensors of {rank} axes"),
        };
        out.resize(&[sizes[0], sizes[1], sizes[3]][3 - rank..])?;
        Ok(Self { sizes, operands: [operand(a), operand(b)], bias: None, beta: ONE, alpha: ONE })
    }

    fn run(&self, cx: &Context, out: &mut TensorMut) -> Result<()> {
        dispatch!(out.dtype(), f32 | f64 | i64 | Complex, multiply(cx, self, out))
    }
}

const ONE: Scalar = Scalar::Int(1);

fn mm(cx: &mut Context, a: Tensor, b: Tensor, mut out: TensorMut) -> Result<()> {
    Product::new(&a, &b, 2, &mut out)?.run(cx, &mut out)
}

fn bmm(cx: &mut Context, a: Tensor, b: Tensor, mut out: TensorMut) -> Result<()> {
    Product::new(&a, &b, 3, &mut out)?.run(cx, &mut out)
}

fn addmm(
    cx: &mut Context,
    bias: Tensor,
    a: Tensor,
    b: Tensor,
    beta: Scalar,
    alpha: Scalar,
    mut out: TensorMut,
) -> Result<()> {
    let product = Product::new(&a, &b, 2, &mut out)?;
    Product { bias: Some(view(&bias).broadcast(out.shape())?), beta, alpha, ..product }.run(cx, &mut out)
}

fn linear(
    cx: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    mut out: TensorMut,
) -> Result<()> {
    let (leading, k, n) = match (x.shape(), weight.shape()) {
        ([leading @ .., k], [n, depth]) if k == depth => (leading, *k, *n),
        (x, weight) => bail!("a weight of shape {weight:?} does not fit an input of shape {x:?}"),
    };
    out.resize(&x.shape().with(leading.len(), n)?)?;
    let (m, (weight, [_, rows, columns])) = (volume(leading), operand(&weight));
    let bias = bias.map(|bias| view(&bias).broadcast(&[m, n])).transpose()?;
    let operands = [(view(&x), [0, k, 1]), (weight, [0, columns, rows])];
    Product { sizes: [1, m, k, n], operands, bias, beta: ONE, alpha: ONE }.run(cx, &mut out)
}

fn multiply<T: Number>(cx: &Context, product: &Product, out: &mut TensorMut) -> Result<()> {
    let ([a, b], n) = (&product.operands, product.sizes[3]);
    write(cx, out, |out: &mut [T]| {
        gemm(cx, product.sizes, (&a.0.read(cx)?, a.1), (&b.0.read(cx)?, b.1), out)?;
        let Some(mut bias) = product.bias else { return Ok(()) };
        if bias.strides[0] == 0 {
            bias.shape[0] = 1;
        }
        let (alpha, beta, bias) = (T::of(product.alpha), T::of(product.beta), &*bias.read::<T>(cx)?);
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
