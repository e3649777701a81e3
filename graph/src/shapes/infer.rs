//! The shape of each operation's result. Success allocates nothing, since runs apply these rules too.
//!
//! At load a rule can only refuse what no run could accept. Where it cannot tell, it takes the sizes to agree, and
//! gives a bound that holds for every run in which they do.

use pteron_runtime::{Result, error};
use pteron_terms::broadcast;

use super::{Shapes, is_permutation};
use crate::{Conv, ConvShape, Dim, Extent, Form, Op, Pairing, Reduction, Window};

impl Op {
    /// Puts the result's shape in `out`.
    pub fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Result<()> {
        self.try_infer(operands, out).ok_or_else(|| {
            let shapes: Vec<&[Dim]> = (0..operands.count()).filter_map(|index| operands.get(index)).collect();
            let detail = match self {
                Self::Reshape(shape) => format!(" to {shape:?}"),
                Self::Linear(linear) => format!(" with weights {:?}", linear.weights.shape()),
                Self::Conv(conv) => format!(" with a filter of {:?}", conv.weights.shape()),
                _ => String::new(),
            };
            error!("{}{detail} does not fit operands of shapes {shapes:?}", self.name())
        })
    }

    /// As [`infer`](Self::infer), without a message.
    pub fn try_infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        let operand = |index: usize| operands.get(index);
        let x = operand(0)?;
        set(out, x.iter().copied());
        let mut count = 1;
        match self {
            Self::Read(_) | Self::Call(_) => return None,
            Self::Private(op) => return op.infer(operands, out),
            Self::Copy | Self::Cast(_) | Self::Unary(_) | Self::Fill(..) => {}
            Self::Binary(..) | Self::Math(_) | Self::Compare(_) | Self::Select => {
                count = match self {
                    Self::Math(function) => function.operand_count(),
                    Self::Select => 3,
                    _ => 2,
                };
                (1..count).try_for_each(|index| join(out, operand(index)?))?;
            }
            Self::Quantize(..) | Self::Dequantize => {
                count = operands.count().clamp(2, 4);
                (1..count).try_for_each(|index| blocks(out, operand(index)?))?;
            }
            Self::Lookup => {
                count = 2;
                let (_, counts) = operand(1)?.split_last().filter(|(_, counts)| counts.len() == x.len())?;
                blocks(x, counts)?;
            }
            Self::Write(_) => {
                count = 2;
                require(operand(1)? == x)?;
            }
            Self::Broadcast(sizes) => repeat(x, sizes, out)?,
            Self::Take(axis) => {
                count = 2;
                let (before, [_, after @ ..]) = x.split_at_checked(*axis)? else { return None };
                set(out, before.iter().chain(operand(1)?).chain(after).copied());
            }
            Self::Gather(axis) => {
                count = 2;
                set(out, operand(1)?.iter().copied());
                require(*axis < x.len() && lies_within(out, x, Some(*axis)))?;
            }
            Self::Scatter { axis, .. } => {
                count = 3;
                let (indices, source) = (operand(1)?, operand(2)?);
                require(*axis < x.len() && lies_within(indices, x, Some(*axis)))?;
                require(source.is_empty() || lies_within(indices, source, None))?;
            }
            Self::Reshape(shape) => reshape(x, shape, out)?,
            Self::Permute(axes) => {
                require(axes.len() == x.len() && is_permutation(axes))?;
                axes.iter().zip(out.iter_mut()).for_each(|(&axis, dim)| *dim = x[axis]);
            }
            Self::Slice(slice) => {
                let dim = out.get_mut(slice.axis).filter(|_| slice.step > 0)?;
                // `-3:5` is longest on a short axis.
                let shortest =
                    if dim.is_fixed() || slice.start >= 0 { None } else { Some(slice.start.unsigned_abs()) };
                let at_start =
                    shortest.map_or(0, |size| slice.resolve(size.min(dim.bound as u64) as usize).1);
                *dim = dim.becomes(slice.resolve(dim.bound).1.max(at_start));
            }
            Self::Strided(view) => {
                require(view.end() <= fixed_count(x)?)?;
                set(out, view.shape.iter().map(|&size| Dim::fixed(size)));
            }
            Self::Pad(pad) => {
                require(pad.sizes.len() == x.len())?;
                for (dim, &[before, after]) in
                    out.iter_mut().zip(&pad.sizes).filter(|(_, pad)| **pad != [0; 2])
                {
                    *dim = dim.becomes(dim.bound.checked_add(before)?.checked_add(after)?);
                }
            }
            Self::Concat(axis) => {
                count = operands.count();
                require(*axis < x.len())?;
                (1..count).try_for_each(|index| concat(out, operand(index)?, *axis))?;
            }
            Self::Reduce(reduction, axes) => {
                require(axes.len() == 1 || !matches!(reduction, Reduction::ArgMax | Reduction::ArgMin))?;
                out.get_mut(axes.clone())?.fill(Dim::ONE);
            }
            Self::Softmax => require(!x.is_empty())?,
            Self::Norm(norm) => {
                // Its weights fix the length of a row, which later layers can then rely on.
                let last = out.last_mut()?;
                for numbers in [&norm.gamma, &norm.beta].into_iter().flatten() {
                    *last = last.meet(Dim::fixed(numbers.len()))?;
                }
            }
            Self::GroupNorm(norm) => {
                let channels = norm.gamma.len();
                require(x.len() >= 2 && norm.beta.len() == channels && channels.is_multiple_of(norm.groups))?;
                out[norm.axis(x.len())] = x[norm.axis(x.len())].meet(Dim::fixed(channels))?;
            }
            Self::Gate(_) => {
                let last = out.last_mut().filter(|last| last.bound % 2 == 0)?;
                *last = last.becomes(last.bound / 2);
            }
            Self::Rotate(pairing) => {
                count = 3;
                rotate(*pairing, [operand(1)?, operand(2)?], out)?;
            }
            Self::MatMul => {
                count = 2;
                let ((a, &[m, k]), (b, &[depth, n])) =
                    (x.split_last_chunk()?, operand(1)?.split_last_chunk()?);
                k.meet(depth)?;
                set(out, a.iter().copied());
                join(out, b)?;
                out.extend([m, n]);
            }
            Self::Filter(filter) => {
                count = operands.count().clamp(2, 3);
                let outputs = apply(filter.form, operand(1)?, out)?;
                require(operand(2).is_none_or(|bias| bias == [outputs]))?;
            }
            Self::Linear(linear) => apply_bound(Form::Linear, linear.weights.shape(), out)?,
            Self::Conv(conv) => conv.infer(out)?,
            Self::ConvTranspose(conv, extra) => {
                apply_bound(Form::Transposed(conv.shape, *extra), conv.weights.shape(), out)?;
            }
            Self::Attention(attention) => {
                count = operands.count().clamp(3, 4);
                attention.infer([x, operand(1)?, operand(2)?], operand(3).unwrap_or_default(), out)?;
            }
            Self::Pool(_, window, _) | Self::ArgMaxPool(window) => slide(window, out)?,
            Self::Resize(size, _) => {
                // The new size is the operation's own, so it is fixed even where the old one varies.
                resize(out, |from| Some(*size).filter(|_| !from.contains(&0)))?;
                out[1..3].iter_mut().for_each(|dim| dim.extent = Extent::Fixed);
            }
        }
        if self.layer().is_some() { add_residual(operands, out) } else { require(operands.count() == count) }
    }
}

