//! Samples images at arbitrary points.

use super::filter::cubic;
use crate::support::prelude::*;

kernels! {
    "aten::grid_sampler_2d.out" => grid_sample,
}

const BILINEAR: i64 = 0;
const NEAREST: i64 = 1;
const BICUBIC: i64 = 2;

const ZEROS: i64 = 0;
const REFLECTION: i64 = 2;

#[derive(Clone, Copy)]
struct Sampler {
    mode: i64,
    padding: i64,
    align_corners: bool,
}

/// Marks a tap outside the image.
const OUTSIDE: usize = usize::MAX;

impl Sampler {
    fn width(self) -> usize {
        [2, 1, 4][self.mode as usize]
    }

    /// Moves a position into the image, unless the padding is zeros.
    fn pad<T: Real + Float>(self, mut at: T, size: usize) -> T {
        let last = T::from_i64(size as i64 - 1);
        if self.padding == REFLECTION {
            let margin = T::from_f64(if self.align_corners { 0.0 } else { 0.5 });
            let period = (last + margin + margin) * T::from_f64(2.0);
            let phase = (at + margin).abs() % period;
            at = phase.min(period - phase) - margin;
        }
        if self.padding == ZEROS { at } else { at.max(T::ZERO).min(last) }
    }

    /// The position, in pixels, of a coordinate from -1 to 1.
    #[inline(always)]
    fn locate<T: Real + Float>(self, coordinate: T, size: usize) -> T {
        let (len, half) = (T::from_i64(size as i64), T::from_f64(0.5));
        if self.align_corners {
            (coordinate + T::ONE) * ((len - T::ONE) * half)
        } else {
            (coordinate + T::ONE) * (len * half) - half
        }
    }

    /// The positions and weights along one axis for a coordinate.
    fn taps<T: Real + Float>(self, coordinate: T, size: usize) -> [(usize, T); 4] {
        let (len, at) = (T::from_i64(size as i64), self.locate(coordinate, size));
        let at = if self.mode == BICUBIC { at } else { self.pad(at, size) };
        let index =
            |at: T| if at >= T::ZERO && at < len { (at.as_f64() as usize).min(size - 1) } else { OUTSIDE };
        let (below, fraction) = (at.floor(), at - at.floor());
        core::array::from_fn(|tap| match (self.mode, tap) {
            (NEAREST, _) => (index(T::from_f64(libm::rint(at.as_f64()))), T::ONE),
            (BILINEAR, 0) => (index(below), T::ONE - fraction),
            (BILINEAR, _) => (index(below + T::ONE), fraction),
            _ => {
                let step = T::from_i64(tap as i64 - 1);
                (index(self.pad(below + step, size)), cubic(step - fraction, -0.75))
            }
        })
    }
}

fn grid_sample(
    cx: &mut Context,
    x: Tensor,
    grid: Tensor,
    mode: i64,
    padding: i64,
    align_corners: bool,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(
        (BILINEAR..=BICUBIC).contains(&mode),
        "the mode is {mode}, not 0 (bilinear), 1 (nearest) or 2 (bicubic)"
    );
    ensure!(
        (ZEROS..=REFLECTION).contains(&padding),
        "the padding is {padding}, not 0 (zeros), 1 (border) or 2 (reflection)"
    );
    match (x.shape(), grid.shape()) {
        (&[batch, channels, (1..), (1..)], &[grids, height, width, 2]) if batch == grids => {
            out.resize(&[batch, channels, height, width])?;
        }
        (x, grid) => bail!("images of shape {x:?} cannot be sampled by a grid of shape {grid:?}"),
    }
    let sampler = Sampler { mode, padding, align_corners };
    let is_planar = (x.is_row_major() || x.shape()[1] < 8) && !x.shape()[2..].contains(&1);
    if mode == BILINEAR && lane_of(x.dtype()) == DType::F32 && is_planar && volume(&x.shape()[2..]) < 1 << 23
    {
        return sample_planes(cx, sampler, &x, &grid, &mut out);
    }
    if mode == NEAREST && lane_of(x.dtype()) == DType::F32 && is_planar {
        return pick_from_planes(cx, sampler, &x, &grid, &mut out);
    }
    dispatch!(x.dtype(), f32 | f64, sample(cx, sampler, &x, &grid, &mut out))
}

