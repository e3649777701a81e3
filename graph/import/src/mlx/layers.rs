//! The instructions of a network's layers. Images have their channels last.

use pteron_graph::{Argument, Op, Pool, Reduction, Unary};
use pteron_runtime::{DType, Result, Scalar, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Attention, Convolution, Int, Windows};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::Tensor;
    Some(match name {
        "Addmm" => Tensor(2, |n| {
            let product = n.tensor(0)?.matmul(n.tensor(1)?)?;
            let Some(bias) = n.optional(3)? else { return Ok(product) };
            product.times(n.float(4, 1.0)?)?.add(bias.times(n.float(5, 1.0)?)?)
        }),
        "GatherMm" => {
            Tensor(2, |n| picked(n.tensor(0)?, n.optional(3)?)?.matmul(picked(n.tensor(1)?, n.optional(4)?)?))
        }
        "Conv1D" => Tensor(2, |n| convolve(n, 1, false)),
        "Conv2D" => Tensor(2, |n| convolve(n, 2, false)),
        "Conv3D" => Tensor(2, |n| convolve(n, 3, false)),
        "ConvTranspose1D" => Tensor(2, |n| convolve(n, 1, true)),
        "ConvTranspose2D" => Tensor(2, |n| convolve(n, 2, true)),
        "ConvTranspose3D" => Tensor(2, |n| convolve(n, 3, true)),
        "RMSNorm" => Tensor(2, |n| {
            let x = n.tensor(0)?;
            x.normalise(&[x.axis(-1)?], false, n.float(3, 0.0)?, [n.optional(1)?, None])
        }),
        "LayerNorm" => Tensor(1, |n| {
            let x = n.tensor(0)?;
            x.normalise(&[x.axis(-1)?], true, n.float(4, 0.0)?, [n.optional(2)?, n.optional(3)?])
        }),
        "Sdpa" => Tensor(3, |n| {
            let (keys, values, scale) = (n.tensor(1)?, n.tensor(2)?, Some(n.float(4, 0.0)?));
            n.tensor(0)?.attend(Attention {
                keys,
                values,
                mask: n.optional(5)?,
                scale,
                is_causal: n.flag(6)?,
            })
        }),
        "Rope" => Tensor(1, rotate),
        _ => return None,
    })
}

/// The matrices of a stack that some indices name. They count through all its leading axes.
pub(super) fn picked<'b>(stack: Array<'b>, indices: Option<Array<'b>>) -> Result<Array<'b>> {
    let Some(indices) = indices else { return Ok(stack) };
    if stack.rank() == 3 {
        return stack.take(0, indices);
    }
    let sizes = [(-1i64).into(), stack.size(stack.axis(-2)?)?, stack.size(stack.axis(-1)?)?];
    stack.reshape(&sizes)?.take(0, indices)
}

/// From field 3 on, each setting has a field for each axis.
fn convolve<'b>(n: &Node<'b, '_>, count: usize, is_transposed: bool) -> Result<Array<'b>> {
    let setting = |index: usize, absent: i32| {
        (0..count).map(|axis| n.size(3 + index * count + axis, absent)).collect::<Result<Vec<_>>>()
    };
    let (before, dilation) = (setting(1, 0)?, setting(2, 1)?);
    let windows =
        Windows { after: before.clone(), before, dilation, ..Windows::new(Vec::new(), setting(0, 1)?) };
    let groups = n.size(3 + (3 + usize::from(is_transposed)) * count, 1)?;
    let (mut filter, extra) = (n.tensor(1)?, is_transposed.then(|| setting(3, 0)).transpose()?);
    if let (true, [outputs, rest @ ..]) = (is_transposed, &filter.bounds()[..]) {
        filter = filter.reshape_to(&[&[groups, outputs / groups.max(1)], rest].concat())?;
    }
    n.tensor(0)?.convolve(filter, None, Convolution { windows, groups, extra })
}

