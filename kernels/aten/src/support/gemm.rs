//! Matrix products in any lane. Those in f32 and f64 are the SIMD kernels'.

use super::prelude::*;

/// Products in f64 with this many rows and columns pay for packing.
const TILED: usize = 8;

/// A batch of matrices: the elements, and the strides of the batch, the rows and the columns.
pub type Matrices<'a, T> = (&'a [T], [usize; 3]);

/// Computes the dense `[batch, m, n]` from `[batch, m, k]` and `[batch, k, n]`.
#[inline(never)]
pub fn gemm<T: Number>(
    cx: &Context,
    [batch, m, k, n]: [usize; 4],
    (a, a_strides): Matrices<T>,
    (b, b_strides): Matrices<T>,
    out: &mut [T],
) -> Result<()> {
    if k == 0 || out.is_empty() {
        out.fill(T::ZERO);
    } else if T::DTYPE == DType::F32 {
        let product = compute::MatMul { batch: &[batch], m, k, n };
        let mut scratch = cx.scratch(product.scratch_len(cx.threads().threads()))?;
        let (a, b) = ((bytemuck::cast_slice(a), &a_strides[..]), (bytemuck::cast_slice(b), &b_strides[..]));
        let out = bytemuck::cast_slice_mut(out);
        product.run(Isa::current(), a, b, Default::default(), out, &mut scratch, cx.threads());
    } else if T::DTYPE == DType::F64 && m.min(n) >= TILED {
        let (a, b): (&[f64], &[f64]) = (bytemuck::cast_slice(a), bytemuck::cast_slice(b));
        for (index, out) in bytemuck::cast_slice_mut::<_, f64>(out).chunks_exact_mut(m * n).enumerate() {
            for_rows(cx.threads(), out, TILED * n, n.saturating_mul(k), &|first, rows| {
                let a =
                    (&a[index * a_strides[0] + first * TILED * a_strides[1]..], [a_strides[1], a_strides[2]]);
                let b = (&b[index * b_strides[0]..], [b_strides[1], b_strides[2]]);
                compute::product_f64(Isa::current(), a, b, [k, n], rows);
            });
        }
    } else {
        for_rows(cx.threads(), out, n, n.saturating_mul(k), &|first, rows| {
            for (index, row) in (first..).zip(rows.chunks_exact_mut(n)) {
                let (a, b) = (
                    &a[index / m * a_strides[0] + index % m * a_strides[1]..],
                    &b[index / m * b_strides[0]..],
                );
                if a_strides[2] == 1 && b_strides[1] == 1 {
                    row.iter_mut()
                        .enumerate()
                        .for_each(|(i, y)| *y = dot(&a[..k], &b[i * b_strides[2]..][..k]));
                    continue;
                }
                row.fill(T::ZERO);
                for depth in 0..k {
                    let (a, b) = (a[depth * a_strides[2]], &b[depth * b_strides[1]..]);
                    match b_strides[2] {
                        1 => row.iter_mut().zip(b).for_each(|(y, &b)| *y = y.plus(a.times(b))),
                        step => {
                            row.iter_mut().enumerate().for_each(|(i, y)| *y = y.plus(a.times(b[i * step])))
                        }
                    }
                }
            }
        });
    }
    Ok(())
}

/// In several chains, for speed.
fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [T::ZERO; 8]);
    for (a, b) in a.iter().zip(b) {
        sums = core::array::from_fn(|i| sums[i].plus(a[i].times(b[i])));
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a.times(*b)).chain(sums).fold(T::ZERO, T::plus)
}
