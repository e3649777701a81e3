//! The operations that make tensors, or only rearrange their elements.

use pteron_graph::{Dim, Math, Op, Unary};
use pteron_runtime::{DType, Result, Scalar, bail, ensure};

use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Edge, Int, items, natural};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{One, Several};
    Some(match name {
        "shape" => One(|n| {
            let sizes = n.x()?.sizes()?.iter().map(|size| n.b.int(size)).collect::<Result<Vec<_>>>()?;
            if sizes.is_empty() { n.b.numbers(&[], DType::I64, &[0]) } else { Array::stack(&sizes, 0) }
        }),
        "fill" => One(|n| {
            n.optional("value")?
                .map_or_else(|| n.b.number(Scalar::Int(0), DType::F32), Ok)?
                .broadcast(&n.ints("shape")?)
        }),
        "fill_like" => One(|n| {
            let number = n.get("value").map_or(Ok(Scalar::Int(0)), |value| value.number())?;
            n.tensor("ref_tensor")?.filled(number, n.declared()?.element()?.0)
        }),
        "range_1d" => One(range),

        "reshape" => One(|n| {
            let (x, mut sizes) = (n.x()?, n.ints("shape")?);
            // A 0 is the size of the axis that is as far from the end, unless the tensor is empty.
            for (back, size) in sizes
                .iter_mut()
                .rev()
                .enumerate()
                .filter(|(_, size)| size.fixed() == Some(0) && x.count() > 0)
            {
                *size = x.size(x.axis(-1 - back as i64)?)?;
            }
            x.reshape(&sizes)
        }),
        "flatten2d" => One(|n| {
            let (x, axis) = (n.x()?, n.whole("axis", 1)?);
            let axis = if axis == x.rank() as i64 { x.rank() } else { x.axis(axis)? };
            let rows = n.b.product(&x.sizes()?[..axis])?;
            x.reshape(&[rows, (-1i64).into()])
        }),
        "expand_dims" => One(|n| n.x()?.unsqueeze(&n.wholes("axes")?)),
        "squeeze" => One(|n| {
            let x = n.x()?;
            let ones = (0..x.rank()).filter(|&axis| x.dims()[axis] == Dim::ONE);
            let axes = if n.get("axes").is_some() { x.axes(&n.wholes("axes")?)? } else { ones.collect() };
            x.squeeze(&axes)
        }),
        "transpose" => One(|n| n.x()?.permute(&n.x()?.axes(&n.wholes("perm")?)?)),
        "reverse" => One(|n| n.x()?.flip(&n.x()?.reduced_axes(&n.wholes("axes")?)?)),
        "tile" => One(|n| match n.tensor("reps")?.maker() {
            // The converter writes an expansion as the sizes that are wanted, divided by the operand's.
            Some((Op::Math(Math::TruncDiv), sizes))
                if sizes[0].bounds() == sizes[1].bounds() && sizes[1].ints()? == n.x()?.sizes()? =>
            {
                n.x()?.broadcast(&sizes[0].ints()?)
            }
            _ => n.x()?.tile(&n.ints("reps")?),
        }),
        "stack" => One(|n| Array::stack(&n.tensors("values")?, n.whole("axis", 0)?)),
        "concat" => One(|n| {
            let parts =
                n.tensors("values")?.into_iter().map(|part| part.with_rank(1)).collect::<Result<Vec<_>>>()?;
            let first = n.tensor("values")?.with_rank(1)?;
            let axis = first.axis(n.whole("axis", 0)?)?;
            if !n.flag("interleave")? {
                return Array::concat(&parts, axis as i64);
            }
            let mut sizes = first.sizes()?;
            sizes[axis] = sizes[axis].times(parts.len() as i64)?;
            Array::stack(&parts, axis as i64 + 1)?.reshape(&sizes)
        }),
        "split" => Several(|n| {
            let ((x, axis), count) = (n.along("x", 0)?, n.operation.outputs.len());
            match n.ints("split_sizes")? {
                sizes if sizes.is_empty() => {
                    x.split(axis, &vec![n.b.floor_divide(&x.size(axis)?, &count.into())?; count])
                }
                sizes => x.split(axis, &sizes),
            }
        }),
        "pad" => One(|n| {
            let edge = match n.text("mode", "constant")? {
                "constant" => Edge::Fill(Scalar::Double(n.float("constant_val", 0.0)?)),
                "reflect" => Edge::Reflect,
                "replicate" => Edge::Replicate,
                _ => return n.refuse("mode"),
            };
            n.x()?.pad(&n.ints("pad")?, edge)
        }),
        "band_part" => One(|n| {
            let (lower, upper) = (n.whole("lower", -1)?, n.whole("upper", -1)?);
            let x = if lower < 0 { n.x()? } else { n.x()?.triangle(-lower, true)? };
            if upper < 0 { Ok(x) } else { x.triangle(upper, false) }
        }),
        "sliding_windows" => One(|n| {
            let ((x, axis), size, step) = (n.along("x", 0)?, n.size("size", 1)?, n.size("stride", 1)?);
            let mut dims = x.dims();
            let Some(count) = dims[axis].bound.checked_sub(size).and_then(|rest| rest.checked_div(step))
            else {
                bail!(InvalidFile, "its windows do not fit {dims:?}");
            };
            dims[axis] = dims[axis].becomes(count + 1);
            dims.push(Dim::fixed(size));
            x.map_to("unfold_copy.out", &items![axis, size, step], dims)?.move_axis(-1, axis as i64 + 1)
        }),

        "slice_by_index" => One(|n| {
            let (cuts, dropped) = cuts(n)?;
            cuts.iter()
                .try_fold(n.x()?, |x, cut| x.slice(cut.axis, &cut.start, &cut.end, cut.step))?
                .squeeze(&dropped)
        }),
        "slice_update" => One(|n| {
            let ((cuts, dropped), x, part) = (cuts(n)?, n.x()?, n.tensor("update")?);
            let dropped = Vec::from_iter(dropped.into_iter().map(|axis| axis as i64));
            update(
                x,
                &cuts,
                if part.rank() + dropped.len() == x.rank() { part.unsqueeze(&dropped)? } else { part },
            )
        }),
        "slice_by_size" => One(|n| {
            let mut ranges = n.ints("begin")?.into_iter().zip(n.ints("size")?).enumerate();
            ranges.try_fold(n.x()?, |x, (axis, (mut start, len))| {
                if start.fixed().is_some_and(|start| start < 0) {
                    start = start.add(&x.size(axis)?)?;
                }
                x.slice(
                    axis,
                    &start,
                    &if len.fixed() == Some(-1) { i64::MAX.into() } else { start.add(&len)? },
                    1,
                )
            })
        }),
        "crop" => One(|n| {
            [(-2, "crop_height"), (-1, "crop_width")].into_iter().try_fold(n.x()?, |x, (axis, name)| match n
                .sizes(
                name, 2, 0,
            )?[..]
            {
                [before, after] => {
                    x.part(x.axis(axis)?, before as i64, if after == 0 { i64::MAX } else { -(after as i64) })
                }
                _ => n.refuse(name),
            })
        }),

        "pixel_shuffle" => One(|n| to_space(n, "upscale_factor", [0, 1, 4, 2, 5, 3])),
        "depth_to_space" => One(|n| to_space(n, "block_size", [0, 3, 4, 1, 5, 2])),
        "pixel_unshuffle" => One(|n| to_depth(n, "downscale_factor", [0, 1, 3, 5, 2, 4])),
        "space_to_depth" => One(|n| to_depth(n, "block_size", [0, 3, 5, 1, 2, 4])),
        _ => return None,
    })
}

