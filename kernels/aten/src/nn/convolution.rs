//! Convolutions and transposed convolutions over one to three axes.
//!
//! They read the weights where they lie, which suits weights that change and keeps no second copy of the others.

use super::columns::{add_back, tiles, unroll};
use super::depthwise::depthwise;
use crate::support::gemm::gemm;
use crate::support::prelude::*;
use crate::support::window::{Window, WindowArgs};

kernels! {
    #[costly] "aten::convolution.out" => convolution,
}

/// A convolution between `image` channels, over which the window slides, and `feature` channels, which have an
/// element for each window. The weight is `[features, image / groups, taps]`.
///
/// An ordinary convolution goes from the image to the features, and a transposed one the other way.
#[derive(Clone, Copy, PartialEq)]
pub struct Convolution {
    pub window: Window,
    pub groups: usize,
    pub image: usize,
    pub features: usize,
    pub transposed: bool,
}

impl Convolution {
    /// Checks the arguments, and gives the shape of the result too.
    pub fn new(
        x: &[usize],
        weight: &[usize],
        args: WindowArgs,
        extra: Option<&[i64]>,
        groups: i64,
    ) -> Result<(Self, Shape)> {
        let misfit =
            || error!("a weight of shape {weight:?} in {groups} groups does not fit an input of shape {x:?}");
        let ([batch, channels, size @ ..], [features, each, kernel @ ..]) = (x, weight) else {
            return Err(misfit());
        };
        let groups = usize::try_from(groups).ok().filter(|&groups| groups > 0 && features % groups == 0);
        let groups = groups.filter(|_| size.len() == kernel.len()).ok_or_else(misfit)?;
        let (image, features) = (each.saturating_mul(groups), *features);
        if *channels != if extra.is_some() { features } else { image } {
            return Err(misfit());
        }
        let (window, shape);
        if let Some(extra) = extra {
            window = Window::under(size, kernel, args, extra)?;
            shape = window.shape(&[*batch, image], |slide| slide.input)?;
        } else {
            window = Window::over(size, kernel, args, false)?;
            shape = window.shape(&[*batch, features], |slide| slide.windows)?;
        }
        Ok((Self { window, groups, image, features, transposed: extra.is_some() }, shape))
    }

    /// For one group: the rows of the unrolled image, the feature channels, and the elements of the image.
    pub fn group_sizes(&self) -> [usize; 3] {
        let channels = self.image / self.groups;
        [channels * self.window.taps(), self.features / self.groups, channels * self.window.inputs()]
    }

    pub fn to_features<T: Number>(
        self,
        cx: &Context,
        image: &[T],
        weight: &[T],
        out: &mut [T],
    ) -> Result<()> {
        if image.is_empty() || weight.is_empty() {
            out.fill(T::ZERO);
            return Ok(());
        }
        let ([k, m, len], windows) = (self.group_sizes(), self.window.windows());
        let pointwise =
            self.window.axes.iter().all(|slide| (slide.kernel, slide.stride, slide.pad) == (1, 1, 0));
        for (index, (image, out)) in
            image.chunks_exact(len).zip(out.chunks_exact_mut(m * windows)).enumerate()
        {
            let weight = (&weight[index % self.groups * m * k..], [0, k, 1]);
            if pointwise {
                gemm(cx, [1, m, k, windows], weight, (image, [0, windows, 1]), out)?;
                continue;
            }
            for tile in tiles(windows, k) {
                let n = tile.len();
                let mut matrix = cx.scratch(k.saturating_mul(n))?;
                unroll(cx, &self.window, image, tile.clone(), &mut matrix);
                if n == windows {
                    gemm(cx, [1, m, k, n], weight, (&matrix, [0, n, 1]), out)?;
                    continue;
                }
                let mut part = cx.scratch(m * n)?;
                gemm(cx, [1, m, k, n], weight, (&matrix, [0, n, 1]), &mut part)?;
                let rows = out.chunks_exact_mut(windows).zip(part.chunks_exact(n));
                rows.for_each(|(row, part)| row[tile.clone()].copy_from_slice(part));
            }
        }
        Ok(())
    }

    pub fn to_image<T: Number>(
        self,
        cx: &Context,
        features: &[T],
        weight: &[T],
        out: &mut [T],
    ) -> Result<()> {
        out.fill(T::ZERO);
        if features.is_empty() || weight.is_empty() {
            return Ok(());
        }
        let ([m, k, len], windows) = (self.group_sizes(), self.window.windows());
        for (index, (features, out)) in
            features.chunks_exact(k * windows).zip(out.chunks_exact_mut(len)).enumerate()
        {
            let weight = (&weight[index % self.groups * m * k..], [0, 1, m]);
            for tile in tiles(windows, m) {
                let mut matrix = cx.scratch(m.saturating_mul(tile.len()))?;
                gemm(
                    cx,
                    [1, m, k, tile.len()],
                    weight,
                    (&features[tile.start..], [0, windows, 1]),
                    &mut matrix,
                )?;
                add_back(cx, &self.window, &matrix, tile, out);
            }
        }
        Ok(())
    }
}

fn convolution(
    cx: &mut Context,
    x: Tensor,
    weight: Tensor,
    bias: Option<Tensor>,
    stride: &[i64],
    padding: &[i64],
    dilation: &[i64],
    transposed: bool,
    extra: &[i64],
    groups: i64,
    mut out: TensorMut,
) -> Result<()> {
    let args = WindowArgs { stride, padding, dilation };
    let (conv, shape) =
        Convolution::new(x.shape(), weight.shape(), args, transposed.then_some(extra), groups)?;
    out.resize(&shape)?;
    if cx.is_reference() && lane_of(out.dtype()) == DType::F32 {
        return convolve::<f64>(cx, conv, &x, &weight, bias.as_ref(), &mut out);
    }
    if depthwise(cx, &conv, &x, &weight, bias.as_ref(), &mut out)? {
        return Ok(());
    }
    dispatch!(
        out.dtype(),
        f32 | f64 | i64 | Complex,
        convolve(cx, conv, &x, &weight, bias.as_ref(), &mut out)
    )
}

fn convolve<T: Number>(
    cx: &Context,
    conv: Convolution,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    out: &mut TensorMut,
) -> Result<()> {
    let (channels, plane) = (out.shape()[1], volume(&out.shape()[2..]));
    let (x, weight, bias) =
        (read::<T>(cx, x)?, read::<T>(cx, weight)?, read_optional::<T>(cx, "bias", bias, channels)?);
    write(cx, out, |out: &mut [T]| {
        if conv.transposed {
            conv.to_image(cx, &x, &weight, out)
        } else {
            conv.to_features(cx, &x, &weight, out)
        }?;
        if let Some(bias) = bias.as_deref() {
            for_rows(cx.threads(), out, plane, plane / 4 + 2, &|first, planes| {
                for (index, plane) in (first..).zip(planes.chunks_exact_mut(plane)) {
                    let bias = bias[index % channels];
                    plane.iter_mut().for_each(|y| *y = y.plus(bias));
                }
            });
        }
        Ok(())
    })
}
