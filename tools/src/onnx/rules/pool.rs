//! Pooling and resizing.

use pteron::{DType, Result, ensure};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::call::{Operand, fixed_shape};
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::Fixed;
use crate::onnx::indexing::check_table;
use crate::onnx::layers::Windows;

pub const RULES: Table = &[
    ("max_pool2d_with_indices.out", |c| max_pool(c, 2)),
    ("max_pool3d_with_indices.out", |c| max_pool(c, 3)),
    ("avg_pool2d.out", |c| average_pool(c, 2)),
    ("avg_pool3d.out", |c| average_pool(c, 3)),
    ("_adaptive_avg_pool2d.out", |c| adaptive_average_pool(c, 2)),
    ("_adaptive_avg_pool3d.out", |c| adaptive_average_pool(c, 3)),
    ("upsample_nearest1d.vec_out", |c| nearest(c, 1)),
    ("upsample_nearest2d.vec_out", |c| nearest(c, 2)),
    ("upsample_nearest3d.vec_out", |c| nearest(c, 3)),
    ("upsample_linear1d.vec_out", |c| linear(c, 1)),
    ("upsample_bilinear2d.vec_out", |c| linear(c, 2)),
    ("upsample_trilinear3d.vec_out", |c| linear(c, 3)),
];

/// The first argument, whose last axes are spatial.
#[derive(Clone, Copy)]
struct Image<'g> {
    x: Operand<'g>,
    /// The first spatial axis: 2, or 1 if there is no batch axis.
    first: usize,
}

impl<'g> Image<'g> {
    fn of(c: &Call<'g>, spatial: usize) -> Result<Self> {
        let x = c.tensor(0)?;
        let first = x.rank().wrapping_sub(spatial);
        ensure!(matches!(first, 1 | 2) && c.out.shape.len() == x.rank(), "its input has the wrong rank");
        Ok(Self { x, first })
    }

    fn batched(self) -> Result<Wire<'g>> {
        ensure!(self.x.dtype.is_float(), "opset 10 pools only floats");
        Ok(self.x.widen().unsqueeze(self.first - 1..1))
    }

    fn restore(self, result: Wire<'g>) -> Wire<'g> {
        if self.first == 2 { result } else { result.squeeze(vec![0]) }
    }

    /// Each spatial axis, with its size in the input and in the result.
    fn axes(self, c: &Call) -> Result<Vec<(usize, usize, usize)>> {
        let (shape, out) = (fixed_shape(self.x.shape)?, fixed_shape(c.out.shape)?);
        out[self.first..].iter().try_for_each(|&size| check_table(size))?;
        Ok((self.first..shape.len()).map(|axis| (axis, shape[axis], out[axis])).collect())
    }
}

/// ONNX's `ceil_mode` has meant different things, so it becomes padding at the end.
fn windows(c: &Call, image: Image, dilations: Vec<usize>, ceil_mode: bool) -> Result<Windows> {
    let count = dilations.len();
    let (kernel, before) = (c.window(1, count, 1)?, c.window(3, count, 0)?);
    let strides = if c.ints(2)?.is_empty() { kernel.clone() } else { c.window(2, count, 1)? };
    let mut after = before.clone();
    for (at, (_, from, to)) in if ceil_mode { image.axes(c)? } else { Vec::new() }.into_iter().enumerate() {
        let reach = to
            .saturating_sub(1)
            .saturating_mul(strides[at])
            .saturating_add((kernel[at] - 1) * dilations[at] + 1);
        after[at] = reach.saturating_sub(from + before[at]).max(before[at]);
    }
    Ok(Windows { kernel, strides, dilations, before, after })
}

