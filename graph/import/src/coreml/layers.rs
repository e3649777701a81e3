//! The operations of a network's layers. Images have their channels first.

use pteron_graph::{Dim, Math, Op, Pool, Reduction, Unary};
use pteron_runtime::{DType, Result, Scalar, bail, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Attention, Convolution, Edge, Int, Windows, items, natural};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::One;
    Some(match name {
        "linear" => One(|n| n.x()?.linear(n.tensor("weight")?, n.optional("bias")?, false)),
        "matmul" => One(|n| {
            let operand = |name: &str, flag: &str| match n.tensor(name)? {
                x if x.rank() > 1 && n.flag(flag)? => x.transposed(),
                x => Ok(x),
            };
            operand("x", "transpose_x")?.matmul(operand("y", "transpose_y")?)
        }),
        // Its one equation is `chw,whu->chu`, perhaps with a batch.
        "einsum" => One(|n| match n.tensors("values")?[..] {
            [a, b] => a.move_axis(-2, -3)?.matmul(b.move_axis(-2, -3)?)?.move_axis(-2, -3),
            _ => n.refuse("equation"),
        }),
        "scaled_dot_product_attention" => One(|n| {
            let (keys, values, mask) = (n.tensor("key")?, n.tensor("value")?, n.optional("attn_mask")?);
            n.tensor("query")?.attend(Attention { keys, values, mask, scale: None, is_causal: false })
        }),
        "conv" => One(|n| {
            let (x, filter) = (n.x()?, n.tensor("weight")?);
            let windows = padded(n, windows(n, filter.bounds().into_iter().skip(2).collect())?)?;
            let settings = Convolution { windows, groups: n.size("groups", 1)?, extra: None };
            x.move_axis(1, -1)?
                .convolve(filter.move_axis(1, -1)?, n.optional("bias")?, settings)?
                .move_axis(-1, 1)
        }),
        "conv_transpose" => One(convolve_transposed),
        "max_pool" => One(|n| pool(n, n.x()?, Pool::Max)),
        "avg_pool" => One(|n| {
            pool(
                n,
                n.x()?,
                if n.flag("exclude_padding_from_average")? {
                    Pool::Average
                } else {
                    Pool::AverageWithPadding
                },
            )
        }),
        "l2_pool" => One(|n| {
            let area: f64 = n.wholes("kernel_sizes")?.into_iter().map(|size| size as f64).product();
            pool(n, n.x()?.unary(Unary::Square)?, Pool::AverageWithPadding)?.times(area)?.unary(Unary::Sqrt)
        }),

        "layer_norm" => One(|n| {
            let x = n.x()?;
            let axes = x.reduced_axes(&n.wholes("axes")?)?;
            let first = axes.first().copied().unwrap_or_default();
            let others = Vec::from_iter(
                (first..x.rank()).filter(|axis| !axes.contains(axis)).map(|axis| (axis - first) as i64),
            );
            let vector = |name: &str| n.optional(name)?.map(|vector| vector.unsqueeze(&others)).transpose();
            x.normalise(&axes, true, n.float("epsilon", 1e-5)?, [vector("gamma")?, vector("beta")?])
        }),
        "batch_norm" => One(|n| {
            let (x, epsilon) = (n.x()?, n.float("epsilon", 1e-5)?);
            let operands = items![
                x,
                n.optional("gamma")?,
                n.optional("beta")?,
                n.tensor("mean")?,
                n.tensor("variance")?,
                0.0,
                epsilon
            ];
            let unused = (x.dtype(), vec![Dim::fixed(0)]);
            let results = [(x.dtype(), x.dims()), unused.clone(), unused];
            Ok(n.b.call_for(1, "_native_batch_norm_legit_no_training.out", &operands, &results)?[0])
        }),
        "instance_norm" => One(|n| {
            let (x, sizes) = (n.x()?, n.x()?.sizes()?);
            let [batch, channels, image @ ..] = &sizes[..] else {
                bail!(InvalidFile, "it needs images, not {:?}", x.dims())
            };
            let pixels = n.b.product(image)?;
            let operands = items![
                x,
                n.optional("gamma")?,
                n.optional("beta")?,
                batch,
                channels,
                &pixels,
                channels,
                n.float("epsilon", 1e-5)?
            ];
            let statistics = (x.dtype(), x.dims()[..2].to_vec());
            Ok(n.b.call_for(
                1,
                "native_group_norm.out",
                &operands,
                &[(x.dtype(), x.dims()), statistics.clone(), statistics],
            )?[0])
        }),
        "l2_norm" => One(|n| {
            let x = n.x()?;
            let squares =
                x.unary(Unary::Square)?.reduce(Reduction::Sum, &x.reduced_axes(&[-3, -2, -1])?, true)?;
            x.mul(squares.plus(n.float("epsilon", 1e-6)?)?.unary(Unary::Rsqrt)?)
        }),
        "local_response_norm" => {
            One(|n| {
                let (x, size) = (n.x()?, n.size("size", 1)?);
                let amounts = [size / 2, size.saturating_sub(1) / 2].map(Int::from);
                let squares =
                    x.unary(Unary::Square)?.move_axis(1, -1)?.pad(&amounts, Edge::Fill(Scalar::Int(0)))?;
                let lines = squares.reshape(&[(-1i64).into(), squares.size(x.rank() - 1)?, 1i64.into()])?;
                let means = lines.pool(Pool::Average, Windows::new(vec![size], vec![1]), false)?;
                let means = means.reshape(&x.move_axis(1, -1)?.sizes()?)?.move_axis(-1, 1)?;
                let base = means.times(n.float("alpha", 1e-4)?)?.plus(n.float("k", 1.0)?)?;
                x.div(base.with(
                    Op::Math(Math::Pow),
                    n.b.number(Scalar::Double(n.float("beta", 0.75)?), DType::F32)?,
                )?)
            })
        }
        _ => return None,
    })
}