/// The exporter writes a pool as a reduction over windows that strides make. If this is one, it is done as one.
pub(super) fn as_pool<'b>(windows: Array<'b>, kind: Reduction, axes: &[usize]) -> Result<Option<Array<'b>>> {
    let (Some((Op::Call(call), inputs)), Reduction::Max | Reduction::Mean) = (windows.maker(), kind) else {
        return Ok(None);
    };
    let ("as_strided_copy.out", [_, _, Argument::Ints(strides), Argument::Number(Scalar::Int(0)), _]) =
        (call.name(), &call.args[..])
    else {
        return Ok(None);
    };
    let (x, shape, count) = (inputs[0], windows.bounds(), axes.len());
    let fits = (1..=3).contains(&count)
        && x.rank() == count + 2
        && strides.len() == 2 * count + 2
        && shape.len() == strides.len();
    if !fits
        || x.is_dynamic()
        || windows.count() == 0
        || x.dtype() != DType::F32
        || !axes.iter().copied().eq(count + 1..=2 * count)
    {
        return Ok(None);
    }
    let dense = pteron_graph::View::dense(&x.bounds()).strides;
    let steps = |first: usize| {
        let step = |axis: usize| {
            usize::try_from(strides[first + axis])
                .ok()
                .filter(|stride| stride.is_multiple_of(dense[1 + axis]))
        };
        (0..count)
            .map(|axis| step(axis).map(|stride| stride / dense[1 + axis]).filter(|&step| step > 0))
            .collect::<Option<Vec<_>>>()
    };
    let (Some(stride), Some(dilation)) = (steps(1), steps(count + 1)) else { return Ok(None) };
    let settings = Windows { dilation, ..Windows::new(shape[count + 1..=2 * count].into(), stride) };
    let pooled = x.pool(if kind == Reduction::Max { Pool::Max } else { Pool::Average }, settings, false).ok();
    let expected = [&shape[..=count], &shape[2 * count + 1..]].concat();
    let is_whole = strides[0] == dense[0] as i64 && strides[2 * count + 1] == 1;
    Ok(pooled.filter(|pooled| is_whole && pooled.bounds() == expected))
}

/// Turns the first features of each token by its position, times a frequency for each pair.
fn rotate<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (b, x, len, offset) = (n.b, n.tensor(0)?.float()?, n.size(2, 0)?, n.inner(3)?);
    ensure!(
        len.is_multiple_of(2) && (2..=x.dim(-1)?.bound).contains(&len),
        InvalidFile,
        "it turns {len} features of {:?}",
        x.dims()
    );
    let (tokens, one) = (x.size(x.axis(-2)?)?, Int::from(1i64));
    let positions = match offset.variable(0)?.filter(|_| offset.flag(2).unwrap_or(false)) {
        Some(start) => b.arange(&start.int()?, &start.int()?.add(&tokens)?, &one)?.unsqueeze(&[1])?,
        // There may be one for each sequence.
        None => {
            let sizes =
                Vec::from_iter((0..x.rank()).map(|axis| Int::from(if axis == 0 { -1i64 } else { 1 })));
            b.arange(&0i64.into(), &tokens, &one)?.unsqueeze(&[1])?.add(offset.tensor(1)?.reshape(&sizes)?)?
        }
    };
    let frequencies = match n.optional(4)? {
        Some(periods) => periods.unary(Unary::Reciprocal)?,
        None => {
            b.spend(len)?;
            let base = n.float(6, 500_000.0)?;
            let each = (0..len / 2).map(|pair| Scalar::Double(base.powf(-2.0 * pair as f64 / len as f64)));
            b.numbers(&Vec::from_iter(each), DType::F32, &[len / 2])?
        }
    };
    let mut angles = positions.float()?.times(n.float(7, 1.0)?)?.mul(frequencies)?;
    let pairs_neighbours = n.flag(5)?;
    if !pairs_neighbours {
        angles = Array::concat(&[angles; 2], -1)?;
    }
    let (cos, sin) = (angles.unary(Unary::Cos)?, angles.unary(Unary::Sin)?);
    x.change_first(len, |x| {
        if pairs_neighbours { x.rotate_neighbours(cos, sin) } else { x.rotate_halves(cos, sin) }
    })
}
