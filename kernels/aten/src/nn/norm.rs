//! Layer and group normalisation.

use crate::reduce::moments::moments;
use crate::support::prelude::*;

kernels! {
    "aten::native_group_norm.out" => group_norm,
    "aten::native_layer_norm.out" => layer_norm,
}

/// Rows of `len` elements, each normalised by itself. Each weight serves `run` neighbouring elements.
pub struct Layout {
    pub len: usize,
    pub run: usize,
    pub weights: usize,
    /// Of the rows' statistics.
    pub shape: Shape,
}

impl Layout {
    pub fn of_layers(x: &Tensor, normalized: &[i64]) -> Result<Self> {
        let (tail, mut shape) = (shape_of(normalized)?, Shape::new(x.shape())?);
        ensure!(!tail.is_empty() && shape.ends_with(&tail), "shape {shape:?} does not end in {normalized:?}");
        shape[x.rank() - tail.len()..].fill(1);
        Ok(Self { len: volume(&tail), run: 1, weights: volume(&tail), shape })
    }

    pub fn of_groups(x: &Tensor, sizes: [i64; 3], groups: i64) -> Result<Self> {
        let (shape, groups) = (shape_of(&sizes)?, size_of_arg("the number of groups", groups)?);
        ensure!(
            volume(&shape) == x.numel(),
            "shape {:?} does not fit batch, channels and pixels {sizes:?}",
            x.shape()
        );
        ensure!(groups > 0 && shape[1] % groups == 0, "{} channels cannot form {groups} groups", shape[1]);
        let len = (shape[1] / groups).saturating_mul(shape[2]);
        Ok(Self { len, run: shape[2], weights: shape[1], shape: Shape::new(&[shape[0], groups])? })
    }
}

fn layer_norm(
    cx: &mut Context,
    x: Tensor,
    normalized: &[i64],
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
    mut out: TensorMut,
    mut mean: TensorMut,
    mut rstd: TensorMut,
) -> Result<()> {
    let layout = Layout::of_layers(&x, normalized)?;
    dispatch!(
        x.dtype(),
        f32 | f64,
        normalize(cx, &x, &layout, weight, bias, eps, &mut out, &mut mean, &mut rstd)
    )
}

fn group_norm(
    cx: &mut Context,
    x: Tensor,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    batch: i64,
    channels: i64,
    pixels: i64,
    groups: i64,
    eps: f64,
    mut out: TensorMut,
    mut mean: TensorMut,
    mut rstd: TensorMut,
) -> Result<()> {
    let layout = Layout::of_groups(&x, [batch, channels, pixels], groups)?;
    dispatch!(
        x.dtype(),
        f32 | f64,
        normalize(cx, &x, &layout, weight, bias, eps, &mut out, &mut mean, &mut rstd)
    )
}

fn normalize<T: Real + Float>(
    cx: &Context,
    x: &Tensor,
    layout: &Layout,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
    out: &mut TensorMut,
    mean: &mut TensorMut,
    rstd: &mut TensorMut,
) -> Result<()> {
    let Layout { len, run, weights, .. } = *layout;
    out.resize(x.shape())?;
    mean.resize(&layout.shape)?;
    rstd.resize(&layout.shape)?;
    let weight = read_optional::<T>(cx, "weight", weight.as_ref(), weights)?;
    let bias = read_optional::<T>(cx, "bias", bias.as_ref(), weights)?;
    let (x, weight, bias) = (&*read::<T>(cx, x)?, weight.as_deref(), bias.as_deref());

    let mut statistics = cx.scratch::<[T; 2]>(volume(&layout.shape))?;
    for_rows(cx.threads(), &mut statistics, 1, len / 2 + 1, &|first, statistics| {
        for (row, pair) in (first..).zip(statistics) {
            let [mean, squares] = moments(&x[row * len..][..len]);
            *pair = [
                if len == 0 { T::ZERO } else { mean },
                (squares.over(len) + T::from_f64(eps)).sqrt().recip(),
            ];
        }
    });
    let statistics = &*statistics;
    write_column(cx, statistics, 0, mean)?;
    write_column(cx, statistics, 1, rstd)?;

    write(cx, out, |out: &mut [T]| {
        if T::DTYPE == DType::F32 && run == 1 && weights == len {
            let [gamma, beta] = [weight, bias].map(|values| values.map(bytemuck::cast_slice));
            let norm = compute::Norm { columns: len, epsilon: eps as f32, gamma, beta };
            compute::layer_norm(
                Isa::current(),
                norm,
                bytemuck::cast_slice(x),
                bytemuck::cast_slice_mut(out),
                cx.threads(),
            );
            return Ok(());
        }
        for_rows(cx.threads(), out, run, run / 4 + 4, &|first, out| {
            for (index, out) in (first..).zip(out.chunks_exact_mut(run)) {
                let [mean, rstd] = statistics[index * run / len];
                let scale = weight.map_or(rstd, |weight| weight[index % weights] * rstd);
                let shift = bias.map_or(T::ZERO, |bias| bias[index % weights]);
                out.iter_mut().zip(&x[index * run..]).for_each(|(y, &x)| *y = (x - mean) * scale + shift);
            }
        });
        Ok(())
    })
}

/// Writes one of each pair to `out`.
pub fn write_column<T: Number>(
    cx: &Context,
    pairs: &[[T; 2]],
    column: usize,
    out: &mut TensorMut,
) -> Result<()> {
    write(cx, out, |out: &mut [T]| {
        out.iter_mut().zip(pairs).for_each(|(y, pair)| *y = pair[column]);
        Ok(())
    })
}
