//! Quantising and dequantising, from and to other floats than f32, and with parameters that the graph cannot hold.

use pteron::{DType, Result};

use super::{Call, Results, Table, Wire, one};

pub const RULES: Table = &[
    ("quantized_decomposed::quantize_per_tensor.out", |c| one(quantize(c, c.out.dtype)?)),
    ("quantized_decomposed::dequantize_per_tensor.out", |c| {
        one(c.tensor(0)?.dequantize(c.float(1)?, c.float(2)?))
    }),
    ("quantized_decomposed::quantize_per_channel.out", |c| {
        let (scales, zeros) = per_channel(c)?;
        one(c.input_as(0, DType::F32)?.quantize_channels(scales, zeros, [c.float(4)?, c.float(5)?]))
    }),
    ("quantized_decomposed::dequantize_per_channel.out", |c| {
        let (scales, zeros) = per_channel(c)?;
        one(c.tensor(0)?.dequantize_channels(scales, zeros))
    }),
    ("fake_quantize_per_tensor_affine_cachemask.out", fake_quantize),
];

/// The integers for (x, scale, zero point, min, max).
fn quantize<'g>(c: &Call<'g>, dtype: DType) -> Result<Wire<'g>> {
    Ok(c.input_as(0, DType::F32)?.quantize(c.float(1)?, c.float(2)?, [c.float(3)?, c.float(4)?], dtype))
}

fn fake_quantize<'g>(c: &Call<'g>) -> Results<'g> {
    one(quantize(c, if c.int(3)? < 0 { DType::I8 } else { DType::U8 })?.dequantize(c.float(1)?, c.float(2)?))
}

/// The scales and zero points, shaped to broadcast along the channel axis.
fn per_channel<'g>(c: &Call<'g>) -> Result<(Wire<'g>, Option<Wire<'g>>)> {
    let x = c.tensor(0)?;
    let axis = x.axis(c.int(3)?)?;
    Ok((c.tensor(1)?.along(axis, x.rank()), c.optional(2).map(|zeros| zeros.along(axis, x.rank()))))
}
