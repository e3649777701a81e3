//! Sums of quantised tensors, and products of floats with quantised weights.

use super::affine::Range;
use super::embedding::groups_of;
use crate::elementwise::prelude::*;
use crate::support::gemm::gemm;

kernels! {
    "quantized_decomposed::add.out" => add,
    #[costly] "quantized_decomposed::mixed_linear.out" => mixed_linear,
    #[costly] "quantized_decomposed::mixed_mm.out" => mixed_mm,
}

fn add(
    cx: &mut Context,
    a: Tensor,
    a_scale: f64,
    a_zero: f64,
    _: Ignored,
    _: Ignored,
    b: Tensor,
    b_scale: f64,
    b_zero: f64,
    _: Ignored,
    _: Ignored,
    scale: f64,
    zero: f64,
    min: i64,
    max: i64,
    mut out: TensorMut,
) -> Result<()> {
    let range = Range::of(out.dtype(), min, max)?;
    apply(cx, &[(&a).into(), (&b).into()], DType::F32, &mut out, |[a, b]: [f32; 2]| {
        let sum = (a - a_zero as f32) * a_scale as f32 + (b - b_zero as f32) * b_scale as f32;
        range.clamp(f64::from(libm::rintf(sum * (1.0 / scale) as f32)) + zero)
    })
}

/// A quantised matrix with a row for each output.
struct Weight<'a> {
    levels: View<'a>,
    scales: Tensor<'a>,
    zeros: Option<Tensor<'a>>,
    /// The groups of a row, and how far apart the parameters of neighbouring rows are.
    groups: usize,
    stride: usize,
}

fn matrix(weight: &Tensor) -> Result<[usize; 2]> {
    weight.shape().try_into().map_err(|_| error!("the weight has shape {:?}, not 2 axes", weight.shape()))
}

fn mixed_linear(
    cx: &mut Context,
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
    _: Ignored,
    out: TensorMut,
) -> Result<()> {
    let [rows, columns] = matrix(&weight)?;
    let groups = groups_of(&scales, None, rows, columns)?;
    Weight { levels: view(&weight), scales, zeros, groups, stride: groups }.multiply(cx, &x, out)
}

fn mixed_mm(
    cx: &mut Context,
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    zeros: Option<Tensor>,
    out: TensorMut,
) -> Result<()> {
    let [depth, _] = matrix(&weight)?;
    ensure!(scales.numel() == depth, "scales of shape {:?} do not fit {depth} rows", scales.shape());
    Weight { levels: view(&weight).permute([1, 0]), scales, zeros, groups: depth, stride: 0 }
        .multiply(cx, &x, out)
}

impl Weight<'_> {
    /// Dequantises a few rows at a time, and computes the transposed result.
    fn multiply(&self, cx: &Context, x: &Tensor, mut out: TensorMut) -> Result<()> {
        const ROWS: usize = 96;
        let (n, k, last) = (self.levels.shape[0], self.levels.shape[1], x.rank().saturating_sub(1));
        ensure!(
            x.shape().last() == Some(&k),
            "a weight of depth {k} does not fit an input of shape {:?}",
            x.shape()
        );
        out.resize(&x.shape().with(last, n)?)?;
        let (x, scales) = (read::<f32>(cx, x)?, read::<f32>(cx, &self.scales)?);
        let zeros = read_optional::<f32>(cx, "zero point", self.zeros.as_ref(), scales.len())?;
        view_mut(&mut out).permute(core::iter::once(last).chain(0..last)).write(cx, |out: &mut [f32]| {
            let m = out.len() / n;
            for (first, out) in (0..).step_by(ROWS).zip(out.chunks_mut(m.saturating_mul(ROWS))) {
                let levels = self.levels.slice(0, first, out.len() / m, 1);
                let mut rows = cx.scratch::<f32>(levels.numel())?;
                copy(
                    cx,
                    levels,
                    ViewMut::dense(bytemuck::cast_slice_mut(&mut rows), DType::F32, levels.shape),
                )?;
                for (row, values) in (first..).zip(rows.chunks_exact_mut(k.max(1))) {
                    for (group, values) in (row * self.stride..).zip(values.chunks_exact_mut(k / self.groups))
                    {
                        let (scale, zero) = (scales[group], zeros.as_ref().map_or(0.0, |zeros| zeros[group]));
                        values.iter_mut().for_each(|y| *y = (*y - zero) * scale);
                    }
                }
                gemm(cx, [1, out.len() / m, k, m], (&rows, [0, k, 1]), (&x, [0, 1, k]), out)?;
            }
            Ok(())
        })
    }
}