impl Conv {
    /// Turns the shape of its input into that of its result.
    pub fn infer(&self, shape: &mut [Dim]) -> Option<()> {
        apply_bound(Form::Conv(self.shape), self.weights.shape(), shape)
    }
}

/// Turns a layer's own shape into that of its sum with the second operand, if there is one.
///
/// The two have the same bounds, but either may drop to 1 on an axis, and the sum that was fused would broadcast.
pub fn add_residual(operands: &dyn Shapes, shape: &mut [Dim]) -> Option<()> {
    let residual = operands.get(1);
    require(operands.count() <= 2 && residual.is_none_or(|residual| residual.len() == shape.len()))?;
    widen(shape, residual.unwrap_or_default())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn set(out: &mut Vec<Dim>, dims: impl IntoIterator<Item = Dim>) {
    out.clear();
    out.extend(dims);
}

/// The product of some sizes.
pub(crate) fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Option<Dim> {
    dims.into_iter().try_fold(Dim::ONE, |total, &dim| match (total, dim) {
        (Dim::ONE, only) | (only, Dim::ONE) => Some(only),
        _ if dim.is_fixed() => Some(total.becomes(total.bound.checked_mul(dim.bound)?)),
        _ => Some(Dim::unknown(total.bound.checked_mul(dim.bound)?)),
    })
}

fn fixed_count(shape: &[Dim]) -> Option<usize> {
    product(shape).filter(|count| count.is_fixed()).map(|count| count.bound)
}

fn reshape(x: &[Dim], shape: &[Dim], out: &mut Vec<Dim>) -> Option<()> {
    out.clear();
    for dim in shape {
        out.push(if let Extent::Axis(axis) = dim.extent { *x.get(axis)? } else { *dim });
    }
    let is_free = |axis: &usize| shape[*axis].extent == Extent::Unknown;
    let named = || (0..shape.len()).filter(|axis| !is_free(axis)).map(|axis| &out[axis]);
    let (count, known) = (product(x)?, product(named())?);
    let mut free = (0..shape.len()).filter(is_free);
    match (free.next(), free.next()) {
        (None, _) => count.meet(known).map(drop),
        (Some(axis), None) => {
            let bound = count.bound.checked_div(known.bound)?;
            let fixed = count.is_fixed() && known.is_fixed();
            let varies = |dim: &&Dim| !dim.is_fixed();
            let (before, after) = (product(x.iter().filter(varies))?, product(named().filter(varies))?);
            out[axis] = match bound * known.bound == count.bound {
                _ if fixed => Dim::fixed(bound),
                // The sizes that vary cancel, as in `[t, 384]` to `[t, -1, 32]`. Each run checks that they do.
                true if after.bound > 1 && before.bound == after.bound => Dim::fixed(bound),
                // The fixed ones cancel.
                true if known.is_fixed() && before.bound == bound => before,
                _ => Dim::unknown(bound),
            };
            require(!fixed || bound * known.bound == count.bound)
        }
        _ => None,
    }
}

fn concat(out: &mut [Dim], other: &[Dim], axis: usize) -> Option<()> {
    require(other.len() == out.len())?;
    for (position, (dim, other)) in out.iter_mut().zip(other).enumerate() {
        *dim = match position == axis {
            true if other.is_fixed() => dim.becomes(dim.bound.checked_add(other.bound)?),
            true => Dim::unknown(dim.bound.checked_add(other.bound)?),
            false => dim.meet(*other)?,
        };
    }
    Some(())
}

/// Broadcasts `shape` with another of any rank.
fn join(shape: &mut Vec<Dim>, other: &[Dim]) -> Option<()> {
    let missing = other.len().saturating_sub(shape.len());
    shape.extend(std::iter::repeat_n(Dim::ONE, missing));
    shape.rotate_right(missing);
    widen(shape, other)
}

/// Broadcasts `shape` with one of no more axes.
fn widen(shape: &mut [Dim], other: &[Dim]) -> Option<()> {
    broadcast::widen(shape, other, Dim::broadcast)
}

/// Unlike the operands of arithmetic, only `x` may repeat: the result has exactly the given sizes.
fn repeat(x: &[Dim], sizes: &[Dim], out: &mut Vec<Dim>) -> Option<()> {
    out.clear();
    for size in sizes {
        out.push(if let Extent::Axis(axis) = size.extent { *x.get(axis)? } else { *size });
    }
    broadcast::widen(out, x, |size, own| (own == Dim::ONE || size.meet(own).is_some()).then_some(size))
}

/// Whether quantisation parameters of this shape cut `x` into whole blocks.
fn blocks(x: &[Dim], counts: &[Dim]) -> Option<()> {
    // Only a fixed axis can have groups, as their size would otherwise change from run to run.
    let fits = |(size, count): (&Dim, &Dim)| {
        count.is_fixed()
            && count.bound > 0
            && (count.bound == 1
                || count.bound == size.bound
                || size.is_fixed() && size.bound % count.bound == 0)
    };
    require(counts.is_empty() || (counts.len() == x.len() && x.iter().zip(counts).all(fits)))
}

/// Whether `inner` can be no larger than `outer` on every axis but `free`.
fn lies_within(inner: &[Dim], outer: &[Dim], free: Option<usize>) -> bool {
    let fits = |axis: usize| {
        Some(axis) == free
            || !inner[axis].is_fixed()
            || !outer[axis].is_fixed()
            || inner[axis].bound <= outer[axis].bound
    };
    inner.len() == outer.len() && (0..inner.len()).all(fits)
}

fn rotate(pairing: Pairing, angles: [&[Dim]; 2], x: &mut [Dim]) -> Option<()> {
    let last = x.last().copied().filter(|last| last.is_fixed())?;
    let rank = match pairing {
        Pairing::Neighbours => require(last.bound == 2).map(|()| x.len() - 1)?,
        Pairing::Halves => require(last.bound % 2 == 0).map(|()| x.len())?,
    };
    angles.into_iter().try_for_each(|angles| require(!angles.is_empty()).and(widen(&mut x[..rank], angles)))
}

/// Turns a last axis of `inputs` into one of `outputs`.
fn channels(shape: &mut [Dim], inputs: usize, outputs: usize) -> Option<()> {
    let last = shape.last_mut()?;
    last.meet(Dim::fixed(inputs))?;
    *last = Dim::fixed(outputs);
    Some(())
}

/// Changes an image's height and width.
fn resize(shape: &mut [Dim], size: impl FnOnce([usize; 2]) -> Option<[usize; 2]>) -> Option<()> {
    let [_, height, width, _] = shape else { return None };
    let [new_height, new_width] = size([height.bound, width.bound])?;
    (*height, *width) = (height.becomes(new_height), width.becomes(new_width));
    Some(())
}

fn slide(window: &Window, shape: &mut [Dim]) -> Option<()> {
    resize(shape, |size| window.output_size(size))
}

/// Turns the shape of a layer's input into that of its result, and returns the number of output channels.
fn apply(form: Form, filter: &[Dim], shape: &mut [Dim]) -> Option<Dim> {
    let (conv, extra) = match (form, filter) {
        (Form::Linear, &[outputs, inputs]) => {
            let last = shape.last_mut()?;
            last.meet(inputs)?;
            *last = outputs;
            return Some(outputs);
        }
        (Form::Linear, _) => return None,
        (Form::Conv(conv), _) => (conv, None),
        (Form::Transposed(conv, extra), _) => (conv, Some(extra)),
    };
    let ConvShape { window, groups, inputs, outputs } = conv;
    let [_, height, width, depth] = conv.is_valid().then(|| conv.filter_shape())?;
    let is = |sizes: &[usize]| {
        !sizes.contains(&0) && sizes.iter().map(|&size| Dim::fixed(size)).eq(filter.iter().copied())
    };
    match extra {
        None => require(is(&[outputs, height, width, depth])).and_then(|()| slide(&window, shape))?,
        Some(extra) => {
            require(is(&[groups, outputs / groups, height, width, depth]))?;
            resize(shape, |size| window.transposed_size(size, extra))?;
        }
    }
    channels(shape, inputs, outputs).map(|()| Dim::fixed(outputs))
}

fn apply_bound(form: Form, filter: &[usize], shape: &mut [Dim]) -> Option<()> {
    let mut dims = [Dim::ONE; 5];
    dims.iter_mut().zip(filter).for_each(|(dim, &size)| *dim = Dim::fixed(size));
    apply(form, dims.get(..filter.len())?, shape).map(drop)
}
