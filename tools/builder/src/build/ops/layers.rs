//! Matrix products, and the layers of neural networks.

use pteron_runtime::{DType, Result, bail, ensure};

use super::elementwise::broadcast;
use super::result;
use crate::{Spec, Var, args};

/// A convolution's settings, which apply to each spatial axis alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvOptions {
    /// The distance between windows. 1 by default.
    pub stride: usize,
    /// The zeros on each side. 0 by default.
    pub padding: usize,
    /// The distance between taps. 1 by default.
    pub dilation: usize,
    /// How many independent groups the channels form. 1 by default.
    pub groups: usize,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self { stride: 1, padding: 0, dilation: 1, groups: 1 }
    }
}

impl ConvOptions {
    /// How many windows of `taps` fit along an axis.
    fn windows(self, size: usize, taps: usize) -> Result<usize> {
        let span = taps.checked_sub(1).and_then(|gaps| gaps.checked_mul(self.dilation)?.checked_add(1));
        let room = span.and_then(|span| size.checked_add(self.padding.checked_mul(2)?)?.checked_sub(span));
        match room.and_then(|room| room.checked_div(self.stride)) {
            Some(steps) => Ok(steps + 1),
            None => bail!("a window of {taps} with {self:?} does not fit in size {size}"),
        }
    }
}

