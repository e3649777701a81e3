//! Operators whose result depends on how many elements are set or counted.

use pteron_runtime::Scratch;

use crate::support::blocks::Blocks;
use crate::support::prelude::*;

kernels! {
    "aten::masked_scatter.out" => masked_scatter,
    // It visits the whole broadcast shape, however little is selected.
    #[costly] "aten::masked_select.out" => masked_select,
    #[blind_to_zero_signs] "aten::nonzero.out" => nonzero,
    "aten::repeat_interleave.Tensor_out" => repeat_interleave,
}

/// The offsets, under `strides`, of the positions where `mask` is not zero.
fn set_offsets<'a>(cx: &Context<'a>, mask: &View, strides: &[usize]) -> Result<Scratch<'a, usize>> {
    let (flags, walk) = (mask.read::<Flag>(cx)?, Walk::new(&mask.shape, strides));
    // Room for every position, so that a run with more of them set allocates nothing.
    drop(cx.scratch::<usize>(flags.len())?);
    let set = flags.iter().enumerate().filter(|(_, flag)| **flag != 0);
    let mut offsets = cx.scratch(set.clone().count())?;
    offsets.iter_mut().zip(set).for_each(|(offset, (index, _))| *offset = walk.offset(index));
    Ok(offsets)
}

fn mask_view<'a>(mask: &Tensor<'a>, shape: &[usize]) -> Result<View<'a>> {
    ensure!(matches!(mask.dtype(), DType::Bool | DType::U8), "the mask is {}, not bool", mask.dtype());
    view(mask).broadcast(shape)
}

fn masked_select(cx: &mut Context, x: Tensor, mask: Tensor, mut out: TensorMut) -> Result<()> {
    let shape = broadcast(x.shape(), mask.shape())?;
    let offsets = set_offsets(cx, &mask_view(&mask, &shape)?, &view(&x).broadcast(&shape)?.strides)?;
    out.resize(&[offsets.len()])?;
    Blocks::elements(&offsets).gather(cx, &x, &mut out)
}

fn masked_scatter(
    cx: &mut Context,
    x: Tensor,
    mask: Tensor,
    source: Tensor,
    mut out: TensorMut,
) -> Result<()> {
    let shape = broadcast(x.shape(), mask.shape())?;
    assign(cx, view(&x).broadcast(&shape)?, &mut out)?;
    let offsets = set_offsets(cx, &mask_view(&mask, &shape)?, &out.as_tensor().strides())?;
    let (wanted, given) = (offsets.len(), source.numel());
    ensure!(wanted <= given, "the mask picks {wanted} elements, but the source has only {given}");
    let items = view(&source).read_as(cx, source.dtype())?;
    Blocks::elements(&offsets).scatter(
        cx,
        &View::dense(&items, source.dtype(), Shape::new(&[wanted])?),
        &mut out,
    )
}

fn nonzero(cx: &mut Context, x: Tensor, mut out: TensorMut) -> Result<()> {
    let flags = read::<Flag>(cx, &x)?;
    let set = flags.iter().enumerate().filter(|(_, flag)| **flag != 0);
    out.resize(&[set.clone().count(), x.rank()])?;
    write(cx, &mut out, |out: &mut [i64]| {
        for (row, (mut rest, _)) in out.chunks_exact_mut(x.rank()).zip(set.clone()) {
            for (index, size) in row.iter_mut().zip(x.shape()).rev() {
                (*index, rest) = ((rest % size) as i64, rest / size);
            }
        }
        Ok(())
    })
}

fn repeat_interleave(cx: &mut Context, repeats: Tensor, size: Option<i64>, mut out: TensorMut) -> Result<()> {
    ensure!(repeats.rank() <= 1, "the repeats have shape {:?}, not one axis", repeats.shape());
    let (repeats, mut total) = (read_indices(cx, &repeats)?, 0usize);
    for &count in repeats.iter() {
        total = total.saturating_add(size_of_arg("a number of repeats", count)?);
    }
    if let Some(size) = size {
        ensure!(
            usize::try_from(size) == Ok(total),
            "the repeats add up to {total}, but the output size is {size}"
        );
    }
    out.resize(&[total])?;
    write(cx, &mut out, |out: &mut [i64]| {
        let indices =
            (0..).zip(repeats.iter()).flat_map(|(index, &count)| core::iter::repeat_n(index, count as usize));
        out.iter_mut().zip(indices).for_each(|(y, index)| *y = index);
        Ok(())
    })
}