/// Bilinear sampling on the vector kernel.
fn sample_planes(
    cx: &Context,
    sampler: Sampler,
    x: &Tensor,
    grid: &Tensor,
    out: &mut TensorMut,
) -> Result<()> {
    let [batch, _, height, width] = [0, 1, 2, 3].map(|axis| x.shape()[axis]);
    write(cx, out, |out: &mut [f32]| {
        let (x, grid) = (read::<f32>(cx, x)?, read::<f32>(cx, grid)?);
        let images = x.chunks_exact(x.len() / batch).zip(grid.chunks_exact(grid.len() / batch));
        for ((x, grid), out) in images.zip(out.chunks_exact_mut(out.len() / batch)) {
            let locate = |first: usize, xs: &mut [f32], ys: &mut [f32]| {
                for ((x, y), point) in xs.iter_mut().zip(&mut *ys).zip(&grid.as_chunks::<2>().0[first..]) {
                    (*x, *y) = (sampler.locate(point[0], width), sampler.locate(point[1], height));
                }
                if sampler.padding != ZEROS {
                    xs.iter_mut().for_each(|x| *x = sampler.pad(*x, width));
                    ys.iter_mut().for_each(|y| *y = sampler.pad(*y, height));
                }
            };
            compute::sample_bilinear(Isa::current(), (x, [height, width]), &locate, out, cx.threads());
        }
        Ok(())
    })
}

/// Finds each point's nearest pixel once, and then takes it from every plane.
fn pick_from_planes(
    cx: &Context,
    sampler: Sampler,
    x: &Tensor,
    grid: &Tensor,
    out: &mut TensorMut,
) -> Result<()> {
    let ([channels, height, width], points) =
        ([1, 2, 3].map(|axis| x.shape()[axis]), volume(&out.shape()[2..]));
    let nearest = |coordinate: f32, size: usize| {
        let at = libm::rintf(sampler.pad(sampler.locate(coordinate, size), size));
        (at >= 0.0 && at < size as f32).then(|| (at as usize).min(size - 1))
    };
    write(cx, out, |out: &mut [f32]| {
        let (x, grid) = (&*read::<f32>(cx, x)?, read::<f32>(cx, grid)?);
        let mut offsets = cx.scratch::<usize>(grid.len() / 2)?;
        for (offset, point) in offsets.iter_mut().zip(grid.as_chunks::<2>().0) {
            *offset = nearest(point[0], width)
                .zip(nearest(point[1], height))
                .map_or(OUTSIDE, |(x, y)| y * width + x);
        }
        let offsets = &*offsets;
        for_rows(cx.threads(), out, points, points, &|first, planes| {
            for (index, out) in (first..).zip(planes.chunks_exact_mut(points)) {
                let (plane, offsets) =
                    (&x[index * height * width..][..height * width], &offsets[index / channels * points..]);
                out.iter_mut().zip(offsets).for_each(|(y, &offset)| *y = *plane.get(offset).unwrap_or(&0.0));
            }
        });
        Ok(())
    })
}

/// Works with the channels last, so that each point's taps are found once.
fn sample<T: Real + Float>(
    cx: &Context,
    sampler: Sampler,
    x: &Tensor,
    grid: &Tensor,
    out: &mut TensorMut,
) -> Result<()> {
    let ([channels, height, width], points) =
        ([1, 2, 3].map(|axis| x.shape()[axis]), volume(&out.shape()[2..]));
    view_mut(out).move_last(AxisSet::one(1)).write(cx, |out: &mut [T]| {
        let (x, grid) = (&*view(x).move_last(AxisSet::one(1)).read::<T>(cx)?, &*read::<T>(cx, grid)?);
        for_rows(cx.threads(), out, channels, channels + 32, &|first, pixels| {
            for (point, pixel) in (first..).zip(pixels.chunks_exact_mut(channels)) {
                let (columns, rows) =
                    (sampler.taps(grid[2 * point], width), sampler.taps(grid[2 * point + 1], height));
                pixel.fill(T::ZERO);
                for &(row, above) in &rows[..sampler.width()] {
                    for &(column, beside) in &columns[..sampler.width()] {
                        let weight = above * beside;
                        if row != OUTSIDE && column != OUTSIDE {
                            let x = &x[((point / points * height + row) * width + column) * channels..];
                            pixel.iter_mut().zip(x).for_each(|(y, &x)| *y = *y + x * weight);
                        } else if weight.is_nan() {
                            pixel.fill(weight);
                        }
                    }
                }
            }
        });
        Ok(())
    })
}
