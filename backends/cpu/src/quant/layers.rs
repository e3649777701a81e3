//! Packs and runs the layers that have integer weights.

use pteron_compute::{Epilogue, Isa, unary_in_place};
use pteron_quant::{Conv, Filter, NibbleLinear, NibbleRow, Precision};
use pteron_runtime::{Buffer, Bytes, Context, DType, Result, ensure, error};

use crate::constants::dense;
use crate::packed::Packer;
use crate::routines::Body;
use pteron_graph::{Coding, Constant, Linear, Op, Value, View, Weights};

/// The kernel for a layer with bytes for weights, and those weights.
fn kernel(isa: Isa, op: &Op, precision: Precision) -> Option<(Conv, &Weights)> {
    let (kernel, weights) = match op {
        Op::Linear(Linear { weights, .. }) => {
            (Conv::linear(isa, weights.shape().try_into().ok()?, precision), weights)
        }
        Op::Conv(conv) => (Conv::new(isa, conv.shape, None, precision), &conv.weights),
        Op::ConvTranspose(conv, extra) => {
            (Conv::new(isa, conv.shape, Some(*extra), precision), &conv.weights)
        }
        _ => return None,
    };
    weights.are_bytes().then_some((kernel?, weights))
}

/// Whether it is a layer that can compute from bytes to bytes.
pub(super) fn takes_bytes(op: &Op) -> bool {
    kernel(Isa::portable(), op, Precision::PerImage)
        .is_some_and(|(_, weights)| !weights.coding().is_dynamic() && sums_fit(weights))
}

/// Whether a layer that is to quantise its input has bytes for weights, with which it cannot.
pub(crate) fn would_overflow(weights: &Weights) -> bool {
    matches!(weights.coding(), Coding::Bytes) && !sums_fit(weights)
}

/// Whether no input can take a sum of products with these bytes past 32 bits. If one can, the layer is computed in
/// floats. Only a filter of over 65,793 weights for each output has to be read to tell.
fn sums_fit(weights: &Weights) -> bool {
    const MOST: u64 = i32::MAX as u64 / 255;
    let depth = weights.shape().iter().product::<usize>() / weights.outputs();
    let total = |row: &[u8]| row.iter().map(|&byte| u64::from((byte as i8).unsigned_abs())).sum::<u64>();
    let fits =
        |part: &Constant| dense(part).is_ok_and(|rows| rows.chunks(depth).all(|row| total(row) <= MOST));
    depth as u64 <= MOST / 128 || weights.parts().iter().all(fits)
}

/// The batch, height and width of a layer's operand. A linear layer's rows are a column of pixels.
fn image_size(is_linear: bool, shape: &[usize]) -> [usize; 3] {
    if is_linear { [1, shape[..shape.len() - 1].iter().product(), 1] } else { [shape[0], shape[1], shape[2]] }
}

/// The filter as one constant.
fn joined(weights: &Weights) -> Result<Constant> {
    if let [only] = weights.parts() {
        return Ok(only.clone());
    }
    let mut all = Buffer::zeroed(weights.shape().iter().product())?;
    let mut rest = &mut all[..];
    for part in weights.parts() {
        let part = dense(part)?;
        rest.split_off_mut(..part.len()).unwrap_or_default().copy_from_slice(&part);
    }
    Constant::new(Bytes::new(all), DType::I8, weights.shape())
}

pub(super) fn bytes(op: &Op, precision: Precision, input: &Value, packer: &Packer) -> Result<Body> {
    let found = kernel(packer.isa, op, precision);
    let (kernel, weights) =
        found.ok_or_else(|| error!(Unsupported, "there is no integer kernel for this {}", op.name()))?;
    let packed = packer.integers(format_args!("{kernel:?}"), weights, kernel.packed_len(), |packed| {
        let (filter, per_group) = (joined(weights)?, weights.outputs() / kernel.shape().groups);
        let View { offset, strides, .. } = filter.view();
        let strides = match strides[..] {
            [output, input] => [0, output, 0, 0, input],
            [output, y, x, input] => [output.wrapping_mul(per_group), output, y, x, input],
            _ => std::array::from_fn(|axis| strides[axis]),
        };
        let (data, scales) = (&filter.storage()[*offset..], weights.scale().unwrap_or(&[1.0]));
        kernel.pack(&Filter { data, strides, scales, bias: weights.bias() }, packed, packer.threads());
        Ok(())
    })?;
    let (isa, is_linear, activation) =
        (packer.isa, matches!(op, Op::Linear(_)), op.layer().and_then(|layer| layer.1));
    // Asking for what the largest input needs keeps later runs from allocating.
    let most = kernel.scratch_len(image_size(is_linear, &input.bounds()), packer.threads().threads());
    Ok(Box::new(move |cx, operands, out| {
        let (x, threads) = (operands.args.tensor(0)?, cx.threads());
        let size = image_size(is_linear, x.shape());
        let mut scratch = cx.scratch(kernel.scratch_len(size, threads.threads()).max(most))?;
        if let Precision::Static { .. } = precision {
            kernel.run(&packed, (x.bytes(), size), out.bytes_mut(), &mut scratch, threads);
            return Ok(());
        }
        ensure!(x.numel() > 0, "an image without pixels has no range to be quantised by");
        let (epilogue, out) = (operands.epilogue(activation)?, out.cast_mut()?);
        kernel.run_dynamic(&packed, (x.cast()?, size), epilogue.residual, out, &mut scratch, threads);
        activate(isa, cx, epilogue, out);
        Ok(())
    }))
}

