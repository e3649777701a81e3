//! Maximum and average pooling, sliding and adaptive, over one to three axes.

use super::regions::{Pooling, Region};
use crate::support::prelude::*;
use crate::support::window::WindowArgs;

kernels! {
    // Adaptive pools too: from a column to a row, each output reads the whole input.
    #[costly] "aten::_adaptive_avg_pool2d.out" => adaptive_average::<2>,
    #[costly] "aten::_adaptive_avg_pool3d.out" => adaptive_average::<3>,
    #[costly] "aten::adaptive_avg_pool1d.out" => adaptive_average::<1>,
    #[costly] "aten::adaptive_max_pool2d.out" => adaptive_max::<2>,
    #[costly] "aten::adaptive_max_pool3d.out" => adaptive_max::<3>,
    #[costly] "aten::avg_pool1d.out" => sliding_average_1d,
    #[costly] "aten::avg_pool2d.out" => sliding_average::<2>,
    #[costly] "aten::avg_pool3d.out" => sliding_average::<3>,
    #[costly] "aten::max_pool2d_with_indices.out" => sliding_max::<2>,
    #[costly] "aten::max_pool3d_with_indices.out" => sliding_max::<3>,
}

/// What the sum of a region is divided by.
#[derive(Clone, Copy)]
pub struct Divisor {
    with_padding: bool,
    fixed: Option<i64>,
}

impl Divisor {
    pub const INPUTS: Self = Self { with_padding: false, fixed: None };

    pub fn new(with_padding: bool, fixed: Option<i64>) -> Result<Self> {
        ensure!(fixed != Some(0), "the divisor must not be 0");
        Ok(Self { with_padding, fixed })
    }

    #[inline]
    pub fn of(self, region: &Region) -> i64 {
        self.fixed.unwrap_or_else(|| region.count(self.with_padding).clamp(1, isize::MAX as usize) as i64)
    }
}

fn sliding_average<const RANK: usize>(
    cx: &mut Context,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil: bool,
    with_padding: bool,
    divisor: Option<i64>,
    out: TensorMut,
) -> Result<()> {
    let pooling =
        Pooling::sliding(x.shape(), RANK, kernel, WindowArgs { stride, padding, dilation: &[1] }, ceil)?;
    average(cx, &x, &pooling, Divisor::new(with_padding, divisor)?, out)
}

fn sliding_average_1d(
    cx: &mut Context,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    ceil: bool,
    with_padding: bool,
    out: TensorMut,
) -> Result<()> {
    sliding_average::<1>(cx, x, kernel, stride, padding, ceil, with_padding, None, out)
}

fn adaptive_average<const RANK: usize>(
    cx: &mut Context,
    x: Tensor,
    size: &[i64],
    out: TensorMut,
) -> Result<()> {
    average(cx, &x, &Pooling::adaptive(x.shape(), RANK, size)?, Divisor::INPUTS, out)
}

fn average(cx: &Context, x: &Tensor, pooling: &Pooling, divisor: Divisor, mut out: TensorMut) -> Result<()> {
    fn pool<T: Real>(
        cx: &Context,
        x: &Tensor,
        pooling: &Pooling,
        divisor: Divisor,
        out: &mut TensorMut,
    ) -> Result<()> {
        write(cx, out, |out: &mut [T]| {
            let (x, spans) = (&*read::<T>(cx, x)?, pooling.spans(cx)?);
            let table = pooling.table(&spans);
            for_rows(
                cx.threads(),
                out,
                table.outputs(),
                table.inputs + 8 * table.outputs(),
                &|first, planes| {
                    for (index, plane) in (first..).zip(planes.chunks_exact_mut(table.outputs())) {
                        let x = &x[index * table.inputs..][..table.inputs];
                        table.for_each(plane, |region, y| {
                            *y = if T::DTYPE == DType::I64 {
                                let mut sum = 0i64;
                                region.for_each(|offset| sum = sum.wrapping_add(x[offset].as_i64()));
                                T::from_i64(sum.wrapping_div(divisor.of(&region)))
                            } else {
                                T::from_f64(region.sum(x) / divisor.of(&region) as f64)
                            };
                        });
                    }
                },
            );
            Ok(())
        })
    }
    out.resize(&pooling.shape)?;
    dispatch!(x.dtype(), f32 | f64 | i64, pool(cx, x, pooling, divisor, &mut out))
}

fn sliding_max<const RANK: usize>(
    cx: &mut Context,
    x: Tensor,
    kernel: &[i64],
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    ceil: bool,
    out: TensorMut,
    indices: TensorMut,
) -> Result<()> {
    let pooling = Pooling::sliding(x.shape(), RANK, kernel, WindowArgs { stride, padding, dilation }, ceil)?;
    max(cx, &x, &pooling, out, indices)
}

fn adaptive_max<const RANK: usize>(
    cx: &mut Context,
    x: Tensor,
    size: &[i64],
    out: TensorMut,
    indices: TensorMut,
) -> Result<()> {
    max(cx, &x, &Pooling::adaptive(x.shape(), RANK, size)?, out, indices)
}

fn max(
    cx: &Context,
    x: &Tensor,
    pooling: &Pooling,
    mut out: TensorMut,
    mut indices: TensorMut,
) -> Result<()> {
    out.resize(&pooling.shape)?;
    indices.resize(&pooling.shape)?;
    dispatch!(x.dtype(), f32 | f64 | i64 | u64, find_maxima(cx, x, pooling, &mut out, &mut indices))
}

/// The first of equal elements wins, but the last NaN.
fn find_maxima<T: Real>(
    cx: &Context,
    x: &Tensor,
    pooling: &Pooling,
    out: &mut TensorMut,
    indices: &mut TensorMut,
) -> Result<()> {
    write(cx, indices, |indices: &mut [i64]| {
        let (x, spans) = (&*read::<T>(cx, x)?, pooling.spans(cx)?);
        let table = pooling.table(&spans);
        let (inputs, outputs) = (table.inputs, table.outputs());
        for_rows(cx.threads(), indices, outputs, inputs + 8 * outputs, &|first, planes| {
            for (index, plane) in (first..).zip(planes.chunks_exact_mut(outputs)) {
                let x = &x[index * inputs..][..inputs];
                table.for_each(plane, |region, index| {
                    let (mut best, mut place) = (T::LOWEST, region.first());
                    region.for_each(|offset| {
                        let wins = (x[offset] > best) | x[offset].is_unordered();
                        (best, place) =
                            core::hint::select_unpredictable(wins, (x[offset], offset), (best, place));
                    });
                    // With dilation, a window can miss the input altogether.
                    *index = if region.count(false) == 0 { -1 } else { place as i64 };
                });
            }
        });
        write(cx, out, |out: &mut [T]| {
            for ((out, indices), x) in
                out.chunks_exact_mut(outputs).zip(indices.chunks_exact(outputs)).zip(x.chunks_exact(inputs))
            {
                out.iter_mut()
                    .zip(indices)
                    .for_each(|(y, &index)| *y = x.get(index as usize).copied().unwrap_or(T::LOWEST));
            }
            Ok(())
        })
    })
}
