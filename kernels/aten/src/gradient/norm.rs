//! Gradients of layer and group normalisation.

use super::{accumulate, expect_shape, wanted};
use crate::nn::norm::Layout;
use crate::support::prelude::*;

kernels! {
    "aten::native_group_norm_backward.out" => group_norm,
    "aten::native_layer_norm_backward.out" => layer_norm,
}

struct Backward<'a> {
    layout: Layout,
    gradient: Tensor<'a>,
    x: Tensor<'a>,
    mean: Tensor<'a>,
    rstd: Tensor<'a>,
    weight: Option<Tensor<'a>>,
    mask: [bool; 3],
}

fn layer_norm(
    cx: &mut Context,
    gradient: Tensor,
    x: Tensor,
    normalized: &[i64],
    mean: Tensor,
    rstd: Tensor,
    weight: Option<Tensor>,
    _: Ignored,
    mask: &[bool],
    of_input: Option<TensorMut>,
    of_weight: Option<TensorMut>,
    of_bias: Option<TensorMut>,
) -> Result<()> {
    let backward = Backward {
        layout: Layout::of_layers(&x, normalized)?,
        gradient,
        x,
        mean,
        rstd,
        weight,
        mask: wanted(mask)?,
    };
    backward.run(cx, &shape_of(normalized)?, of_input, of_weight, of_bias)
}

fn group_norm(
    cx: &mut Context,
    gradient: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Option<Tensor>,
    batch: i64,
    channels: i64,
    pixels: i64,
    groups: i64,
    mask: &[bool],
    of_input: Option<TensorMut>,
    of_weight: Option<TensorMut>,
    of_bias: Option<TensorMut>,
) -> Result<()> {
    let layout = Layout::of_groups(&x, [batch, channels, pixels], groups)?;
    let backward = Backward { layout, gradient, x, mean, rstd, weight, mask: wanted(mask)? };
    backward.run(cx, &[backward.layout.weights], of_input, of_weight, of_bias)
}

impl Backward<'_> {
    fn run(
        &self,
        cx: &Context,
        weight_shape: &[usize],
        of_input: Option<TensorMut>,
        of_weight: Option<TensorMut>,
        of_bias: Option<TensorMut>,
    ) -> Result<()> {
        let Layout { len, run, weights, shape } = self.layout;
        expect_shape(&self.gradient, self.x.shape())?;
        ensure!(
            [self.mean.numel(), self.rstd.numel()] == [volume(&shape); 2],
            "statistics of shapes {:?} and {:?} should be {shape:?}",
            self.mean.shape(),
            self.rstd.shape()
        );
        let (gradient, x) = (read::<f64>(cx, &self.gradient)?, read::<f64>(cx, &self.x)?);
        let (mean, rstd) = (read::<f64>(cx, &self.mean)?, read::<f64>(cx, &self.rstd)?);
        let weight = read_optional::<f64>(cx, "weight", self.weight.as_ref(), weights)?;
        let normalized = |i: usize| (x[i] - mean[i / len]) * rstd[i / len];
        let weighted =
            |i: usize| gradient[i] * weight.as_ref().map_or(1.0, |weight| weight[i / run % weights]);
        if let Some(mut out) = of_input.filter(|_| self.mask[0]) {
            accumulate(cx, self.x.shape(), &mut out, &mut |out| {
                for (row, out) in out.chunks_exact_mut(len).enumerate() {
                    let all = row * len..(row + 1) * len;
                    let shift = all.clone().map(weighted).sum::<f64>().over(len);
                    let slope = all.clone().map(|i| weighted(i) * normalized(i)).sum::<f64>().over(len);
                    all.zip(out)
                        .for_each(|(i, y)| *y = rstd[row] * (weighted(i) - shift - slope * normalized(i)));
                }
                Ok(())
            })?;
        }
        let sum = |out: &mut TensorMut, term: &dyn Fn(usize) -> f64| {
            accumulate(cx, weight_shape, out, &mut |out| {
                (0..x.len()).for_each(|i| out[i / run % weights] += term(i));
                Ok(())
            })
        };
        of_weight
            .filter(|_| self.mask[1])
            .map_or(Ok(()), |mut out| sum(&mut out, &|i| gradient[i] * normalized(i)))?;
        of_bias.filter(|_| self.mask[2]).map_or(Ok(()), |mut out| sum(&mut out, &|i| gradient[i]))
    }
}
