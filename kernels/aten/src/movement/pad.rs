//! Padding. Amounts come in pairs, from the last axis backwards, and a negative one crops.

use crate::support::prelude::*;
use crate::support::remap::remap;

kernels! {
    "aten::constant_pad_nd.out" => constant,
    "aten::reflection_pad1d.out" => reflect::<1>,
    "aten::reflection_pad2d.out" => reflect::<2>,
    "aten::reflection_pad3d.out" => reflect::<3>,
    "aten::replication_pad1d.out" => replicate::<1>,
    "aten::replication_pad2d.out" => replicate::<2>,
    "aten::replication_pad3d.out" => replicate::<3>,
}

/// Resizes `out`, and gives the padding before and after each axis.
fn plan(x: &Tensor, padding: &[i64], out: &mut TensorMut) -> Result<[[i64; 2]; MAX_RANK]> {
    let (mut shape, mut amounts) = (Shape::new(x.shape())?, [[0; 2]; MAX_RANK]);
    let misfit = || error!("the padding {padding:?} does not fit shape {:?}", x.shape());
    let (pairs, []) = padding.as_chunks::<2>() else { return Err(misfit()) };
    for (index, &[before, after]) in pairs.iter().enumerate() {
        let axis = x.rank().checked_sub(index + 1).ok_or_else(misfit)?;
        let size = [before, after].into_iter().try_fold(shape[axis] as i64, i64::checked_add);
        shape[axis] = size.and_then(|size| size.try_into().ok()).ok_or_else(misfit)?;
        amounts[axis] = [before, after];
    }
    out.resize(&shape)?;
    Ok(amounts)
}

fn constant(cx: &mut Context, x: Tensor, padding: &[i64], value: Scalar, mut out: TensorMut) -> Result<()> {
    let amounts = plan(&x, padding, &mut out)?;
    fill(cx, value, &mut out);
    let (mut source, mut target) = (view(&x), view_mut(&mut out));
    for (axis, &[before, _]) in amounts[..x.rank()].iter().enumerate() {
        let shift = usize::try_from(before.unsigned_abs()).unwrap_or(usize::MAX);
        let (from, to) = if before < 0 { (shift, 0) } else { (0, shift) };
        let len = source.shape[axis].saturating_sub(from).min(target.shape[axis].saturating_sub(to));
        (source, target) = (source.slice(axis, from, len, 1), target.slice(axis, to, len, 1));
    }
    copy(cx, source, target)
}

fn reflect<const AXES: usize>(cx: &mut Context, x: Tensor, padding: &[i64], out: TensorMut) -> Result<()> {
    extend(cx, &x, padding, AXES, true, out)
}

fn replicate<const AXES: usize>(cx: &mut Context, x: Tensor, padding: &[i64], out: TensorMut) -> Result<()> {
    extend(cx, &x, padding, AXES, false, out)
}

fn extend(
    cx: &Context,
    x: &Tensor,
    padding: &[i64],
    axes: usize,
    mirror: bool,
    mut out: TensorMut,
) -> Result<()> {
    ensure!(padding.len() == 2 * axes, "the padding {padding:?} should have {} entries", 2 * axes);
    let amounts = plan(x, padding, &mut out)?;
    let mut padded = x.shape().iter().zip(amounts).skip(x.rank() - axes);
    ensure!(
        !mirror || padded.all(|(&size, [before, after])| before.max(after) < size as i64),
        "the padding {padding:?} must be smaller than the axes of shape {:?} that it reflects",
        x.shape()
    );
    remap(cx, x, &mut out, &|axis, index| {
        let (index, last) = ((index as i64).saturating_sub(amounts[axis][0]), x.shape()[axis] as i64 - 1);
        let index = if mirror { last - (last - index.saturating_abs()).abs() } else { index };
        index.clamp(0, last) as usize
    })
}
