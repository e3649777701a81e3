//! The three FFT operators, which transform one axis at a time.

use super::plans::{Part, Plans};
use crate::support::prelude::*;

kernels! {
    // Planning a prime length takes many times the memory of the signal.
    #[costly] "aten::_fft_c2c.out" => c2c,
    #[costly] "aten::_fft_c2r.out" => c2r,
    #[costly] "aten::_fft_r2c.out" => r2c,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Complex {
        forward: bool,
    },
    /// The last axis keeps only the frequencies that are not mirror images.
    FromReal,
    ToReal,
}

struct Transform {
    form: Form,
    /// In the order given, in which the last is the halved one.
    axes: Shape,
    /// The shape with no axis halved.
    signal: Shape,
    scale: f64,
}

fn c2c(
    cx: &mut Context,
    x: Tensor,
    dims: &[i64],
    normalization: i64,
    forward: bool,
    out: TensorMut,
) -> Result<()> {
    Transform::new(Form::Complex { forward }, x.shape(), dims, normalization)?.run(cx, &x, out)
}

fn r2c(
    cx: &mut Context,
    x: Tensor,
    dims: &[i64],
    normalization: i64,
    onesided: bool,
    out: TensorMut,
) -> Result<()> {
    ensure!(!x.dtype().is_complex(), "the signal is {}, not real", x.dtype());
    let form = if onesided { Form::FromReal } else { Form::Complex { forward: true } };
    Transform::new(form, x.shape(), dims, normalization)?.run(cx, &x, out)
}

fn c2r(
    cx: &mut Context,
    x: Tensor,
    dims: &[i64],
    normalization: i64,
    len: i64,
    out: TensorMut,
) -> Result<()> {
    let (axis, len) =
        (axis_of(*dims.last().unwrap_or(&0), x.rank())?, size_of_arg("the signal length", len)?);
    ensure!(
        len / 2 < x.shape().size(axis),
        "a signal of {len} needs {} frequencies on axis {axis} of shape {:?}",
        len / 2 + 1,
        x.shape()
    );
    Transform::new(Form::ToReal, &x.shape().with(axis, len)?, dims, normalization)?.run(cx, &x, out)
}

impl Transform {
    fn new(form: Form, signal: &[usize], dims: &[i64], normalization: i64) -> Result<Self> {
        let (points, mut axes) = (AxisSet::of(dims, signal.len())?, Shape::default());
        dims.iter().try_for_each(|&dim| axes.push(axis_of(dim, signal.len())?))?;
        let fits = axes.iter().all(|&axis| signal.get(axis).is_some_and(|&len| len > 0));
        ensure!(
            fits && (!dims.is_empty() || matches!(form, Form::Complex { .. })),
            "a signal of shape {signal:?} has no points to transform along dims {dims:?}"
        );
        let count = points.volume(signal) as f64;
        let scale = match normalization {
            0 => 1.0,
            1 => 1.0 / count.sqrt(),
            2 => 1.0 / count,
            _ => bail!("the normalisation is {normalization}, not 0 (none), 1 (by √n) or 2 (by n)"),
        };
        Ok(Self { form, axes, signal: Shape::new(signal)?, scale })
    }

    fn spectrum(&self) -> Result<Shape> {
        match (self.form, self.axes.last()) {
            (Form::FromReal | Form::ToReal, Some(&last)) => self.signal.with(last, self.signal[last] / 2 + 1),
            _ => Ok(self.signal),
        }
    }

    fn run(&self, cx: &mut Context, x: &Tensor, mut out: TensorMut) -> Result<()> {
        let (is_real, dtype) = (self.form == Form::ToReal, out.dtype());
        ensure!(if is_real { dtype.is_float() } else { dtype.is_complex() }, "the result cannot be {dtype}");
        out.resize(&if is_real { self.signal } else { self.spectrum()? })?;
        match dtype {
            DType::F64 | DType::Complex128 => self.with_plans::<f64>(cx, x, &mut out),
            _ => self.with_plans::<f32>(cx, x, &mut out),
        }
    }

    fn with_plans<T: Part>(&self, cx: &mut Context, x: &Tensor, out: &mut TensorMut) -> Result<()> {
        let kept = cx.cached(|| Ok(None::<Plans<T>>))?.take();
        let mut plans = kept.unwrap_or_else(|| Plans::new(cx.threads()));
        let result = self.compute(cx, &mut plans, view(x), view_mut(out));
        *cx.cached(|| Ok(None))? = Some(plans);
        result
    }

    fn compute<T: Part>(&self, cx: &Context, plans: &mut Plans<T>, x: View, mut out: ViewMut) -> Result<()> {
        let Some((&last, others)) = self.axes.split_last() else { return copy(cx, x, out) };
        let (threads, len, scale, along) =
            (cx.threads(), self.signal[last], T::of(Scalar::Double(self.scale)), AxisSet::one(last));
        if self.form == Form::ToReal {
            let (mut x, mut work) = (x.slice(last, 0, len / 2 + 1, 1), None);
            if !others.is_empty() {
                let bytes = work.insert(cx.scratch::<u8>(x.numel().saturating_mul(T::PAIR.size()))?);
                copy(cx, x, ViewMut::dense(bytes, T::PAIR, x.shape))?;
                in_place(cx, plans, ViewMut::dense(bytes, T::PAIR, x.shape), others, false)?;
                x = View::dense(bytes, T::PAIR, x.shape);
            }
            let x = x.move_last(along).read_as(cx, T::PAIR)?;
            return out
                .move_last(along)
                .write(cx, |out: &mut [T]| plans.inverse_real(threads, cast(&x), len, scale, out));
        }
        let (x, forward) = (x.move_last(along), self.form != Form::Complex { forward: false });
        out.reborrow().move_last(along).write_as(cx, T::PAIR, &mut |rows| {
            if self.form == Form::FromReal {
                plans.forward_real(threads, &x.read(cx)?, len, scale, cast_mut(rows))
            } else {
                copy(cx, x, ViewMut::dense(rows, T::PAIR, x.shape))?;
                plans.complex(threads, cast_mut(rows), len, forward, scale)
            }
        })?;
        in_place(cx, plans, out, others, forward)
    }
}

fn in_place<T: Part>(
    cx: &Context,
    plans: &mut Plans<T>,
    mut x: ViewMut,
    axes: &[usize],
    forward: bool,
) -> Result<()> {
    axes.iter().try_for_each(|&axis| {
        let len = x.shape[axis];
        x.reborrow().move_last(AxisSet::one(axis)).stage(cx, T::PAIR, true, &mut |rows: &mut [u8]| {
            plans.complex(cx.threads(), cast_mut(rows), len, forward, T::ONE)
        })
    })
}
