//! Fused attention.

use pteron_compute::{self as compute, AttentionInputs, Strided};
use pteron_runtime::{MAX_RANK, Result, error};

use super::movement::repeating_strides;
use super::{Body, Operands};
use crate::cache::{Watch, seen_keys};
use crate::packed::Packer;
use pteron_graph::{Attention, Dim, Heads, Value};

/// The kernel's description, for operands and a mask of these shapes.
fn describe(op: &Attention, shapes: [&[usize]; 4]) -> Result<compute::Attention> {
    let dims = shapes.map(|shape| {
        let mut dims = [Dim::ONE; MAX_RANK];
        dims.iter_mut().zip(shape).for_each(|(dim, &size)| *dim = Dim::fixed(size));
        dims
    });
    let [q, k, v, mask] = [0, 1, 2, 3].map(|index| &dims[index][..shapes[index].len()]);
    let sizes = op.sizes([q, k, v], mask).ok_or_else(|| error!("attention does not fit {shapes:?}"))?;
    let [batch, queries, keys, depth, value_depth] = sizes.map(|dim| dim.bound);
    Ok(compute::Attention {
        batch,
        heads: op.heads,
        kv_heads: op.shared_heads,
        queries,
        keys,
        depth,
        value_depth,
        scale: op.scale,
        causal: None,
        zero_masked_rows: op.zero_masked_rows,
        mask_replaces: op.mask_replaces,
    })
}

/// With more than four operands, it is [`Cached`](crate::cache::Cached).
pub(super) fn attention(op: &Attention, operands: &[&Value], packer: &Packer) -> Body {
    let (op, isa, threads) = (op.clone(), packer.isa, packer.threads().threads());
    let bounds = [0, 1, 2, 3].map(|index| operands.get(index).map_or(Vec::new(), |value| value.bounds()));
    // Bounds that no run can reach together say nothing of the scratch.
    let most = describe(&op, bounds.each_ref().map(Vec::as_slice)).map_or(0, |all| all.scratch_len(threads));
    let watch = (operands.len() > 4).then(Watch::default);
    Box::new(move |cx, operands, out| {
        let may_stop = watch.as_ref().map_or(Ok(false), |watch| watch.is_modest(cx, operands))?;
        if out.shape().contains(&0) {
            return Ok(());
        }
        let tensors = [operands.args.tensor(0)?, operands.args.tensor(1)?, operands.args.tensor(2)?];
        let masked = (operands.count > 3).then(|| operands.args.tensor(3)).transpose()?;
        let [q, k, v] = tensors.each_ref().map(|tensor| tensor.shape());
        let mut kernel = describe(&op, [q, k, v, masked.as_ref().map_or(&[], |mask| mask.shape())])?;
        let operand = |index: usize| -> Result<Strided<4>> {
            let Heads { offset, shape, mut strides } =
                op.layouts[index].locate(tensors[index].shape(), op.heads_of(index));
            let length = if index == 1 { 3 } else { 2 };
            [0, length].into_iter().filter(|&axis| shape[axis] == 1).for_each(|axis| strides[axis] = 0);
            Ok(Strided { data: operands.floats(index)?.get(offset..).unwrap_or_default(), strides })
        };
        let (mut query, mut key) = (operand(0)?, operand(1)?);
        // A query of one element may have any stride.
        query.strides[3] = 1;
        key.strides.swap(2, 3);
        let inputs = AttentionInputs { query, key, value: operand(2)?, mask: mask(operands, &kernel)? };
        kernel.keys = inputs.mask.filter(|_| may_stop).map_or(kernel.keys, |mask| seen_keys(&kernel, mask));

        let (mut strides, mut stride) = ([0; 3], kernel.value_depth);
        for axis in op.output_axes.unwrap_or([0, 1, 2]).into_iter().rev() {
            strides[axis] = stride;
            stride *= [kernel.batch, kernel.heads, kernel.queries][axis];
        }
        if cx.is_reference() {
            kernel.run_as_defined(inputs, (out.cast_mut()?, strides), &mut cx.scratch(kernel.keys)?);
            return Ok(());
        }
        let mut scratch = cx.scratch(kernel.scratch_len(threads).max(most))?;
        kernel.run(isa, inputs, (out.cast_mut()?, strides), &mut scratch, cx.threads());
        Ok(())
    })
}

fn mask<'a>(operands: &Operands<'a, '_>, kernel: &compute::Attention) -> Result<Option<Strided<'a, 4>>> {
    if operands.count < 4 {
        return Ok(None);
    }
    let mask = operands.args.tensor(3)?;
    let strides = repeating_strides(&mask, &[kernel.batch, kernel.heads, kernel.queries, kernel.keys])?;
    Ok(Some(Strided { data: mask.cast()?, strides: std::array::from_fn(|axis| strides[axis]) }))
}
