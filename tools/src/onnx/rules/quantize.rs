//! Quantising and dequantising. Opset 10 has operators only for one scale per tensor, and for 8 bits.

use pteron::{DType, Result, Scalar};

use super::{Call, Results, Table, Wire, one};

pub const RULES: Table = &[
    ("quantized_decomposed::quantize_per_tensor.out", |c| one(quantize(c, c.out.dtype)?)),
    ("quantized_decomposed::dequantize_per_tensor.out", |c| {
        one(c.tensor(0)?.dequantize(c.float(1)?, c.int(2)?))
    }),
    ("quantized_decomposed::quantize_per_channel.out", quantize_channels),
    ("quantized_decomposed::dequantize_per_channel.out", dequantize_channels),
    ("fake_quantize_per_tensor_affine_cachemask.out", fake_quantize),
];

/// The integers for (x, scale, zero point, min, max): in `dtype` if `QuantizeLinear` can make them, else as f32.
fn quantize<'g>(c: &Call<'g>, dtype: DType) -> Result<Wire<'g>> {
    let (x, scale, zero, min, max) =
        (c.input_as(0, DType::F32)?, c.float(1)?, c.float(2)?, c.float(3)?, c.float(4)?);
    let (lowest, highest) = if dtype == DType::I8 { (-128.0, 127.0) } else { (0.0, 255.0) };
    if !matches!(dtype, DType::I8 | DType::U8)
        || [zero, min, max].iter().any(|n| !(lowest..=highest).contains(n))
    {
        return Ok(((x * f64::from((scale as f32).recip())).round() + zero).clip(min, max));
    }
    let clipped =
        if (min, max) == (lowest, highest) { x } else { x.clip((min - zero) * scale, (max - zero) * scale) };
    Ok(clipped.quantize(scale, c.graph.scalar(Scalar::Double(zero), dtype)))
}

fn fake_quantize<'g>(c: &Call<'g>) -> Results<'g> {
    one(quantize(c, if c.int(3)? < 0 { DType::I8 } else { DType::U8 })?.dequantize(c.float(1)?, c.int(2)?))
}

/// The scales or zero points, shaped to broadcast along the channel axis.
fn per_channel<'g>(c: &Call<'g>, index: usize) -> Result<Wire<'g>> {
    let x = c.tensor(0)?;
    Ok(c.tensor(index)?.cast(DType::F32).along(x.axis(c.int(3)?)?, x.rank()))
}

fn quantize_channels<'g>(c: &Call<'g>) -> Results<'g> {
    let steps = c.input_as(0, DType::F32)? * per_channel(c, 1)?.unary("Reciprocal");
    one((steps.round() + per_channel(c, 2)?).clip(c.float(4)?, c.float(5)?))
}

fn dequantize_channels<'g>(c: &Call<'g>) -> Results<'g> {
    let x = c.input_as(0, DType::F32)?;
    one(if c.is_none(2) { x } else { x - per_channel(c, 2)? } * per_channel(c, 1)?)
}
