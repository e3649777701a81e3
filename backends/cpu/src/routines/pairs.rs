//! Layers on the processor's bf16 products, which multiply two neighbouring channels in each lane and sum in f32.

use pteron_compute::{self as compute, Conv2d, Isa, Pixels, Strided};
use pteron_graph::{Coding, Conv, ConvShape, Linear, Value, Weights};
use pteron_runtime::{Context, Precision, Result, Scratch};

use super::Body;
use crate::constants::is_bf16;
use crate::packed::Packer;

/// With fewer inputs, converting them costs more than the products save.
const FEW_INPUTS: usize = 32;

/// Whether a layer with these weights can, and may.
fn suit(weights: &Weights, packer: &Packer) -> bool {
    let is_exact = weights.takes_bf16 && is_bf16(weights);
    let is_asked = packer.cx.options.precision == Precision::Bf16 && packer.cx.options.optimize;
    let inputs = weights.shape()[weights.shape().len() - 1];
    let are_floats = matches!(weights.coding(), Coding::Plain) && !weights.are_bytes();
    packer.isa.has_bf16()
        && (is_exact || is_asked)
        && are_floats
        && inputs >= FEW_INPUTS
        && inputs.is_multiple_of(2)
}

/// An input as pairs, at the start of scratch memory for up to `most` floats.
fn narrowed<'a>(isa: Isa, cx: &Context<'a>, x: &[f32], most: usize) -> Result<Scratch<'a, f32>> {
    let mut pairs = cx.scratch::<f32>(x.len().max(most) / 2)?;
    compute::f32_to_bf16(isa, x, bytemuck::cast_slice_mut(&mut pairs[..x.len() / 2]), cx.threads());
    Ok(pairs)
}

pub(super) fn linear(layer: &Linear, input: &Value, packer: &Packer) -> Result<Option<Body>> {
    let (Linear { weights, activation }, isa, most) = (layer.clone(), packer.isa, input.count());
    // One row is bound by reading the weights, which can stay where they are.
    if !suit(&weights, packer) || most == weights.shape()[1] && is_bf16(&weights) {
        return Ok(None);
    }
    let shape = [weights.outputs(), weights.shape()[1] / 2];
    let kernel = packer.pairs(format_args!("pairs"), &weights, |data, packing| {
        Ok(compute::Linear::new(isa, Strided::dense(data, shape), shape, weights.bias(), packing)?.of_pairs())
    })?;
    Ok(Some(Box::new(move |cx, operands, out| {
        let x = operands.floats(0)?;
        let pairs = &narrowed(isa, cx, x, most)?[..x.len() / 2];
        kernel.run(
            pairs,
            pairs.len() / shape[1],
            operands.epilogue(activation)?,
            out.cast_mut()?,
            &mut [],
            cx.threads(),
        );
        Ok(())
    })))
}

/// For dense NHWC input, and output pixels that are `pitch` apart.
pub(super) fn conv(layer: &Conv, pitch: usize, input: &Value, packer: &Packer) -> Result<Option<Body>> {
    let (window, weights, activation) = (layer.shape.window, &layer.weights, layer.activation);
    // Winograd's method saves more.
    let is_transformed = window.kernel == [3; 2] && window.stride == [1; 2];
    if layer.shape.groups > 1 || is_transformed || !suit(weights, packer) {
        return Ok(None);
    }
    let (shape, isa, most) =
        (ConvShape { inputs: layer.shape.inputs / 2, ..layer.shape }, packer.isa, input.count());
    let kernel = packer.pairs(format_args!("pairs {shape:?}"), weights, |data, packing| {
        Conv2d::of_pairs(isa, shape, Strided::dense(data, shape.filter_shape()), weights.bias(), packing)
    })?;
    let room = kernel.scratch_len([0, 1, 2].map(|axis| input.shape[axis].bound), packer.threads().threads());
    Ok(Some(Box::new(move |cx, operands, out| {
        let (x, [size @ .., _]) = (operands.floats(0)?, operands.shape::<4>(0)?);
        let pairs = &narrowed(isa, cx, x, most)?[..x.len() / 2];
        let mut scratch = cx.scratch(kernel.scratch_len(size, cx.threads().threads()).max(room))?;
        let (input, output) = (Pixels::nhwc(pairs, size, shape.inputs), (out.cast_mut()?, pitch));
        kernel.run_on(input, operands.epilogue(activation)?, output, &mut scratch, cx.threads());
        Ok(())
    })))
}
