//! The loops that quantise and dequantise, with a scale and a zero point for each channel.

use bytemuck::Pod;

use crate::support::prelude::*;

/// Row-major elements take turns among the channels, in runs of `run`.
#[derive(Clone, Copy)]
pub struct Affine<'a> {
    pub scales: &'a [f64],
    /// Empty for zeros.
    pub zeros: &'a [f64],
    pub run: usize,
}

/// The values that a quantised element may have.
#[derive(Clone, Copy)]
pub struct Range {
    pub min: f64,
    pub max: f64,
}

impl Range {
    pub fn new(min: i64, max: i64) -> Result<Self> {
        ensure!(min <= max, "the quantised range from {min} to {max} is empty");
        Ok(Self { min: min as f64, max: max as f64 })
    }

    pub fn of(dtype: DType, min: i64, max: i64) -> Result<Self> {
        let fits = |bound: i64| Kind::of(dtype) != Kind::Integer || round_to(dtype, bound) == bound;
        ensure!(fits(min) && fits(max), "the quantised range from {min} to {max} does not fit {dtype}");
        Self::new(min, max)
    }

    pub fn clamp(self, value: f64) -> f64 {
        value.larger(self.min).smaller(self.max)
    }
}

/// Floats that round to whole numbers by an addition, which vectorises on every instruction set.
pub trait Rounding: Real + Float {
    /// Adding it to a small number leaves that number, rounded to even, in the low bits.
    const MAGIC: Self;

    fn low_byte(self) -> u8;
}

impl Rounding for f32 {
    const MAGIC: Self = (3 << 22) as f32;

    #[inline(always)]
    fn low_byte(self) -> u8 {
        self.to_bits() as u8
    }
}

impl Rounding for f64 {
    const MAGIC: Self = (3u64 << 51) as f64;

    #[inline(always)]
    fn low_byte(self) -> u8 {
        self.to_bits() as u8
    }
}

impl Affine<'_> {
    /// Calls `convert` with each run of `x` and of `out`, and their scale and zero point.
    #[inline(always)]
    pub fn each_run<A: Sync, B: Send>(
        &self,
        cx: &Context,
        x: &[A],
        out: &mut [B],
        convert: impl Fn(&[A], &mut [B], f64, f64) + Sync,
    ) {
        for_rows(cx.threads(), out, 4, 1, &|first, mut out| {
            let mut start = 4 * first;
            let (mut channel, mut left) = (start / self.run % self.scales.len(), self.run - start % self.run);
            while let Some(part) = out.split_off_mut(..out.len().min(left))
                && !part.is_empty()
            {
                convert(
                    &x[start..][..part.len()],
                    part,
                    self.scales[channel],
                    *self.zeros.get(channel).unwrap_or(&0.0),
                );
                (start, left) = (start + part.len(), self.run);
                channel = if channel + 1 == self.scales.len() { 0 } else { channel + 1 };
            }
        });
    }

    /// Multiplies in `T`. The zero point is added before rounding if `early`, which matters in ties.
    pub fn quantize<T: Rounding>(
        &self,
        cx: &Context,
        x: &View,
        range: Range,
        early: bool,
        out: ViewMut,
    ) -> Result<()> {
        let (x, dtype) = (x.read::<T>(cx)?, out.dtype);
        let parts = |scale: f64, zero: f64| {
            let (before, after) = if early { (zero, 0.0) } else { (0.0, zero) };
            [1.0 / scale, before, after].map(T::from_f64)
        };
        if matches!(dtype, DType::I8 | DType::U8)
            && self.zeros.iter().all(|zero| zero.abs() < 1e6 && zero.fract() == 0.0)
        {
            return out.write_as(cx, dtype, &mut |out| {
                self.each_run(cx, &x, out, |x, out, scale, zero| {
                    let [factor, before, after] = parts(scale, zero);
                    let (low, high, zero) = (
                        T::from_f64(range.min) - after,
                        T::from_f64(range.max) - after,
                        after.as_i64() as u8,
                    );
                    for (y, &x) in out.iter_mut().zip(x) {
                        let value = x * factor + before;
                        let value = if value > low { value } else { low };
                        *y = (if value < high { value } else { high } + T::MAGIC)
                            .low_byte()
                            .wrapping_add(zero);
                    }
                });
                Ok(())
            });
        }
        let round = |value: T| {
            if Kind::of(dtype) == Kind::Float { value.as_f64() } else { libm::rint(value.as_f64()) }
        };
        out.write(cx, |out: &mut [f64]| {
            self.each_run(cx, &x, out, |x, out, scale, zero| {
                let [factor, before, after] = parts(scale, zero);
                out.iter_mut()
                    .zip(x)
                    .for_each(|(y, &x)| *y = range.clamp(round(x * factor + before) + after.as_f64()));
            });
            Ok(())
        })
    }

    pub fn dequantize(&self, cx: &Context, q: &View, out: ViewMut) -> Result<()> {
        match (q.dtype, lane_of(out.dtype)) {
            (DType::I8, DType::F32) => self.widen::<i8, f32>(cx, &q.read_as(cx, q.dtype)?, out),
            (DType::U8, DType::F32) => self.widen::<u8, f32>(cx, &q.read_as(cx, q.dtype)?, out),
            _ => self.widen::<f64, f64>(cx, &q.read_as(cx, DType::F64)?, out),
        }
    }

    fn widen<Q: Pod + Sync + Into<T>, T: Real + Float>(
        &self,
        cx: &Context,
        q: &[u8],
        out: ViewMut,
    ) -> Result<()> {
        out.write(cx, |out: &mut [T]| {
            self.each_run(cx, cast::<Q>(q), out, |q, out, scale, zero| {
                let (scale, zero) = (T::from_f64(scale), T::from_f64(zero));
                out.iter_mut().zip(q).for_each(|(y, &q)| *y = (q.into() - zero) * scale);
            });
            Ok(())
        })
    }
}

/// Scales and zero points that come as tensors.
pub struct Parameters<'a> {
    scales: Values<'a, f64>,
    zeros: Option<Values<'a, f64>>,
    run: usize,
}

impl<'a> Parameters<'a> {
    /// One pair for each index of `shape[axes]`.
    pub fn new(
        cx: &Context<'a>,
        shape: &[usize],
        axes: core::ops::Range<usize>,
        scales: &Tensor<'a>,
        zeros: Option<&Tensor<'a>>,
    ) -> Result<Self> {
        let (run, count) = (volume(&shape[axes.end..]), volume(&shape[axes]));
        ensure!(
            scales.numel() == count,
            "shape {shape:?} needs {count} scales, but they have shape {:?}",
            scales.shape()
        );
        Ok(Self { scales: read(cx, scales)?, zeros: read_optional(cx, "zero point", zeros, count)?, run })
    }

    pub fn per_channel(
        cx: &Context<'a>,
        shape: &[usize],
        dim: i64,
        scales: &Tensor<'a>,
        zeros: Option<&Tensor<'a>>,
    ) -> Result<Self> {
        let axis = axis_of(dim, shape.len())?;
        Self::new(cx, shape, axis..shape.len().min(axis + 1), scales, zeros)
    }

    pub fn affine(&self) -> Affine<'_> {
        Affine { scales: &self.scales, zeros: self.zeros.as_deref().unwrap_or_default(), run: self.run }
    }
}

/// The one element of a scale or zero point.
pub fn only(cx: &Context, x: &Tensor) -> Result<f64> {
    ensure!(x.numel() == 1, "a scale or zero point has shape {:?}, not one element", x.shape());
    Ok(read::<f64>(cx, x)?[0])
}
