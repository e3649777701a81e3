//! The type and shape of each operation's result.
//!
//! The same rules check a graph at load, on bounds, and each run whose shapes have changed, on real sizes. The
//! routines rely on them: whatever passes here is valid for the kernels. Success allocates nothing.

use pteron_compute::Window;
use pteron_runtime::{DType, MAX_RANK, Result, bail, error};

use super::{Conv, Dim, Extent, Op, Pairing};
use crate::quant::Quant;

impl Op {
    pub(super) fn result_type(&self, operands: &[DType]) -> Result<DType> {
        use DType::{BF16, F16, F32, I32, I64};
        let alike = operands.first().copied().filter(|first| operands.iter().all(|dtype| dtype == first));
        Ok(match (self, alike) {
            (Self::Cast(to @ (F16 | BF16)), Some(F32))
            | (Self::Cast(to @ F32), Some(F16 | BF16))
            | (Self::Cast(to @ I64), Some(I32)) => *to,
            (Self::Pad(pad), Some(dtype)) if pad.fill.len() == dtype.size() => dtype,
            (Self::Copy | Self::Reshape(_) | Self::Permute(_) | Self::Slice(_), Some(dtype))
            | (Self::Gather(_) | Self::Concat(_), Some(dtype)) => dtype,
            (Self::ArgMaxPool(_), Some(F32)) => I32,
            (Self::Quant(op), Some(dtype)) => op
                .result_type(dtype)
                .ok_or_else(|| error!(Unsupported, "{} does not take {dtype}", op.name()))?,
            (op, Some(F32)) if !matches!(op, Self::Cast(_) | Self::Pad(_) | Self::Call(_)) => F32,
            _ => bail!(Unsupported, "{} does not take operands of types {operands:?}", self.name()),
        })
    }

    /// Puts the result's shape in `out`.
    pub(crate) fn infer<S: AsRef<[Dim]>>(&self, operands: &[S], out: &mut Vec<Dim>) -> Result<()> {
        out.clear();
        self.try_infer(operands, out).ok_or_else(|| {
            let shapes: Vec<&[Dim]> = operands.iter().map(AsRef::as_ref).collect();
            let detail = match self {
                Self::Reshape(shape) => format!(" to {shape:?}"),
                Self::Linear(linear) => format!(" with weights {:?}", linear.weights.shape()),
                Self::Conv(conv) => format!(" with a filter of {:?}", conv.weights.shape()),
                _ => String::new(),
            };
            error!("{}{detail} does not fit operands of shapes {shapes:?}", self.name())
        })
    }

    fn try_infer<S: AsRef<[Dim]>>(&self, operands: &[S], out: &mut Vec<Dim>) -> Option<()> {
        let operand = |index: usize| operands.get(index).map(AsRef::as_ref);
        let x = operand(0)?;
        out.extend_from_slice(x);
        let mut count = 1;
        match self {
            Self::Call(_) => return None,
            Self::Quant(Quant::Static(op, ..) | Quant::Dynamic(op)) => {
                out.clear();
                return op.try_infer(operands, out);
            }
            Self::Quant(Quant::EncodePlanes(_)) => {
                require(x.len() == 4 && x[1].bound <= 4)?;
                out[1..].rotate_left(1);
            }
            Self::Copy | Self::Cast(_) | Self::Unary(_) | Self::Quant(_) => {}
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
            Self::Gather(view) => {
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
                count = operands.len();
                require(*axis < x.len())?;
                operands[1..].iter().try_for_each(|other| concat(out, other.as_ref(), *axis))?;
            }
            Self::Binary(..) => {
                count = 2;
                broadcast(x, operand(1)?, out)?;
            }
            Self::Mean(axes) => out.get_mut(axes.clone())?.fill(Dim::ONE),
            Self::Softmax => require(!x.is_empty())?,
            Self::Norm(norm) => {
                let last = out.last_mut()?;
                for numbers in [&norm.gamma, &norm.beta].into_iter().flatten() {
                    *last = last.meet(Dim::fixed(numbers.len()))?;
                }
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
                broadcast(a, b, out)?;
                out.extend([m, n]);
            }
            Self::Linear(linear) => {
                let &[outputs, inputs] = linear.weights.shape() else { return None };
                channels(out, inputs, outputs)?;
            }
            Self::Conv(conv) => convolve(conv, out)?,
            Self::InvertedResidual(layers) => layers.iter().try_for_each(|conv| convolve(conv, out))?,
            Self::ConvTranspose(Conv { shape, weights, .. }, extra) => {
                let [outputs, height, width, inputs] = shape.is_valid().then(|| shape.filter_shape())?;
                require(weights.shape() == [shape.groups, outputs / shape.groups, height, width, inputs])?;
                resize(out, |size| shape.window.transposed_size(size, *extra))?;
                channels(out, shape.inputs, shape.outputs)?;
            }
            Self::SqueezeExcite(layers) => {
                let (&[hidden, inputs], last) =
                    (layers[0].weights.shape().first_chunk()?, layers[1].weights.shape());
                require(x.len() == 4 && last == [inputs, hidden])?;
                channels(out, inputs, inputs)?;
            }
            Self::Attention(attention) => {
                count = operands.len().clamp(3, 4);
                attention.infer([x, operand(1)?, operand(2)?], operand(3).unwrap_or_default(), out)?;
            }
            Self::Pool(_, window, _) | Self::ArgMaxPool(window) => slide(window, out)?,
            Self::Resize(size, _) => {
                resize(out, |from| Some(*size).filter(|_| !from.contains(&0)))?;
                out[1..3].iter_mut().for_each(|dim| dim.extent = Extent::Fixed);
            }
        }
        if let Some(residual) = operand(1).filter(|_| self.after_residual().is_some()) {
            count = 2;
            require(residual.len() == out.len())?;
            widen(out, residual)?;
        }
        require(operands.len() == count)
    }
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn set(out: &mut Vec<Dim>, dims: impl IntoIterator<Item = Dim>) {
    out.clear();
    out.extend(dims);
}

pub(super) fn is_permutation(axes: &[usize]) -> bool {
    axes.len() <= MAX_RANK && (0..axes.len()).all(|axis| axes.contains(&axis))
}

/// The product of some sizes.
pub(super) fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Option<Dim> {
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

/// Puts the shape that two broadcast to in `out`, if they do.
pub(crate) fn broadcast(a: &[Dim], b: &[Dim], out: &mut Vec<Dim>) -> Option<()> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    set(out, long.iter().copied());
    widen(out, short)
}

/// Broadcasts `shape` with one of no more axes.
fn widen(shape: &mut [Dim], other: &[Dim]) -> Option<()> {
    require(other.len() <= shape.len())?;
    for (dim, other) in shape.iter_mut().rev().zip(other.iter().rev()) {
        *dim = dim.broadcast(*other)?;
    }
    Some(())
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

fn convolve(conv: &Conv, shape: &mut [Dim]) -> Option<()> {
    require(shape.len() == 4 && conv.shape.is_valid() && conv.weights.shape() == conv.shape.filter_shape())?;
    if conv.planar {
        shape[1..].rotate_left(1);
    }
    slide(&conv.shape.window, shape)?;
    channels(shape, conv.shape.inputs, conv.shape.outputs)
}