impl Var<'_> {
    /// The product of two matrices, or of two batches of them with the same leading axis.
    pub fn matmul(self, other: Self) -> Self {
        self.builder.attempt("matmul", || {
            let out = self.product(other)?;
            let operator = if out.shape.len() == 2 { "aten::mm.out" } else { "aten::bmm.out" };
            Ok(self.builder.call(operator, args![self, other], out))
        })
    }

    /// `self @ weight.T + bias` over the last axis, in the instructions that the exporter writes for it.
    pub fn linear(self, weight: Self, bias: Option<Self>) -> Self {
        self.builder.attempt("linear", || {
            let spec = self.spec();
            let last = spec.axis(-1)?;
            let rows = if last == 1 { self } else { self.view([-1, spec.shape[last] as i64]) };
            let weight = weight.permute([1, 0]);
            let out = rows.product(weight)?;
            let width = out.shape[1];
            let product = match bias {
                Some(bias) => {
                    let fits = broadcast(&out.shape, &bias.shape())? == out.shape;
                    ensure!(fits, "a bias of shape {:?} does not fit {:?}", bias.shape(), out.shape);
                    self.builder.call("aten::addmm.out", args![bias, rows, weight, 1, 1], out)
                }
                None => rows.matmul(weight),
            };
            let size = |axis: usize| -> crate::Dim {
                if spec.dynamic { self.sym_size(axis as i64).into() } else { spec.shape[axis].into() }
            };
            Ok(if last == 1 { product } else { product.view((0..last).map(size).chain([width.into()])) })
        })
    }

    /// A convolution over as many spatial axes as `weight` has.
    pub fn conv(self, weight: Self, bias: Option<Self>, options: ConvOptions) -> Self {
        self.builder.attempt("conv", || {
            let (input, filter) = (self.shape(), weight.shape());
            let ConvOptions { stride, padding, dilation, groups } = options;
            let fits = input.len() > 2
                && input.len() == filter.len()
                && filter[1].checked_mul(groups) == Some(input[1])
                && filter[0].is_multiple_of(groups)
                && bias.is_none_or(|bias| bias.shape() == filter[..1]);
            ensure!(fits, "input {input:?}, weight {filter:?}, the bias and {groups} groups do not fit");
            let mut shape = vec![input[0], filter[0]];
            for (&size, &taps) in input.iter().zip(&filter).skip(2) {
                shape.push(options.windows(size, taps)?);
            }
            let each = |value: usize| vec![value; input.len() - 2];
            let args = args![
                self,
                weight,
                bias,
                each(stride),
                each(padding),
                each(dilation),
                false,
                each(0),
                groups
            ];
            Ok(self.builder.call("aten::convolution.out", args, result(&[self, weight], shape)))
        })
    }

    /// The maximum of each square window.
    pub fn max_pool2d(self, window: usize, stride: usize, padding: usize) -> Self {
        self.builder.attempt("max_pool2d", || {
            let out = self.pooled(window, stride, padding)?;
            let args = args![self, [window; 2], [stride; 2], [padding; 2], [1, 1], false];
            let outs = [out.clone(), out.with_dtype(DType::I64)];
            Ok(self.builder.call_multi("aten::max_pool2d_with_indices.out", args, outs)[0])
        })
    }

    /// The mean of each square window, padding included.
    pub fn avg_pool2d(self, window: usize, stride: usize, padding: usize) -> Self {
        self.builder.attempt("avg_pool2d", || {
            let args = args![self, [window; 2], [stride; 2], [padding; 2], false, true, ()];
            Ok(self.builder.call("aten::avg_pool2d.out", args, self.pooled(window, stride, padding)?))
        })
    }

    /// Normalises the last axis.
    pub fn layer_norm(self, weight: Option<Self>, bias: Option<Self>, epsilon: f64) -> Self {
        self.builder.attempt("layer_norm", || {
            let (last, mut statistics) = (self.spec().axis(-1)?, self.spec());
            let width = std::mem::replace(&mut statistics.shape[last], 1);
            expect_vectors([weight, bias].into_iter().flatten(), width)?;
            let (args, outs) =
                (args![self, [width], weight, bias, epsilon], [self.spec(), statistics.clone(), statistics]);
            Ok(self.builder.call_multi("aten::native_layer_norm.out", args, outs)[0])
        })
    }

    /// Normalises axis 1 with stored statistics.
    pub fn batch_norm(self, weight: Self, bias: Self, mean: Self, variance: Self, epsilon: f64) -> Self {
        self.builder.attempt("batch_norm", || {
            expect_vectors([weight, bias, mean, variance], self.shape()[self.spec().axis(1)?])?;
            let unused = Spec::new(self.dtype(), [0]);
            let (args, outs) = (
                args![self, weight, bias, mean, variance, 0.1, epsilon],
                [self.spec(), unused.clone(), unused],
            );
            Ok(self.builder.call_multi("aten::_native_batch_norm_legit_no_training.out", args, outs)[0])
        })
    }

    /// The rows of this table at `indices`.
    pub fn embedding(self, indices: Self) -> Self {
        self.builder.attempt("embedding", || {
            let [_, width] = self.shape()[..] else { bail!("the table has shape {:?}", self.shape()) };
            let out = result(&[self, indices], [indices.shape(), vec![width]].concat());
            Ok(self.builder.call("aten::embedding.out", args![self, indices, -1, false, false], out))
        })
    }

    fn product(self, other: Self) -> Result<Spec> {
        ensure!(self.dtype() == other.dtype(), "it multiplies {} by {}", self.dtype(), other.dtype());
        let shape = match (&self.shape()[..], &other.shape()[..]) {
            (&[rows, a], &[b, columns]) if a == b => vec![rows, columns],
            (&[n, rows, a], &[m, b, columns]) if (n, a) == (m, b) => vec![n, rows, columns],
            (a, b) => bail!("shapes {a:?} and {b:?} cannot be multiplied"),
        };
        Ok(result(&[self, other], shape))
    }

    fn pooled(self, window: usize, stride: usize, padding: usize) -> Result<Spec> {
        let mut shape = self.shape();
        ensure!(matches!(shape.len(), 3 | 4), "shape {shape:?} is not that of an image");
        for size in shape.iter_mut().rev().take(2) {
            *size = ConvOptions { stride, padding, ..ConvOptions::default() }.windows(*size, window)?;
        }
        Ok(result(&[self], shape))
    }
}

fn expect_vectors<'m>(parameters: impl IntoIterator<Item = Var<'m>>, len: usize) -> Result<()> {
    for shape in parameters.into_iter().map(Var::shape) {
        ensure!(shape == [len], "a parameter has shape {shape:?}, but must have [{len}]");
    }
    Ok(())
}