fn range<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let (start, end, step) = (n.tensor("start")?, n.tensor("end")?, n.tensor("step")?);
    if !start.dtype().is_float() {
        return n.b.arange(&start.item()?, &end.item()?, &step.item()?);
    }
    let len = match n.declared()?.sizes()?[..] {
        [Some(len)] => len.into(),
        _ => end.sub(start)?.div(step)?.unary(Unary::Ceil)?.item()?,
    };
    n.b.arange(&0i64.into(), &len, &1i64.into())?.float()?.affine(Some(step), Some(start))
}

/// Python's `start:end:step` on an axis.
struct Cut {
    axis: usize,
    start: Int,
    end: Int,
    step: i64,
}

/// The axes of `x` that are not taken whole, and those that are dropped.
fn cuts(n: &Node) -> Result<(Vec<Cut>, Vec<usize>)> {
    let (x, starts, ends) = (n.x()?, n.ints("begin")?, n.ints("end")?);
    ensure!(
        starts.len() == x.rank() && ends.len() == x.rank(),
        InvalidFile,
        "its slice does not fit {:?}",
        x.dims()
    );
    let (steps, masks) =
        (n.wholes("stride")?, [n.wholes("begin_mask")?, n.wholes("end_mask")?, n.wholes("squeeze_mask")?]);
    let (mut cuts, mut dropped) = (Vec::new(), Vec::new());
    for (axis, ((mut start, mut end), dim)) in starts.into_iter().zip(ends).zip(x.dims()).enumerate() {
        let mut step = steps.get(axis).copied().unwrap_or(1);
        let [from_first, to_last, drops] =
            masks.each_ref().map(|mask| mask.get(axis).is_some_and(|&flag| flag != 0));
        if from_first {
            start = if step < 0 { -1i64 } else { 0 }.into();
        }
        if drops {
            (end, step) = (if start.fixed() == Some(-1) { i64::MAX.into() } else { start.plus(1)? }, 1);
            dropped.push(axis);
        } else if to_last {
            end = if step < 0 { i64::MIN } else { i64::MAX }.into();
        }
        if step != 1 || start.fixed() != Some(0) || end.fixed().is_none_or(|end| end < dim.bound as i64) {
            cuts.push(Cut { axis, start, end, step });
        }
    }
    Ok((cuts, dropped))
}