fn max_pool<'g>(c: &Call<'g>, spatial: usize) -> Results<'g> {
    let (image, dilations) = (Image::of(c, spatial)?, c.window(4, spatial, 1)?);
    let (mut windows, x) = (windows(c, image, dilations, c.flag(5)?)?, image.batched()?);
    // Padding must be narrower than the kernel, which dilation can prevent. Then surplus windows are cut off instead.
    let overhangs = windows.overhangs();
    if overhangs {
        windows.after.clone_from(&windows.before);
    }
    let attributes =
        || Vec::from_iter(windows.dilated_attributes().into_iter().chain(attributes![ceil_mode = overhangs]));
    let surplus = if overhangs { image.axes(c)? } else { Vec::new() };
    let trim = |x| {
        surplus
            .iter()
            .fold(image.restore(x), |x, &(axis, _, to)| x.slice(axis, Fixed(0), Fixed(to as i64), Fixed(1)))
    };
    // Two nodes, so that the plain one is left if nothing uses the indices. ONNX counts those across all planes.
    let [_, indices] = c.graph.node("MaxPool", &[x], attributes(), [x.dtype, DType::I64]);
    let plane = (image.first..image.x.rank()).fold(Fixed(1), |plane, axis| plane * image.x.size(axis));
    Ok(vec![trim(x.op("MaxPool", &[], attributes())), trim(indices.binary("Mod", plane.wire(c.graph)))])
}

fn average_pool<'g>(c: &Call<'g>, spatial: usize) -> Results<'g> {
    let image = Image::of(c, spatial)?;
    let windows = windows(c, image, vec![1; spatial], c.flag(4)?)?;
    let counts_padding = c.flag(5)? || !c.is_none(6);
    let mut mean = image.restore(image.batched()?.average_pool(&windows, counts_padding));
    if !c.is_none(6) {
        return one(mean * (windows.kernel.iter().map(|&taps| taps as f64).product::<f64>() / c.float(6)?));
    } else if !counts_padding || windows.before == windows.after {
        return one(mean);
    }
    // PyTorch counts the padding that was asked for, but not what `ceil_mode` added.
    for (at, (axis, from, to)) in image.axes(c)?.into_iter().enumerate() {
        let (kernel, padded) = (windows.kernel[at], from + 2 * windows.before[at]);
        let counted =
            |index: usize| kernel.min(padded.saturating_sub(index.saturating_mul(windows.strides[at])));
        let factors = Vec::from_iter((0..to).map(|index| kernel as f64 / counted(index) as f64));
        mean = mean * c.graph.vector(&factors, mean.dtype).along(axis, image.x.rank());
    }
    one(mean)
}

fn adaptive_average_pool<'g>(c: &Call<'g>, spatial: usize) -> Results<'g> {
    let image = Image::of(c, spatial)?;
    let axes = image.axes(c)?;
    ensure!(axes.iter().all(|(_, from, to)| *to > 0 && from % to == 0), "its windows differ in size");
    let kernel = Vec::from_iter(axes.iter().map(|(_, from, to)| from / to));
    one(image.restore(image.batched()?.op(
        "AveragePool",
        &[],
        attributes![kernel_shape = &*kernel, strides = &*kernel],
    )))
}

/// The scale factor for the spatial axis at this position, if argument `index` gives them.
fn factor(c: &Call, index: usize, at: usize) -> Option<f64> {
    c.floats(index).get(at).copied().filter(|&factor| factor > 0.0)
}

fn nearest<'g>(c: &Call<'g>, spatial: usize) -> Results<'g> {
    let image = Image::of(c, spatial)?;
    one(image.axes(c)?.into_iter().enumerate().fold(*image.x, |x, (at, (axis, from, to))| {
        let step = factor(c, 2, at).map_or(from as f32 / to as f32, |factor| factor.recip() as f32);
        let source = |index: usize| match to {
            _ if to == from => index,
            _ if to == 2 * from => index / 2,
            _ => ((index as f32 * step) as usize).min(from - 1),
        };
        x.gather(axis, c.graph.ints(&Vec::from_iter((0..to).map(|index| source(index) as i64))))
    }))
}

fn linear<'g>(c: &Call<'g>, spatial: usize) -> Results<'g> {
    let (image, align_corners) = (Image::of(c, spatial)?, c.flag(2)?);
    ensure!(image.x.dtype.is_float(), "it interpolates integers");
    one(image.axes(c)?.into_iter().enumerate().try_fold(image.x.widen(), |x, (at, (axis, from, to))| {
        x.interpolate((axis, image.x.rank()), (from, to), factor(c, 3, at), align_corners)
    })?)
}
