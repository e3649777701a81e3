//! Random tensors. Each element depends only on the call's seed and its row-major position.

use core::f64::consts::TAU;

use crate::elementwise::prelude::*;
use crate::reduce::sort::{key, place_ranks};

kernels! {
    #[random] "aten::multinomial.out" => multinomial,
    #[random] "aten::native_dropout.out" => dropout,
    #[random] "aten::rand.out" => |cx: &mut Context, size: &[i64], out: TensorMut| uniform(cx, &shape_of(size)?, out),
    #[random] #[blind_to_zero_signs]
    "aten::rand_like.out" => |cx: &mut Context, x: Tensor, _: Ignored, out: TensorMut| uniform(cx, x.shape(), out),
    #[random] "aten::randint.low_out" => integers,
    #[random]
    "aten::randint.out" => |cx: &mut Context, high: i64, size: &[i64], out: TensorMut| integers(cx, 0, high, size, out),
    #[random] "aten::randn.out" => |cx: &mut Context, size: &[i64], out: TensorMut| normal(cx, &shape_of(size)?, out),
    #[random] #[blind_to_zero_signs]
    "aten::randn_like.out" => |cx: &mut Context, x: Tensor, _: Ignored, out: TensorMut| normal(cx, x.shape(), out),
    #[random] "aten::randperm.out" => permutation,
}

/// The SplitMix64 generator, which can jump to any position.
#[derive(Clone, Copy)]
struct Stream(u64);

