//! Depthwise convolutions, which make poor matrix products, on the SIMD kernel with packed weights.

use alloc::vec::Vec;

use pteron_compute::{Conv2d, ConvShape};

use super::convolution::Convolution;
use crate::support::prelude::*;

/// The packed weights, and a copy to tell whether they are still the same. Depthwise weights are small.
struct Packed {
    conv: Conv2d,
    weight: Vec<u8>,
    bias: Vec<u8>,
}

/// Computes `out` if the convolution is of this kind, and says whether it did.
///
/// Weights are packed once, so that later runs allocate nothing; a run with other weights is declined.
pub(super) fn depthwise(
    cx: &mut Context,
    conv: &Convolution,
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    out: &mut TensorMut,
) -> Result<bool> {
    let [_, rows, columns] = conv.window.axes;
    // The kernel keeps padded rows in scratch memory, so the padding must be in proportion to the input.
    let modest = [rows, columns].iter().all(|slide| slide.pad.max(slide.stride) <= slide.input + 64);
    let applies = conv.groups > 1 && conv.image == conv.groups && !conv.transposed && x.rank() <= 4;
    if !(applies && modest && lane_of(out.dtype()) == DType::F32 && x.numel() > 0 && weight.numel() > 0) {
        return Ok(false);
    }
    let window = compute::Window {
        kernel: [rows.kernel, columns.kernel],
        stride: [rows.stride, columns.stride],
        dilation: [rows.dilation, columns.dilation],
        pad_before: [rows.pad, columns.pad],
        pad_after: [rows.pad, columns.pad],
    };
    let shape = ConvShape { window, groups: conv.groups, inputs: conv.image, outputs: conv.features };
    let (threads, size) = (cx.threads(), [x.shape()[0], rows.input, columns.input]);
    let (weight, bias) = (read::<f32>(cx, weight)?, read_optional::<f32>(cx, "bias", bias, conv.features)?);
    let bytes: [&[u8]; 2] = [&*weight, bias.as_deref().unwrap_or_default()].map(bytemuck::cast_slice);
    let slot = cx.cached(|| Ok(None::<Packed>))?;
    let packed = match slot.take() {
        Some(packed) => packed,
        None => {
            let filter = compute::Strided::dense(&weight, shape.filter_shape());
            let conv = Conv2d::new(Isa::current(), shape, filter, bias.as_deref(), threads);
            Packed {
                conv: conv.map_err(|error| error!(Limit, "{error}"))?,
                weight: bytes[0].into(),
                bias: bytes[1].into(),
            }
        }
    };
    let fits = *packed.conv.shape() == shape && [&packed.weight[..], &packed.bias[..]] == bytes;
    let result = if fits { run(cx, &packed.conv, x, size, out) } else { Ok(()) };
    *cx.cached(|| Ok(None))? = Some(packed);
    result.map(|()| fits)
}

fn run(cx: &Context, conv: &Conv2d, x: &Tensor, size: [usize; 3], out: &mut TensorMut) -> Result<()> {
    let x = view(x).move_last(AxisSet::one(1)).read::<f32>(cx)?;
    let mut scratch = cx.scratch(conv.scratch_len(size, cx.threads().threads()))?;
    view_mut(out).move_last(AxisSet::one(1)).write(cx, |out: &mut [f32]| {
        conv.run(&x, size, Default::default(), out, &mut scratch, cx.threads());
        Ok(())
    })
}
