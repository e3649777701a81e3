//! Matrix products.

use std::sync::Arc;

use pteron_compute::{self as compute, Binary, Epilogue, MatMul, Strided};
use pteron_runtime::{Result, Shape, Tensor};

use super::Body;
use crate::graph::{Linear, Value};
use crate::packed::{Packed, Packer};

fn pack(layer: &Linear, packer: &Packer) -> Result<Arc<Packed<compute::Linear>>> {
    let (weights, shape) = (&layer.weights, layer.weights.shape());
    packer.floats(format_args!("linear"), weights, |data, strides, packing| {
        let filter = Strided { data, strides: [strides[0], strides[1]] };
        compute::Linear::new(packer.isa, filter, [shape[0], shape[1]], weights.bias(), packing)
    })
}

pub(super) fn linear(layer: &Linear, packer: &Packer) -> Result<Body> {
    let (kernel, activation) = (pack(layer, packer)?, layer.activation);
    Ok(Box::new(move |cx, operands, out| {
        let x = operands.floats(0)?;
        kernel.run(
            x,
            x.len() / kernel.inputs(),
            operands.epilogue(activation)?,
            out.cast_mut()?,
            cx.threads(),
        );
        Ok(())
    }))
}

pub(super) fn squeeze_excite(layers: &[Linear; 2], input: &Value, packer: &Packer) -> Result<Body> {
    let (reduce, expand) = (pack(&layers[0], packer)?, pack(&layers[1], packer)?);
    let epilogues = layers.each_ref().map(|layer| Epilogue { residual: None, activation: layer.activation });
    let (isa, most) = (packer.isa, input.shape[0].bound);
    Ok(Box::new(move |cx, operands, out| {
        let (x, shape @ [batch, height, width, channels]) = (operands.floats(0)?, operands.shape(0)?);
        let mut scratch = cx.scratch::<f32>(batch.max(most).saturating_mul(channels + reduce.outputs()))?;
        let (gates, hidden) = scratch.split_at_mut(batch * channels);
        let (hidden, threads) = (&mut hidden[..batch * reduce.outputs()], cx.threads());
        compute::mean(isa, x, [batch, height * width, channels], gates, threads);
        reduce.run(gates, batch, epilogues[0], hidden, threads);
        expand.run(hidden, batch, epilogues[1], gates, threads);
        let gates = (&*gates, &[batch, 1, 1, channels][..]);
        compute::binary(isa, Binary::Mul, (x, &shape), gates, None, out.cast_mut()?, threads);
        Ok(())
    }))
}

pub(super) fn matmul(operands: &[&Value], packer: &Packer) -> Body {
    let (isa, [a, b]) = (packer.isa, [operands[0].bounds(), operands[1].bounds()]);
    let (m, k, n) = (a[a.len() - 2], a[a.len() - 1], b[b.len() - 1]);
    let matrices: [usize; 2] = [&a, &b].map(|shape| shape[..shape.len() - 2].iter().product());
    let most =
        MatMul { batch: &[matrices[0].max(matrices[1])], m, k, n }.scratch_len(packer.threads().threads());
    Box::new(move |cx, operands, out| {
        let (a, b, shape) = (operands.args.tensor(0)?, operands.args.tensor(1)?, Shape::new(out.shape())?);
        let (batch, size) = shape.split_at(shape.len() - 2);
        let product = MatMul { batch, m: size[0], k: a.shape()[a.rank() - 1], n: size[1] };
        let mut scratch = cx.scratch(product.scratch_len(cx.threads().threads()).max(most))?;
        let strides = [broadcast_strides(&a, &shape), broadcast_strides(&b, &shape)];
        let (a, b) = ((a.cast()?, &strides[0][..]), (b.cast()?, &strides[1][..]));
        product.run(isa, a, b, Epilogue::default(), out.cast_mut()?, &mut scratch, cx.threads());
        Ok(())
    })
}

/// A stride for each axis of `result`: 0 where `matrices` repeats.
fn broadcast_strides(matrices: &Tensor, result: &Shape) -> Shape {
    let (mut strides, own, rank) = (*result, matrices.strides(), matrices.rank());
    strides.fill(0);
    for (stride, axis) in strides.iter_mut().rev().zip((0..rank).rev()) {
        *stride = if axis + 2 < rank && matrices.shape()[axis] == 1 { 0 } else { own[axis] };
    }
    strides
}
