//! Distances between rows.

use crate::support::prelude::*;

kernels! {
    #[costly] #[blind_to_zero_signs] "aten::_cdist_forward.out" => cdist,
    #[costly] #[blind_to_zero_signs] "aten::_pdist_forward.out" => pdist,
}

fn distance(a: &[f64], b: &[f64], p: f64) -> f64 {
    let gaps = a.iter().zip(b).map(|(a, b)| (a - b).abs());
    match p {
        0.0 => gaps.fold(0.0, |sum, gap| sum + gap.ceil().smaller(1.0)),
        1.0 => gaps.fold(0.0, f64::plus),
        2.0 => gaps.fold(0.0, |sum, gap| sum + gap * gap).sqrt(),
        f64::INFINITY => gaps.fold(0.0, f64::larger),
        _ => gaps.fold(0.0, |sum, gap| sum + gap.powf(p)).powf(1.0 / p),
    }
}

fn cdist(cx: &mut Context, a: Tensor, b: Tensor, p: f64, _: Ignored, mut out: TensorMut) -> Result<()> {
    ensure!(p >= 0.0, "p is {p}, but must not be negative");
    let (batch, m, n, len) = match (a.shape(), b.shape()) {
        ([first @ .., m, len], [second @ .., n, other]) if len == other => {
            (broadcast(first, second)?, *m, *n, *len)
        }
        (a, b) => bail!("shapes {a:?} and {b:?} are not matrices with rows of one length"),
    };
    out.resize(&batch.spliced(batch.len(), 0, &[m, n])?)?;
    // Where each matrix starts, so that a batch is not broadcast in memory.
    let starts = |x: &Tensor| -> Result<Walk> {
        let dense = View::dense(&[], x.dtype(), Shape::new(x.shape())?).splice(x.rank() - 2, 2, &[], &[])?;
        Ok(Walk::new(&batch, &dense.broadcast(&batch)?.strides))
    };
    let (starts, a, b) = ([starts(&a)?, starts(&b)?], &*read::<f64>(cx, &a)?, &*read::<f64>(cx, &b)?);
    write(cx, &mut out, |out: &mut [f64]| {
        for_rows(cx.threads(), out, n, n.saturating_mul(len + 1), &|first, rows| {
            for (index, row) in (first..).zip(rows.chunks_exact_mut(n)) {
                if len == 0 {
                    row.fill(0.0);
                    continue;
                }
                let a = &a[starts[0].offset(index / m) + index % m * len..][..len];
                let others = b[starts[1].offset(index / m)..].chunks_exact(len);
                row.iter_mut().zip(others).for_each(|(y, b)| *y = distance(a, b, p));
            }
        });
        Ok(())
    })
}

fn pdist(cx: &mut Context, x: Tensor, p: f64, mut out: TensorMut) -> Result<()> {
    ensure!(p >= 0.0, "p is {p}, but must not be negative");
    let &[rows, len] = x.shape() else { bail!("shape {:?} is not a matrix", x.shape()) };
    out.resize(&[rows.saturating_mul(rows.saturating_sub(1)) / 2])?;
    let x = read::<f64>(cx, &x)?;
    write(cx, &mut out, |out: &mut [f64]| {
        let pairs = (0..rows).flat_map(|i| (i + 1..rows).map(move |j| (i, j)));
        out.iter_mut()
            .zip(pairs)
            .for_each(|(y, (i, j))| *y = distance(&x[i * len..][..len], &x[j * len..], p));
        Ok(())
    })
}
