//! Convolutions.

use std::sync::Arc;

use pteron_compute::{Conv2d, ConvTranspose2d, Epilogue, InvertedResidual, Pixels, Strided, Unary};
use pteron_runtime::{Context, Result};

use super::{Body, pairs};
use crate::blocks::{self, Layers};
use crate::compressed::Source;
use crate::packed::{Packed, Packer};
use pteron_graph::{Conv, Value};

fn strided<'a, const N: usize>(data: &'a [f32], strides: &[usize]) -> Strided<'a, N> {
    Strided { data, strides: std::array::from_fn(|axis| strides[axis]) }
}

fn pack(layer: &Conv, packer: &Packer) -> Result<Arc<Packed<Conv2d>>> {
    // The first layer of a network, and a depthwise one, have methods of their own for floats.
    let is_wide = layer.shape.inputs / layer.shape.groups >= 8;
    if let Some(source) = Source::of(&layer.weights).filter(|_| is_wide) {
        return packer.compressed(format_args!("conv {:?}", layer.shape), &source, |filter, packing| {
            Conv2d::compressed(packer.isa, layer.shape, filter, layer.weights.bias(), packing)
        });
    }
    packer.floats(format_args!("conv {:?}", layer.shape), &layer.weights, |data, strides, packing| {
        Conv2d::new(packer.isa, layer.shape, strided(data, strides), layer.weights.bias(), packing)
    })
}

pub(super) fn layers(layers: &Layers, input: &Value, packer: &Packer) -> Result<Body> {
    let (all, source) = (&layers.convolutions, layers.source.clone());
    let pitch = layers.pitch.unwrap_or(all[all.len() - 1].shape.outputs);
    if let ([only], true) = (&all[..], source == blocks::Source::default())
        && let Some(body) = pairs::conv(only, pitch, input, packer)?
    {
        return Ok(body);
    }
    let packed = all.iter().map(|layer| Ok((pack(layer, packer)?, layer.activation)));
    let block = Block {
        layers: packed.collect::<Result<_>>()?,
        depthwise: all.iter().position(Conv::is_depthwise).unwrap_or(0),
    };
    let bounds = source.pixels(&[], std::array::from_fn(|axis| input.shape[axis].bound)).seen_size();
    // Decided once, so that the scratch is the same for every shape. The results are the same either way.
    let threads = packer.threads().threads();
    let fuses = all.len() > 1 && block.fused().pays(bounds, threads);
    // Asking for what the largest input needs keeps later runs from allocating.
    let (most, is_static) = (block.scratch_len(fuses, bounds, threads), !input.dynamic);
    Ok(Box::new(move |cx, operands, out| {
        let (x, out) = (source.pixels(operands.floats(0)?, operands.shape(0)?), (out.cast_mut()?, pitch));
        let epilogue = operands.epilogue(block.layers[block.layers.len() - 1].1)?;
        let mut scratch = cx.scratch(if is_static {
            most
        } else {
            block.scratch_len(fuses, x.seen_size(), threads).max(most)
        })?;
        if fuses {
            block.fused().run(x, epilogue, out, &mut scratch, cx.threads());
        } else {
            block.run_apart(cx, x, epilogue, out, &mut scratch);
        }
        Ok(())
    }))
}

pub(super) fn transposed(layer: &Conv, extra: [usize; 2], packer: &Packer) -> Result<Body> {
    let kernel = packer.floats(
        format_args!("transposed {:?}", layer.shape),
        &layer.weights,
        |data, strides, packing| {
            let (filter, bias) = (strided(data, strides), layer.weights.bias());
            ConvTranspose2d::new(packer.isa, layer.shape, filter, bias, packing)
        },
    )?;
    let activation = layer.activation;
    Ok(Box::new(move |cx, operands, out| {
        let (x, [size @ .., _]) = (operands.floats(0)?, operands.shape::<4>(0)?);
        kernel.run(x, size, extra, operands.epilogue(activation)?, out.cast_mut()?, cx.threads());
        Ok(())
    }))
}

struct Block {
    /// Each with its activation.
    layers: Vec<(Arc<Packed<Conv2d>>, Option<Unary>)>,
    /// The position of the depthwise layer.
    depthwise: usize,
}

impl Block {
    fn fused(&self) -> InvertedResidual<'_> {
        let (depthwise, activation) = &self.layers[self.depthwise];
        InvertedResidual {
            expand: self.layers[..self.depthwise].first().map(|(conv, activation)| (&***conv, *activation)),
            depthwise,
            project: self.layers.get(self.depthwise + 1).map(|(conv, _)| (*activation, &***conv)),
        }
    }

    /// Each layer's input size and output length.
    fn sizes(&self, mut size: [usize; 3]) -> impl Iterator<Item = ([usize; 3], usize)> {
        self.layers.iter().map(move |(conv, _)| {
            let [height, width] = conv.shape().window.output_size([size[1], size[2]]).unwrap_or_default();
            let len = [height, width, conv.shape().outputs].into_iter().fold(size[0], usize::saturating_mul);
            let next = [size[0], height, width];
            (std::mem::replace(&mut size, next), len)
        })
    }

    fn scratch_len(&self, fuses: bool, size: [usize; 3], threads: usize) -> usize {
        if fuses {
            return self.fused().scratch_len(size, threads);
        }
        let own =
            self.sizes(size).zip(&self.layers).map(|((size, _), (conv, _))| conv.scratch_len(size, threads));
        let between = self.sizes(size).take(self.layers.len() - 1).map(|(_, len)| aligned(len));
        between.fold(own.max().unwrap_or(0), usize::saturating_add)
    }

    fn run_apart<'a>(
        &self,
        cx: &Context,
        mut input: Pixels<'a>,
        last: Epilogue,
        output: (&mut [f32], usize),
        mut scratch: &'a mut [f32],
    ) {
        let mut sizes = self.sizes(input.seen_size()).peekable();
        for (conv, activation) in &self.layers {
            let (Some((_, len)), Some(&(size, _))) = (sizes.next(), sizes.peek()) else {
                return conv.run_on(input, last, output, scratch, cx.threads());
            };
            let ((result, rest), channels) = (scratch.split_at_mut(aligned(len)), conv.shape().outputs);
            let epilogue = Epilogue { residual: None, activation: *activation };
            conv.run_on(input, epilogue, (&mut result[..len], channels), rest, cx.threads());
            (input, scratch) = (Pixels::nhwc(&result[..len], size, channels), rest);
        }
    }
}

/// Whole cache lines of floats.
fn aligned(len: usize) -> usize {
    len.saturating_add(15) & !15
}
