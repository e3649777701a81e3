//! Fused attention.

use pteron_compute::{self as compute, AttentionInputs, Strided};
use pteron_runtime::Result;

use super::{Body, Operands};
use crate::graph::{Attention, Value};
use crate::packed::Packer;

/// The kernel's description, for dense operands of the given shapes unless the operation has views.
fn describe(op: &Attention, shapes: [&[usize]; 3]) -> compute::Attention {
    let shapes = op.views.as_ref().map_or(shapes, |views| views.each_ref().map(|view| &view.shape[..]));
    let [q, k, v] = shapes.map(|shape| shape.split_at(shape.len() - 2));
    let heads = op.views.as_ref().map_or(op.heads, |[q, ..]| q.shape[1]);
    compute::Attention {
        batch: q.0.iter().product::<usize>() / heads.max(1),
        heads,
        kv_heads: heads,
        queries: q.1[0],
        keys: k.1[1],
        depth: q.1[1],
        value_depth: v.1[1],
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
        let compute::Attention { batch, heads, queries, keys, depth, value_depth, .. } = kernel;
        let operand = |index: usize, [rows, columns]: [usize; 2]| -> Result<Strided<4>> {
            let data = operands.floats(index)?;
            Ok(match op.views.as_ref().map(|views| &views[index]) {
                Some(view) => Strided {
                    data: data.get(view.offset..).unwrap_or_default(),
                    strides: std::array::from_fn(|axis| view.strides[axis]),
                },
                None => Strided::dense(data, [batch, heads, rows, columns]),
            })
        };
        let (mut query, mut key) = (operand(0, [queries, depth])?, operand(1, [depth, keys])?);
        query.strides[3] = 1;
        key.strides.swap(2, 3);
        let value = operand(2, [keys, value_depth])?;
        let inputs = AttentionInputs { query, key, value, mask: mask(operands)? };

        let (mut strides, mut stride) = ([0; 3], value_depth);
        for &axis in op.output_axes.iter().rev() {
            strides[axis] = stride;
            stride *= [batch, heads, queries][axis];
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
