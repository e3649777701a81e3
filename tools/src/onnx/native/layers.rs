//! Reductions, and the layers of a network.

use pteron::{DType, Result, ensure};
use pteron_graph::{Filter, Form, Norm, Pool, Reduction, Window};

use super::{Held, Input, Native};
use crate::onnx::held::NCHW;
use crate::onnx::layers::Windows;

/// `axes` are the wire's.
pub(super) fn reduce<'g>(x: &Held<'g>, reduction: Reduction, axes: &[usize]) -> Held<'g> {
    let is_of_planes = x.axes.len() == 4 && axes == [2, 3] && x.wire.dtype == DType::F32;
    x.with(match reduction {
        Reduction::Mean if is_of_planes => x.wire.unary("GlobalAveragePool"),
        _ => x.wire.reduction(reduction, axes, true),
    })
}

pub(super) fn pool<'g>(x: &Held<'g>, kind: Pool, window: &Window) -> Result<Held<'g>> {
    let (x, mut windows) = (x.arranged(&NCHW).widen(), Windows::from(window));
    if kind != Pool::Max {
        ensure!(!windows.overhangs(), "its padding is as wide as its window");
        return Ok(Held::image(x.average_pool(&windows, kind == Pool::AverageWithPadding)));
    }
    let mut padded = x;
    if windows.overhangs() {
        let [down, across] = [0, 1].map(|axis| [window.pad_before[axis], window.pad_after[axis]]);
        padded = x.pad(&[[0; 2], [0; 2], down, across], f64::NEG_INFINITY)?;
        (windows.before, windows.after) = (vec![0; 2], vec![0; 2]);
    }
    Ok(Held::image(padded.op("MaxPool", &[], windows.dilated_attributes())))
}

pub(super) fn resize<'g>(x: &Input<'g, '_>, size: [usize; 2], aligns_corners: bool) -> Result<Held<'g>> {
    let mut wire = x.wire.widen();
    for (axis, to) in [1, 2].into_iter().zip(size) {
        let from = x.value.shape[axis];
        ensure!(from.is_fixed(), "it needs static shapes");
        wire = wire.interpolate((x.axes[axis], 4), (from.bound, to), None, aligns_corners)?;
    }
    Ok(x.with(wire))
}

impl<'g> Native<'g, '_> {
    pub(super) fn filter(&self, Filter { form, is_dynamic }: Filter) -> Result<Held<'g>> {
        ensure!(!is_dynamic, "opset 10 has no dynamic quantisation");
        let (filter, bias) = (&self.inputs[1], (self.inputs.len() > 2).then(|| self.wide(2)));
        let (shape, weight, extra) = match form {
            Form::Linear => {
                let product = self.wide(0).binary("MatMul", filter.arranged(&[1, 0]).widen());
                return Ok(self.plain(bias.map_or(product, |bias| product + bias)));
            }
            Form::Conv(shape) => (shape, filter.arranged(&NCHW), None),
            Form::Transposed(shape, extra) => {
                let [height, width] = shape.window.kernel;
                let sizes = [shape.inputs, shape.outputs / shape.groups, height, width];
                (shape, filter.arranged(&[0, 4, 1, 2, 3]).reshape_to(&sizes), Some(extra.to_vec()))
            }
        };
        let (x, windows) = (self.inputs[0].arranged(&NCHW).widen(), Windows::from(&shape.window));
        x.convolve(weight, bias, &windows, shape.groups, extra).map(Held::image)
    }

    pub(super) fn norm(&self, norm: &Norm) -> Result<Held<'g>> {
        ensure!(norm.subtracts_mean, "there is no rule for it");
        let [x, ..] = self.wide(0).normalize(&[self.out.rank() - 1], norm.epsilon.into());
        let [gamma, beta] =
            [&norm.gamma, &norm.beta].map(|numbers| Some(x.graph.vector(numbers.as_ref()?, DType::F32)));
        Ok(self.plain(x.affine(gamma, beta)))
    }
}
