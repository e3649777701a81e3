//! Softmax and its logarithm.

use crate::support::prelude::*;

kernels! {
    "aten::_log_softmax.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| softmax(cx, x, dim, true, out),
    #[blind_to_zero_signs]
    "aten::_softmax.out" => |cx: &mut Context, x: Tensor, dim: i64, _: Ignored, out: TensorMut| softmax(cx, x, dim, false, out),
}

fn softmax(cx: &Context, x: Tensor, dim: i64, log: bool, mut out: TensorMut) -> Result<()> {
    let axis = AxisSet::of(&[dim], x.rank())?;
    out.resize(x.shape())?;
    let function = if log { compute::log_softmax } else { compute::softmax };
    if lane_of(out.dtype()) == DType::F32 && axis.has(x.rank().saturating_sub(1)) {
        return write(cx, &mut out, |out: &mut [f32]| {
            function(Isa::current(), &read(cx, &x)?, axis.volume(x.shape()), out, cx.threads());
            Ok(())
        });
    }
    let (len, x, out) =
        (axis.volume(x.shape()), view(&x).move_last(axis), view_mut(&mut out).move_last(axis));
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