fn update<'b>(x: Array<'b>, cuts: &[Cut], part: Array<'b>) -> Result<Array<'b>> {
    let part = match cuts {
        [] => return part.broadcast_like(x),
        [_] => part,
        [cut, rest @ ..] => update(x.slice(cut.axis, &cut.start, &cut.end, cut.step)?, rest, part)?,
    };
    x.with_slice(cuts[0].axis, &cuts[0].start, &cuts[0].end, cuts[0].step, part)
}

/// The sizes of some images, and a factor.
fn image(n: &Node, factor: &str) -> Result<([Int; 4], i64)> {
    let Ok(sizes) = n.x()?.sizes()?.try_into() else {
        bail!(InvalidFile, "it needs four axes, not {:?}", n.x()?.dims())
    };
    Ok((sizes, natural(n.whole(factor, 1)?)? as i64))
}

/// Spreads channels over blocks of pixels. `order` also tells whether a block's channels are neighbours.
fn to_space<'b>(n: &Node<'b, '_>, factor: &str, order: [usize; 6]) -> Result<Array<'b>> {
    let ([batch, channels, height, width], factor) = image(n, factor)?;
    let channels = n.b.floor_divide(&channels, &(factor * factor).into())?;
    let mut apart =
        [batch.clone(), factor.into(), factor.into(), factor.into(), height.clone(), width.clone()];
    apart[order[1]] = channels.clone();
    n.x()?.reshape(&apart)?.permute(&order)?.reshape(&[
        batch,
        channels,
        height.times(factor)?,
        width.times(factor)?,
    ])
}

fn to_depth<'b>(n: &Node<'b, '_>, factor: &str, order: [usize; 6]) -> Result<Array<'b>> {
    let ([batch, channels, height, width], factor) = image(n, factor)?;
    let (height, width) =
        (n.b.floor_divide(&height, &factor.into())?, n.b.floor_divide(&width, &factor.into())?);
    let apart =
        [batch.clone(), channels.clone(), height.clone(), factor.into(), width.clone(), factor.into()];
    n.x()?.reshape(&apart)?.permute(&order)?.reshape(&[
        batch,
        channels.times(factor * factor)?,
        height,
        width,
    ])
}
