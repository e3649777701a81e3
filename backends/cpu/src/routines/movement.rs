//! Rearranges elements of any type.

use bytemuck::Pod;
use pteron_compute::{self as compute, Isa};
use pteron_runtime::plan::{Action, Routine};
use pteron_runtime::{Args, Context, DType, Event, Result, Scratch, Shape, Tensor, ensure, error};

use super::Body;
use pteron_graph::{Constant, Pad, Slice, View};

/// In bytes.
const SHORT_ROW: usize = 256;

pub(super) fn copy() -> Body {
    Box::new(|_, operands, out| {
        out.bytes_mut().copy_from_slice(operands.args.tensor(0)?.bytes());
        Ok(())
    })
}

pub(super) fn permute(isa: Isa, axes: Vec<usize>) -> Body {
    Box::new(move |cx, operands, out| {
        let x = operands.args.tensor(0)?;
        compute::permute(isa, x.dtype().size(), (x.bytes(), x.shape()), &axes, out.bytes_mut(), cx.threads());
        Ok(())
    })
}

pub(super) fn slice(isa: Isa, slice: Slice) -> Body {
    Box::new(move |cx, operands, out| {
        let (x, shape) = (operands.args.tensor(0)?, Shape::new(out.shape())?);
        let (width, mut strides) = (x.dtype().size(), x.strides());
        let (start, len) = slice.resolve(x.shape()[slice.axis]);
        let bytes = &x.bytes()[start * strides[slice.axis] * width..];
        strides[slice.axis] *= if len > 1 { slice.step } else { 1 };
        compute::copy_strided(isa, width, bytes, &shape, &strides, out.bytes_mut(), cx.threads());
        Ok(())
    })
}

pub(super) fn gather(isa: Isa, view: View) -> Body {
    Box::new(move |cx, operands, out| {
        let width = out.dtype().size();
        let bytes = &operands.args.tensor(0)?.bytes()[view.offset * width..];
        compute::copy_strided(isa, width, bytes, &view.shape, &view.strides, out.bytes_mut(), cx.threads());
        Ok(())
    })
}

/// A stride for each axis of a shape that `x` broadcasts to: 0 where it repeats.
pub(super) fn repeating_strides(x: &Tensor, shape: &[usize]) -> Result<Shape> {
    let mut strides = Shape::new(shape)?;
    let fits = pteron_terms::broadcast::strides((x.shape(), &x.strides()), shape, &mut strides).is_some();
    ensure!(fits, "shape {:?} does not broadcast to {shape:?}", x.shape());
    Ok(strides)
}

/// A copy of `x`, whose elements are `T`s, in a shape that it broadcasts to.
pub(crate) fn broadcast_to<'a, T: Pod>(
    isa: Isa,
    cx: &Context<'a>,
    x: &Tensor,
    shape: &[usize],
) -> Result<Scratch<'a, T>> {
    let strides = repeating_strides(x, shape)?;
    let mut copy = cx.scratch::<T>(shape.iter().product())?;
    let bytes = bytemuck::cast_slice_mut(&mut copy);
    compute::copy_strided(isa, size_of::<T>(), x.bytes(), shape, &strides, bytes, cx.threads());
    Ok(copy)
}

pub(super) fn concat(isa: Isa, axis: usize) -> Body {
    Box::new(move |_, operands, out| {
        let rows: usize = out.shape()[..axis].iter().product();
        let out = out.bytes_mut();
        let (row_len, mut start) = (out.len() / rows, 0);
        for index in 0..operands.count {
            let part = operands.args.tensor(index)?.bytes();
            let len = part.len() / rows;
            pteron_compute::copy_runs(isa, (part, len), (&mut out[start..], row_len), [rows, len]);
            start += len;
        }
        Ok(())
    })
}

pub(super) fn pad(pad: &Pad, dtype: DType) -> Result<Body> {
    let element =
        Constant::encode(pad.fill, dtype).ok_or_else(|| error!("{dtype} cannot hold {}", pad.fill))?;
    let sizes = pad.sizes.clone();
    Ok(Box::new(move |_, operands, out| {
        let x = operands.args.tensor(0)?;
        // The axes after the last padded one move as a block.
        let padded = sizes.iter().rposition(|&sizes| sizes != [0; 2]).map_or(0, |last| last + 1);
        // Filling all at once is faster than filling around short rows.
        let row = x.shape()[padded.saturating_sub(1)..].iter().product::<usize>() * element.len();
        let is_filled = x.numel() == 0 || row < SHORT_ROW;
        if is_filled {
            fill(out.bytes_mut(), &element);
        }
        if x.numel() > 0 {
            pad_axes(
                x.bytes(),
                x.shape(),
                &sizes[..padded],
                Some(&element[..]).filter(|_| !is_filled),
                out.bytes_mut(),
            );
        }
        Ok(())
    }))
}

/// Without an `element`, the padding is left as it is.
fn pad_axes(input: &[u8], shape: &[usize], sizes: &[[usize; 2]], element: Option<&[u8]>, output: &mut [u8]) {
    let Some((&[before, after], inner)) = sizes.split_first() else { return output.copy_from_slice(input) };
    let step = output.len() / (before + shape[0] + after);
    let (head, rest) = output.split_at_mut(before * step);
    let (body, tail) = rest.split_at_mut(shape[0] * step);
    let rows = body.chunks_exact_mut(step).zip(input.chunks_exact(input.len() / shape[0]));
    match (inner, element) {
        ([], _) => body.copy_from_slice(input),
        (&[[before, after]], None) => {
            let start = step / (before + shape[1] + after) * before;
            rows.for_each(|(target, source)| target[start..][..source.len()].copy_from_slice(source));
        }
        _ => rows.for_each(|(target, source)| pad_axes(source, &shape[1..], inner, element, target)),
    }
    element
        .into_iter()
        .for_each(|element| [&mut *head, &mut *tail].into_iter().for_each(|part| fill(part, element)));
}

fn fill(bytes: &mut [u8], element: &[u8]) {
    match element {
        [first, rest @ ..] if rest.iter().all(|byte| byte == first) => bytes.fill(*first),
        &[a, b, c, d] => bytes.as_chunks_mut().0.fill([a, b, c, d]),
        _ => bytes.chunks_exact_mut(element.len()).for_each(|target| target.copy_from_slice(element)),
    }
}

/// Copies bytes between two tensors whose axes have the same sizes in memory order.
pub(crate) fn relabel() -> Action {
    Action::Routine(Box::new(Relabel))
}

struct Relabel;

impl Routine for Relabel {
    fn name(&self) -> &str {
        "copy"
    }

    fn execute(&mut self, _: &mut Context, args: &mut Args) -> Result<()> {
        let (x, mut out) = (args.tensor(0)?, args.output(1)?);
        let (mut shape, rank) = (Shape::new(out.shape())?, x.rank());
        ensure!(
            shape.len() == rank && x.dtype() == out.dtype(),
            "the result is not what the program planned"
        );
        for (from, to) in x.dim_order().axes(rank).zip(out.dim_order().axes(rank)) {
            shape[to] = x.shape()[from];
        }
        out.resize(&shape)?;
        out.bytes_mut().copy_from_slice(x.bytes());
        Ok(())
    }

    fn flops(&self, _: &Event) -> u64 {
        0
    }
}
