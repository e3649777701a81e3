//! Softmax and its logarithm.

use crate::support::prelude::*;

kernels! {
    "aten::_log_softmax.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| softmax(cx, x, dim, true, out),
    #[blind_to_zero_signs]
    "aten::_softmax.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| softmax(cx, x, dim, false, out),
}

fn softmax(cx: &Context, x: Tensor, dim: i64, log: bool, mut out: TensorMut) -> Result<()> {
    let (position, axis) = (axis_of(dim, x.rank())?, AxisSet::of(&[dim], x.rank())?);
    out.resize(x.shape())?;
    let function = if log { compute::log_softmax } else { compute::softmax };
    let (len, inner) = (axis.volume(x.shape()), x.shape().iter().skip(position + 1).product());
    if lane_of(out.dtype()) == DType::F32 && (inner == 1 || inner >= 8 && x.is_row_major()) {
        return write(cx, &mut out, |out: &mut [f32]| {
            let (isa, x) = (Isa::current(), &*read(cx, &x)?);
            match inner {
                1 => function(isa, x, len, out, cx.threads()),
                _ => compute::softmax_columns(
                    isa,
                    (x, [x.len() / len / inner, len, inner]),
                    log,
                    out,
                    cx.threads(),
                ),
            }
            Ok(())
        });
    }
    let (x, out) = (view(&x).move_last(axis), view_mut(&mut out).move_last(axis));
    match lane_of(out.dtype) {
        DType::F32 => out.write(cx, |out: &mut [f32]| {
            function(Isa::current(), &x.read(cx)?, len, out, cx.threads());
            Ok(())
        }),
        DType::F64 => out.write(cx, |out: &mut [f64]| {
            out.copy_from_slice(&x.read(cx)?);
            for_rows(cx.threads(), out, len, len.saturating_mul(32), &|_, rows| {
                for row in rows.chunks_exact_mut(len) {
                    let largest = row.iter().copied().fold(f64::LOWEST, f64::larger);
                    let sum: f64 = row.iter().map(|x| (x - largest).exp()).sum();
                    let shift = sum.ln();
                    row.iter_mut().for_each(|x| {
                        *x = if log { *x - largest - shift } else { (*x - largest).exp() / sum }
                    });
                }
            });
            Ok(())
        }),
        _ => Err(unsupported(out.dtype)),
    }
}
