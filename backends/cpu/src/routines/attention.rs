//! Fused attention.

use pteron_compute::{self as compute, AttentionInputs, Strided};
use pteron_runtime::Result;

use super::{Body, Operands};
use crate::graph::{Attention, Heads, Value};
use crate::packed::Packer;

/// The kernel's description, for operands of these shapes.
fn describe(op: &Attention, shapes: [&[usize]; 3]) -> compute::Attention {
    let [q, k, v] = [0, 1, 2].map(|index| op.layouts[index].locate(shapes[index], op.heads).shape);
    compute::Attention {
        batch: q[0],
        heads: op.heads,
        kv_heads: op.heads,
        queries: q[2],
        keys: k[3],
        depth: q[3],
        value_depth: v[3],
        scale: op.scale,
        causal: None,
        zero_masked_rows: op.zero_masked_rows,
    }
}

pub(super) fn attention(op: &Attention, operands: &[&Value], packer: &Packer) -> Body {
    let (op, isa, threads) = (op.clone(), packer.isa, packer.threads().threads());
    let bounds = [0, 1, 2].map(|index| operands[index].bounds());
    let most = describe(&op, bounds.each_ref().map(Vec::as_slice)).scratch_len(threads);
    Box::new(move |cx, operands, out| {
        let tensors = [operands.args.tensor(0)?, operands.args.tensor(1)?, operands.args.tensor(2)?];
        let kernel = describe(&op, tensors.each_ref().map(|tensor| tensor.shape()));
        let operand = |index: usize| -> Result<Strided<4>> {
            let Heads { offset, strides, .. } = op.layouts[index].locate(tensors[index].shape(), op.heads);
            Ok(Strided { data: operands.floats(index)?.get(offset..).unwrap_or_default(), strides })
        };
        let (mut query, mut key) = (operand(0)?, operand(1)?);
        // A query of one element may have any stride.
        query.strides[3] = 1;
        key.strides.swap(2, 3);
        let inputs = AttentionInputs { query, key, value: operand(2)?, mask: mask(operands)? };

        let (mut strides, mut stride) = ([0; 3], kernel.value_depth);
        for axis in op.output_axes.unwrap_or([0, 1, 2]).into_iter().rev() {
            strides[axis] = stride;
            stride *= [kernel.batch, kernel.heads, kernel.queries][axis];
        }
        let mut scratch = cx.scratch(kernel.scratch_len(threads).max(most))?;
        kernel.run(isa, inputs, (out.cast_mut()?, strides), &mut scratch, cx.threads());
        Ok(())
    })
}

fn mask<'a>(operands: &Operands<'a, '_>) -> Result<Option<Strided<'a, 4>>> {
    if operands.count < 4 {
        return Ok(None);
    }
    let (mask, mut strides) = (operands.args.tensor(3)?, [0; 4]);
    for ((stride, &size), &own) in
        strides.iter_mut().rev().zip(mask.shape().iter().rev()).zip(mask.strides().iter().rev())
    {
        *stride = if size == 1 { 0 } else { own };
    }
    Ok(Some(Strided { data: mask.cast()?, strides }))
}