fn activate(isa: Isa, cx: &Context, epilogue: Epilogue, out: &mut [f32]) {
    if let Some(function) = epilogue.activation {
        unary_in_place(isa, function, out, cx.threads());
    }
}

/// A layer that quantises each row, each image or all its input by its own range.
pub(crate) fn dynamic(op: &Op, input: &Value, packer: &Packer) -> Result<Body> {
    if let Some(&Coding::BytesAtOnce(least)) = op.layer().map(|(weights, _)| weights.coding()) {
        return bytes(op, Precision::PerTensor(least), input, packer);
    }
    let Op::Linear(layer) = op else { return bytes(op, Precision::PerImage, input, packer) };
    let (weights, activation, isa) = (&layer.weights, layer.activation, packer.isa);
    let (group, group_scales) = match weights.coding() {
        Coding::Nibbles => (None, &[][..]),
        Coding::Groups(size, scales) => (Some(*size), &scales[..]),
        _ => return bytes(op, Precision::PerRow, input, packer),
    };
    let (shape @ [_, inputs], scale, bias) =
        ([weights.outputs(), weights.shape()[1]], weights.scale(), weights.bias());
    let kernel = NibbleLinear::new(isa, shape, group, scale.is_some(), bias.is_some());
    let kernel =
        kernel.ok_or_else(|| error!(Unsupported, "a group of 4-bit weights must be a multiple of 32"))?;
    let is_wide = group_scales.first().is_some_and(|scales| scales.dtype() != DType::BF16);
    let (kernel, width) = if is_wide { (kernel.with_wide_scales(), 4) } else { (kernel, 2) };
    let packed = packer.integers(format_args!("{kernel:?}"), weights, kernel.packed_len(), |packed| {
        let scales = |part: &Constant| match part.dtype() {
            DType::F16 => Constant::of_floats(&part.floats()?, part.shape())?.dense(),
            _ => dense(part),
        };
        let nibbles = weights.parts().iter().map(dense).collect::<Result<Vec<_>>>()?;
        let group_scales = group_scales.iter().map(scales).collect::<Result<Vec<_>>>()?;
        let row = |output: usize| NibbleRow {
            nibbles: row_of(&nibbles, inputs.div_ceil(2), output),
            group_scales: row_of(&group_scales, group.map_or(0, |group| inputs / group * width), output),
            scale: scale.map_or(1.0, |scale| scale[output]),
            bias: bias.map_or(0.0, |bias| bias[output]),
        };
        kernel.pack(&row, packed, packer.threads());
        Ok(())
    })?;
    let most = input.count() / inputs;
    Ok(Box::new(move |cx, operands, out| {
        let (x, epilogue, out) = (operands.floats(0)?, operands.epilogue(activation)?, out.cast_mut()?);
        let (rows, threads) = (x.len() / inputs, cx.threads());
        let mut scratch = cx.scratch(kernel.scratch_len(rows.max(most), threads.threads()))?;
        kernel.run(&packed, (x, rows), epilogue.residual, out, &mut scratch, threads);
        activate(isa, cx, epilogue, out);
        Ok(())
    }))
}

/// Row `index` of matrices that follow each other, whose rows have `len` bytes.
fn row_of(parts: &[Bytes], len: usize, index: usize) -> &[u8] {
    let mut start = index * len;
    for part in parts {
        match part.get(start..start + len) {
            Some(row) => return row,
            None => start -= part.len(),
        }
    }
    &[]
}
