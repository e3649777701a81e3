//! Matrix products, convolutions and norms.

use pteron::{Result, ensure, error};

use super::{Call, Results, Table, Wire, one};
use crate::onnx::graph::attributes;
use crate::onnx::indexing::Size::Fixed;
use crate::onnx::layers::Windows;

pub const RULES: Table = &[
    ("mm.out bmm.out", |c| one(c.input(0)?.binary("MatMul", c.input(1)?))),
    ("addmm.out", addmm),
    ("linear.out", linear),
    ("convolution.out", convolution),
    ("_native_batch_norm_legit_no_training.out", batch_norm),
    ("_native_batch_norm_legit.no_stats_out", batch_norm_of_batch),
    ("native_layer_norm.out", layer_norm),
    ("native_group_norm.out", group_norm),
];

fn addmm<'g>(c: &Call<'g>) -> Results<'g> {
    let (bias, a, b) = (c.input(0)?, c.input(1)?, c.input(2)?);
    let (beta, alpha) = (c.float(3)?, c.float(4)?);
    if a.dtype.is_float() && beta != 0.0 {
        return one(a.op("Gemm", &[b, bias], attributes![alpha = alpha, beta = beta]));
    }
    let product = a.binary("MatMul", b) * alpha;
    one(if beta == 0.0 { product } else { product + bias * beta })
}

fn linear<'g>(c: &Call<'g>) -> Results<'g> {
    let product = c.input(0)?.binary("MatMul", c.input(1)?.transpose(&[1, 0]));
    one(if c.is_none(2) { product } else { product + c.input(2)? })
}

fn convolution<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, weight, transposed) = (c.tensor(0)?, c.tensor(1)?, c.flag(6)?);
    ensure!(x.dtype.is_float(), "`Conv` takes only floats");
    ensure!(x.rank() > 2 && x.rank() == weight.rank(), "its input has no batch axis");
    let window = |index, least| c.window(index, x.rank() - 2, least);
    let (kernel, before) = (weight.bounds().split_off(2), window(4, 0)?);
    let windows =
        Windows { kernel, strides: window(3, 1)?, dilations: window(5, 1)?, after: before.clone(), before };
    let (bias, extra) = (c.optional_input(2)?, transposed.then(|| window(7, 0)).transpose()?);
    one(c.input(0)?.convolve(*weight, bias, &windows, c.int(8)? as usize, extra)?)
}

fn batch_norm<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, mean, variance) = (c.input(0)?, c.input(3)?, c.input(4)?);
    let or = |index, absent| {
        if c.is_none(index) { Ok(x.like(absent).binary("Expand", mean.shape())) } else { c.input(index) }
    };
    one(x.op(
        "BatchNormalization",
        &[or(1, 1.0)?, or(2, 0.0)?, mean, variance],
        attributes![epsilon = c.float(6)?],
    ))
}

fn batch_norm_of_batch<'g>(c: &Call<'g>) -> Results<'g> {
    let rank = c.tensor(0)?.rank();
    let [x, mean, scale] =
        c.input(0)?.normalize(&Vec::from_iter((0..rank).filter(|&axis| axis != 1)), c.float(5)?);
    Ok(vec![affine(c, x, 1, |p| p.along(1, rank))?, mean.reshape(&[Fixed(-1)]), scale.reshape(&[Fixed(-1)])])
}

fn layer_norm<'g>(c: &Call<'g>) -> Results<'g> {
    let rank = c.tensor(0)?.rank();
    let first = rank
        .checked_sub(c.sizes(1)?.len())
        .ok_or_else(|| error!("it normalises more axes than there are"))?;
    let [x, mean, scale] = c.input(0)?.normalize(&Vec::from_iter(first..rank), c.float(4)?);
    Ok(vec![affine(c, x, 2, |parameter| parameter)?, mean, scale])
}

fn group_norm<'g>(c: &Call<'g>) -> Results<'g> {
    let (x, groups) = (c.tensor(0)?, [c.size(3)?, c.size(6)?, Fixed(-1)]);
    let [grouped, mean, scale] = c.input(0)?.reshape(&groups).normalize(&[2], c.float(7)?);
    let result =
        affine(c, grouped.binary("Reshape", x.wire.shape()), 1, |parameter| parameter.along(1, x.rank()))?;
    Ok(vec![result, mean.reshape(&groups[..2]), scale.reshape(&groups[..2])])
}

/// Applies the optional weight at argument `first`, and the optional bias after it.
fn affine<'g>(
    c: &Call<'g>,
    x: Wire<'g>,
    first: usize,
    align: impl Fn(Wire<'g>) -> Wire<'g>,
) -> Result<Wire<'g>> {
    Ok(x.affine(c.optional_input(first)?.map(&align), c.optional_input(first + 1)?.map(&align)))
}