impl Stream {
    fn bits(self, position: usize) -> u64 {
        let mut z = self.0.wrapping_add((position as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
        z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ z >> 31
    }

    /// In `0..1`, with so few digits that a float with as many holds it, and cannot round it up to 1.
    fn unit(self, position: usize, digits: u32) -> f64 {
        (self.bits(position) >> (64 - digits)) as f64 / (1u64 << digits) as f64
    }

    fn below(self, position: usize, bound: u64) -> u64 {
        ((u128::from(self.bits(position)) * u128::from(bound)) >> 64) as u64
    }
}

fn generate<T: Number>(cx: &Context, out: &mut TensorMut, element: impl Fn(usize) -> T + Sync) -> Result<()> {
    write(cx, out, |out: &mut [T]| {
        for_rows(cx.threads(), out, 1, 8, &|first, out| {
            (first..).zip(out).for_each(|(i, y)| *y = element(i))
        });
        Ok(())
    })
}

fn uniform(cx: &mut Context, shape: &[usize], mut out: TensorMut) -> Result<()> {
    let digits = match out.dtype() {
        DType::BF16 => 8,
        DType::F16 | DType::Complex32 => 11,
        DType::F32 | DType::Complex64 => 24,
        DType::F64 | DType::Complex128 => 53,
        dtype => return Err(unsupported(dtype)),
    };
    out.resize(shape)?;
    let stream = Stream(cx.next_seed());
    if out.dtype().is_complex() {
        return generate(cx, &mut out, |i| {
            Complex::new(stream.unit(2 * i, digits), stream.unit(2 * i + 1, digits))
        });
    }
    generate(cx, &mut out, |i| stream.unit(i, digits))
}

fn normal(cx: &mut Context, shape: &[usize], mut out: TensorMut) -> Result<()> {
    out.resize(shape)?;
    let stream = Stream(cx.next_seed());
    // The Box-Muller transform: half the square of a radius, and an angle.
    let polar = |i: usize| (-(1.0 - stream.unit(2 * i, 53)).ln(), TAU * stream.unit(2 * i + 1, 53));
    match Kind::of(out.dtype()) {
        Kind::Float => generate(cx, &mut out, |i| {
            let (energy, angle) = polar(i);
            (2.0 * energy).sqrt() * angle.cos()
        }),
        Kind::Complex => generate(cx, &mut out, |i| {
            let (energy, angle) = polar(i);
            Complex::from_polar(energy.sqrt(), angle)
        }),
        _ => Err(unsupported(out.dtype())),
    }
}

fn integers(cx: &mut Context, low: i64, high: i64, size: &[i64], mut out: TensorMut) -> Result<()> {
    ensure!(low < high, "there is no integer from {low} up to {high}");
    out.resize(&shape_of(size)?)?;
    let stream = Stream(cx.next_seed());
    generate(cx, &mut out, |i| low.wrapping_add_unsigned(stream.below(i, high.abs_diff(low))))
}

fn permutation(cx: &mut Context, n: i64, mut out: TensorMut) -> Result<()> {
    out.resize(&[size_of_arg("n", n)?])?;
    let stream = Stream(cx.next_seed());
    write(cx, &mut out, |out: &mut [i64]| {
        for index in 0..out.len() {
            out[index] = index as i64;
            out.swap(index, stream.below(index, index as u64 + 1) as usize);
        }
        Ok(())
    })
}

fn multinomial(
    cx: &mut Context,
    x: Tensor,
    samples: i64,
    replacement: bool,
    _generator: Ignored,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(Kind::of(x.dtype()) == Kind::Float, "the odds are {}, not floats", x.dtype());
    let (&[len] | &[_, len]) = x.shape() else {
        bail!("the odds have shape {:?}, not one or two axes", x.shape());
    };
    let samples = size_of_arg("the number of samples", samples)?;
    ensure!(
        samples > 0 && (replacement || samples <= len),
        "{samples} samples cannot be drawn from {len} categories"
    );
    out.resize(&x.shape().with(x.rank() - 1, samples)?)?;
    let (stream, odds) = (Stream(cx.next_seed()), read::<f64>(cx, &x)?);
    write(cx, &mut out, |out: &mut [i64]| {
        let mut table = cx.scratch::<[f64; 2]>(len)?;
        for (row, out) in out.chunks_exact_mut(samples).enumerate() {
            let odds = &odds[row * len..][..len];
            let largest = odds.iter().fold(0.0, |largest: f64, &odds| largest.max(odds));
            ensure!(
                largest > 0.0 && odds.iter().all(|odds| (0.0..f64::INFINITY).contains(odds)),
                "the odds of row {row} must be finite and not negative, and one must be positive"
            );
            let shares = odds.iter().map(|odds| odds / largest);
            if replacement {
                draw_freely(shares, |sample| stream.unit(row * samples + sample, 53), &mut table, out);
            } else {
                draw_each_once(
                    shares,
                    |category| stream.unit(row * len + category, 53),
                    bytemuck::cast_slice_mut(&mut table),
                    out,
                );
            }
        }
        Ok(())
    })
}

/// Looks each sample up in the running sum of the odds.
fn draw_freely(
    odds: impl Iterator<Item = f64>,
    unit: impl Fn(usize) -> f64,
    sums: &mut [[f64; 2]],
    out: &mut [i64],
) {
    let total = sums.iter_mut().zip(odds).fold(0.0, |total, (sum, odds)| {
        sum[0] = total + odds;
        sum[0]
    });
    for (sample, y) in out.iter_mut().enumerate() {
        // It is above 0, so a category without odds is never the first to reach it.
        let target = (1.0 - unit(sample)) * total;
        *y = sums.partition_point(|sum| sum[0] < target) as i64;
    }
}

/// Gives each category an exponential waiting time with its odds as the rate. They arrive in the order of draws.
fn draw_each_once(
    odds: impl Iterator<Item = f64>,
    unit: impl Fn(usize) -> f64,
    times: &mut [[u64; 2]],
    out: &mut [i64],
) {
    for (category, (pair, odds)) in times.iter_mut().zip(odds).enumerate() {
        let time =
            if odds > 0.0 { (-(1.0 - unit(category)).ln() / odds).min(f64::MAX) } else { f64::INFINITY };
        *pair = [key(time), category as u64];
    }
    place_ranks(times, 0..out.len());
    out.iter_mut().zip(times).for_each(|(y, pair)| *y = pair[1] as i64);
}

fn dropout(
    cx: &mut Context,
    x: Tensor,
    p: f64,
    train: Option<bool>,
    mut out: TensorMut,
    mut mask: TensorMut,
) -> Result<()> {
    ensure!((0.0..=1.0).contains(&p), "the probability is {p}, but must be from 0 to 1");
    mask.resize(x.shape())?;
    if train == Some(false) {
        fill(cx, Scalar::Bool(true), &mut mask);
        return reshape(cx, &x, x.shape(), &mut out);
    }
    let (stream, scale) = (Stream(cx.next_seed()), if p < 1.0 { 1.0 / (1.0 - p) } else { 0.0 });
    generate(cx, &mut mask, |i| Flag::from(stream.unit(i, 53) >= p))?;
    let (x, mask) = (Operand::from(&x), mask.as_tensor());
    let mask = Operand::from(&mask);
    map!(cx, [x, mask] as out.dtype() => &mut out; f64 | Complex => x * mask * scale)
}