/// A vector, shaped to go with the second axis of `x`.
pub(super) fn per_channel<'b>(vector: Array<'b>, x: Array) -> Result<Array<'b>> {
    vector.reshape_to(&[vec![vector.count()], vec![1; x.rank().saturating_sub(2)]].concat())
}

/// With the padding that is given as numbers.
fn windows(n: &Node, kernel: Vec<usize>) -> Result<Windows> {
    let count = kernel.len();
    let mut windows = Windows {
        dilation: n.sizes("dilations", count, 1)?,
        ..Windows::new(kernel, n.sizes("strides", count, 1)?)
    };
    if n.text("pad_type", "valid")? == "custom" {
        (windows.before, windows.after) =
            n.sizes("pad", 2 * count, 0)?.as_chunks().0.iter().map(|&[a, b]| (a, b)).unzip();
    }
    windows.check(n.x()?)?;
    Ok(windows)
}

fn span(windows: &Windows, axis: usize) -> usize {
    (windows.kernel[axis] - 1).saturating_mul(windows.dilation[axis]).saturating_add(1)
}

/// With the padding that `same` works out too: there is a window for every stride that starts in the image.
fn padded(n: &Node, mut windows: Windows) -> Result<Windows> {
    let odd_first = match n.text("pad_type", "valid")? {
        "valid" | "custom" => return Ok(windows),
        "same" => 0,
        "same_lower" => 1,
        _ => return n.refuse("pad_type"),
    };
    for axis in 0..windows.kernel.len() {
        let stride = windows.stride[axis];
        let last =
            if stride == 1 { 0 } else { n.x()?.fixed_size(2 + axis as i64)?.saturating_sub(1) % stride };
        let total = span(&windows, axis).saturating_sub(last + 1);
        windows.before[axis] = (total + odd_first) / 2;
        windows.after[axis] = total - windows.before[axis];
    }
    Ok(windows)
}

fn pool<'b>(n: &Node<'b, '_>, x: Array<'b>, kind: Pool) -> Result<Array<'b>> {
    let windows = padded(n, windows(n, n.sizes("kernel_sizes", 0, 0)?)?)?;
    x.move_axis(1, -1)?.pool(kind, windows, n.flag("ceil_mode")?)?.move_axis(-1, 1)
}

fn convolve_transposed<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (x, filter, groups) = (n.x()?, n.tensor("weight")?, n.size("groups", 1)?);
    let shape = filter.bounds();
    ensure!(shape.len() > 2 && groups > 0, InvalidFile, "a filter of {shape:?} does not fit {:?}", x.dims());
    let (mut windows, wanted) = (windows(n, shape[2..].into())?, n.wholes("output_shape")?);
    let (is_same, mut extra) = (n.text("pad_type", "valid")? == "same", vec![0; shape.len() - 2]);
    for (axis, extra) in extra.iter_mut().enumerate() {
        let (dim, stride) = (x.dims()[2 + axis], windows.stride[axis] as i64);
        let full = (dim.bound as i64 - 1)
            .saturating_mul(stride)
            .saturating_add(natural(span(&windows, axis) as i64)? as i64);
        let wanted = wanted.get(2 + axis).copied().filter(|_| dim.is_fixed());
        let Some(size) = wanted.or(is_same.then(|| stride.saturating_mul(dim.bound as i64))) else {
            continue;
        };
        let cut = full.saturating_sub(size);
        if is_same {
            windows.before[axis] = natural(cut.max(0) / 2)?;
            windows.after[axis] = natural(cut.max(0))? - windows.before[axis];
        }
        *extra = natural(((windows.before[axis] + windows.after[axis]) as i64).saturating_sub(cut))?;
    }
    let filter =
        filter.reshape_to(&[&[groups, shape[0] / groups], &shape[1..]].concat())?.move_axis(1, -1)?;
    x.move_axis(1, -1)?
        .convolve(filter, n.optional("bias")?, Convolution { windows, groups, extra: Some(extra) })?
        .move_axis(-1, 1)
}
