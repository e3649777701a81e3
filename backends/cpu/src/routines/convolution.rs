//! Convolutions.

use std::sync::Arc;

use pteron_compute::{Conv2d, ConvTranspose2d, Epilogue, InvertedResidual, Strided, Unary};
use pteron_runtime::{Context, Result};

use super::Body;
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

/// The batch, height and width of an operand.
fn image_size(shape: &[usize], planar: bool) -> [usize; 3] {
    if planar { [shape[0], shape[2], shape[3]] } else { [shape[0], shape[1], shape[2]] }
}

pub(super) fn conv(layer: &Conv, planar: bool, input: &Value, packer: &Packer) -> Result<Body> {
    let (kernel, activation) = (pack(layer, packer)?, layer.activation);
    pteron_runtime::ensure!(!planar || kernel.reads_nchw(), "this convolution cannot read planes");
    // Asking for what the largest input needs keeps later runs from allocating.
    let most = kernel.scratch_len(image_size(&input.bounds(), planar), packer.threads().threads());
    let run = if planar { Conv2d::run_nchw } else { Conv2d::run };
    Ok(Box::new(move |cx, operands, out| {
        let (x, size) = (operands.floats(0)?, image_size(&operands.shape::<4>(0)?, planar));
        let mut scratch = cx.scratch(kernel.scratch_len(size, cx.threads().threads()).max(most))?;
        run(&kernel, x, size, operands.epilogue(activation)?, out.cast_mut()?, &mut scratch, cx.threads());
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
        let (x, size) = (operands.floats(0)?, image_size(&operands.shape::<4>(0)?, false));
        kernel.run(x, size, extra, operands.epilogue(activation)?, out.cast_mut()?, cx.threads());
        Ok(())
    }))
}

pub(super) fn inverted_residual(layers: &[Conv], input: &Value, packer: &Packer) -> Result<Body> {
    let packed = layers.iter().map(|layer| Ok((pack(layer, packer)?, layer.activation)));
    let block = Block {
        layers: packed.collect::<Result<_>>()?,
        depthwise: layers.iter().position(Conv::is_depthwise).unwrap_or(0),
    };
    let (bounds, threads) = (image_size(&input.bounds(), false), packer.threads().threads());
    // Decided once, so that the scratch is the same for every shape. The results are the same either way.
    let fuses = block.fused().pays(bounds, threads);
    let most = block.scratch_len(fuses, bounds, threads);
    Ok(Box::new(move |cx, operands, out| {
        let (x, size) = (operands.floats(0)?, image_size(&operands.shape::<4>(0)?, false));
        let epilogue = operands.epilogue(block.layers[block.layers.len() - 1].1)?;
        let mut scratch = cx.scratch(block.scratch_len(fuses, size, threads).max(most))?;
        if fuses {
            block.fused().run(x, size, epilogue, out.cast_mut()?, &mut scratch, cx.threads());
        } else {
            block.run_apart(cx, (x, size), epilogue, out.cast_mut()?, &mut scratch);
        }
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
        (mut input, size): (&'a [f32], [usize; 3]),
        last: Epilogue,
        output: &mut [f32],
        mut scratch: &'a mut [f32],
    ) {
        for (index, ((size, len), (conv, activation))) in self.sizes(size).zip(&self.layers).enumerate() {
            if index + 1 == self.layers.len() {
                return conv.run(input, size, last, output, scratch, cx.threads());
            }
            let (result, rest) = scratch.split_at_mut(aligned(len));
            let epilogue = Epilogue { residual: None, activation: *activation };
            conv.run(input, size, epilogue, &mut result[..len], rest, cx.threads());
            (input, scratch) = (&result[..len], rest);
        }
    }
}

/// Whole cache lines of floats.
fn aligned(len: usize) -> usize {
    len.saturating_add(15) & !15
}
