//! Hands element-wise work in f32 to the SIMD kernels.

use pteron_compute::{Binary, Unary};

use super::driver::{Inputs, Types, drive};
use super::operand::Operand;
use crate::support::prelude::*;

/// Under this many elements, setting up a broadcast takes longer than a plain loop.
const WORTHWHILE: usize = 128;

/// Computes `out`, which is f32 or narrower.
pub fn simd_unary(cx: &Context, function: Unary, x: &Tensor, out: &mut TensorMut) -> Result<()> {
    let isa = Isa::current();
    if (x.dtype(), out.dtype()) == (DType::F32, DType::F32) && x.dim_order() == out.dim_order() {
        out.resize(x.shape())?;
        compute::unary(isa, function, cast(x.bytes()), cast_mut(out.bytes_mut()), cx.threads());
        return Ok(());
    }
    let types = Types { common: DType::F32, lane: DType::F32, result: DType::F32 };
    drive(cx, &[x.into()], types, out, &|inputs: &Inputs, results: &mut [u8]| {
        compute::unary(isa, function, cast(inputs[0]), cast_mut(results), &Serial);
    })
}

/// Computes `out` if all is f32, laid out alike and large enough, and says whether it did.
#[inline]
pub fn simd_binary(
    cx: &Context,
    function: Binary,
    a: Operand,
    b: Operand,
    out: &mut TensorMut,
) -> Result<bool> {
    let is_large = |operand| matches!(operand, Operand::Tensor(x) if x.numel() >= WORTHWHILE);
    if (is_large(a) || is_large(b)) && out.dtype() == DType::F32 {
        large(cx, function, [a, b], out)
    } else {
        Ok(false)
    }
}

fn large(cx: &Context, function: Binary, operands: [Operand; 2], out: &mut TensorMut) -> Result<bool> {
    let shape = broadcast(operands[0].shape(), operands[1].shape())?;
    out.resize(&shape)?;
    let mut scalars = [[0.0]; 2];
    let mut inputs = [(&[][..], Shape::default()); 2];
    for ((operand, input), scalar) in operands.iter().zip(&mut inputs).zip(&mut scalars) {
        match operand {
            Operand::Scalar(value) => {
                *scalar = [f32::of(*value)];
                input.0 = scalar;
            }
            Operand::Tensor(x) => {
                let added = shape.len() - x.rank();
                let x = view(x).splice(0, 0, &[1; MAX_RANK][..added], &[0; MAX_RANK][..added])?;
                let x = x.permute(out.dim_order().axes(shape.len()));
                if x.dtype != DType::F32 || !x.is_dense() {
                    return Ok(false);
                }
                *input = (cast(x.bytes), x.shape);
            }
        }
    }
    let [a, b] = inputs.each_ref().map(|(data, shape)| (*data, &shape[..]));
    compute::binary(Isa::current(), function, a, b, None, cast_mut(out.bytes_mut()), cx.threads());
    Ok(true)
}
