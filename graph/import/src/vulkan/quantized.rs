//! The operators on quantised tensors and weights.
//!
//! Each is written as its float operation between conversions, as the graph has all quantisation. The sums of weights
//! that the exporter adds are not needed.

use pteron_graph::{Binary, Constant, Math, Op, Reduction, Unary, View};
use pteron_runtime::{DType, Result, Scalar, bail, ensure, error};

use super::Call;
use super::operators::Rule;
use crate::array::{Array, Convolution, Item, Windows, items, natural};

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{One, Several};
    if let Some(name) = name.strip_prefix("quantized_decomposed.") {
        let form = match name {
            "quantize_per_tensor"
            | "dequantize_per_tensor"
            | "quantize_per_channel"
            | "dequantize_per_channel"
            | "quantize_per_token"
            | "dequantize_per_token"
            | "choose_qparams_per_token_asymmetric" => format!("{name}.out"),
            "quantize_per_tensor.tensor" | "dequantize_per_tensor.tensor" | "choose_qparams.tensor" => {
                name.replace(".tensor", ".Tensor_out")
            }
            "embedding_4bit.dtype" => format!("{name}_out"),
            _ => return None,
        };
        return Some(Rule::Operator(format!("quantized_decomposed::{form}")));
    }
    Some(match name {
        "_weight_int8pack_mm" => {
            One(|c| c.tensor(0)?.linear(by_channel(c, c.tensor(1)?.weights()?, 2, &[])?, None, false))
        }
        "et_vk.linear_qcs4w" => One(|c| {
            let codes = nibbles(c.tensor(1)?, Some(c.tensor(0)?))?.high_first();
            c.tensor(0)?.linear(by_channel(c, codes, 2, &[nibble_zero()?])?, None, false)
        }),
        "et_vk.linear_q4gsw" => {
            One(|c| linear(c, c.tensor(0)?, by_group(c, Some(c.tensor(0)?), [1, 2, 3])?, 4, false))
        }
        // The layer finds the same scales for its rows as the call before it does.
        "et_vk.linear_dq8ca_q4gsw" => {
            One(|c| linear(c, c.tensor(0)?, by_group(c, Some(c.tensor(0)?), [3, 5, 6])?, 7, true))
        }
        "et_vk.linear_q4gsw_backward" => One(|c| c.tensor(0)?.matmul(by_group(c, None, [1, 2, 3])?)),
        "et_vk.embedding_q4gsw" => One(|c| {
            let is_low_first = c.float_or(4, 0.0)? != 0.0;
            let codes = nibbles(c.tensor(0)?, None)
                .map(|codes| if is_low_first { codes } else { codes.high_first() })?;
            let scales = c.tensor(1)?.weights()?;
            let scales = if scales.shape().len() == 1 {
                viewed(&scales, |all| all.reshape(&[all.count(), 1]))?
            } else {
                scales
            };
            c.b.dequantize(c.b.stored(codes)?, scales, &[nibble_zero()?])?.take(0, c.tensor(3)?)
        }),
        "et_vk.linear_q8ta_q8csw" => One(|c| static_linear(c, 6)),
        "et_vk.q8ta_linear" | "et_vk.q8ta_linear_gemv" => {
            One(|c| encode(c, activated(static_linear(c, 8)?, c.text(9))?, c.float(6)?, 7))
        }
        "et_vk.q8ta_conv2d" | "et_vk.q8ta_conv2d_pw" => One(|c| convolution(c, Kind::Dense)),
        "et_vk.q8ta_conv2d_dw" => One(|c| convolution(c, Kind::Depthwise)),
        "et_vk.q8ta_conv2d_transposed" => One(|c| convolution(c, Kind::Transposed)),
        "et_vk.q8ta_add" => {
            One(|c| encode(c, decode(c, 0, 2)?.add(decode(c, 1, 4)?.times(c.float(8)?)?)?, c.float(6)?, 7))
        }
        "et_vk.q8ta_relu" => One(|c| encode(c, decode(c, 0, 1)?.unary(Unary::RELU)?, c.float(3)?, 4)),
        "et_vk.q8ta_pixel_shuffle" => One(|c| {
            let bytes = encode(c, decode(c, 0, 1)?, 1.0 / c.float(3)?, 4)?;
            c.operator("pixel_shuffle.out", &items![bytes, c.whole(5)?])?[0].tensor()
        }),
        "torchao.choose_qparams_affine" => Several(choose),
        "torchao.quantize_affine" => One(quantize_blocks),
        "torchao.dequantize_affine" => One(dequantize_blocks),
        _ => return None,
    })
}

fn viewed(constant: &Constant, change: impl FnOnce(&View) -> Option<View>) -> Result<Constant> {
    let changed = change(constant.view()).and_then(|view| constant.with_view(view));
    changed.ok_or_else(|| error!(InvalidFile, "its weights or scales have shape {:?}", constant.shape()))
}

/// The first `len` indices of an axis, without the padding after them.
fn first(view: &View, axis: usize, len: usize) -> Option<View> {
    (*view.shape.get(axis)? >= len).then(|| view.slice(axis, 0, len, 1))
}

fn nibble_zero() -> Result<Constant> {
    Constant::of_number(Scalar::Int(8), DType::I32).ok_or_else(|| error!(Limit, "out of memory"))
}

/// A matrix of nibbles, with as many columns as `input` has if it is given.
fn nibbles(bytes: Array, input: Option<Array>) -> Result<Constant> {
    let stored = bytes.weights()?;
    let &[rows, width] = stored.shape() else { bail!(InvalidFile, "its weights are no matrix") };
    let columns = input.map_or(Ok(2 * width), |input| input.dim(-1).map(|dim| dim.bound))?;
    let all = match stored.contiguous() {
        Some(bytes) => Constant::of_nibbles(bytes, [rows, 2 * width])?,
        None => Constant::zero_nibbles([rows, 2 * width])?,
    };
    viewed(&all, |all| first(all, 1, columns))
}

/// Weights with a scale, in argument `scales`, for each index of their first axis.
fn by_channel<'b>(c: &Call<'b>, codes: Constant, scales: usize, offset: &[Constant]) -> Result<Array<'b>> {
    let shape = Vec::from_iter(
        codes.shape().iter().enumerate().map(|(axis, &size)| if axis == 0 { size } else { 1 }),
    );
    let scales = viewed(&c.tensor(scales)?.weights()?, |all| {
        first(&all.reshape(&[all.count()])?, 0, *shape.first()?)?.reshape(&shape)
    })?;
    c.b.dequantize(c.b.stored(codes)?, scales, offset)
}

/// Nibbles whose scales are `[groups, outputs]`, from the arguments at these positions.
fn by_group<'b>(c: &Call<'b>, input: Option<Array>, [codes, scales, size]: [usize; 3]) -> Result<Array<'b>> {
    let (codes, size) = (nibbles(c.tensor(codes)?, input)?, natural(c.whole(size)?)?);
    let (outputs, inputs) = (codes.shape()[0], codes.shape()[1]);
    ensure!(
        size > 0 && inputs.is_multiple_of(size),
        InvalidFile,
        "groups of {size} do not divide {inputs} inputs"
    );
    let scales = viewed(&c.tensor(scales)?.weights()?, |all| {
        let own = first(&first(all, 0, inputs / size)?, 1, outputs)?;
        (own.shape.len() == 2).then(|| own.permute(&[1, 0]))
    })?;
    c.b.dequantize(c.b.stored(codes)?, scales, &[nibble_zero()?])
}

/// The argument at a position, without its padding.
fn bias<'b>(c: &Call<'b>, position: usize, outputs: usize) -> Result<Option<Array<'b>>> {
    let cut = |bias: Array<'b>| match bias.source() {
        Some(all) => c.b.constant(viewed(&all, |all| first(all, 0, outputs))?),
        None => bias.part(0, 0, outputs as i64),
    };
    c.optional(position)?.map(cut).transpose()
}

fn linear<'b>(
    c: &Call<'b>,
    x: Array<'b>,
    weights: Array<'b>,
    bias_at: usize,
    is_dynamic: bool,
) -> Result<Array<'b>> {
    x.linear(weights, bias(c, bias_at, weights.dim(0)?.bound)?, is_dynamic)
}

/// A scale and an offset as operands.
fn parameters<'b>(c: &Call<'b>, scale: f64, offset: usize) -> Result<[Array<'b>; 2]> {
    Ok([
        c.b.number(Scalar::Double(scale), DType::F64)?,
        c.b.number(Scalar::Int(c.whole(offset)?), DType::I64)?,
    ])
}

/// What the bytes of an argument mean, by the scale at a position and the offset after it.
fn decode<'b>(c: &Call<'b>, bytes: usize, scale: usize) -> Result<Array<'b>> {
    let (mut bytes, [factor, offset]) = (c.tensor(bytes)?, parameters(c, c.float(scale)?, scale + 1)?);
    if bytes.dtype().is_float() {
        bytes = encode(c, bytes, c.float(scale)?, scale + 1)?;
    }
    c.b.op(Op::Dequantize, &[bytes, factor, offset])
}

fn encode<'b>(c: &Call<'b>, x: Array<'b>, scale: f64, offset: usize) -> Result<Array<'b>> {
    let [scale, offset] = parameters(c, scale, offset)?;
    c.b.op(Op::Quantize(DType::I8, -128..=127), &[x, scale, offset])
}

fn activated<'b>(x: Array<'b>, function: &str) -> Result<Array<'b>> {
    match function {
        "" | "none" => Ok(x),
        "relu" => x.unary(Unary::RELU),
        _ => bail!(Unsupported, "its activation is unknown; update pteron"),
    }
}

fn static_linear<'b>(c: &Call<'b>, bias_at: usize) -> Result<Array<'b>> {
    let x = decode(c, 0, 1)?;
    let (inputs, outputs) = (x.dim(-1)?.bound, c.result()?.1.last().copied().unwrap_or(0));
    let codes = viewed(&c.tensor(3)?.weights()?, |all| first(&first(all, 0, outputs)?, 1, inputs))?;
    linear(c, x, by_channel(c, codes, 5, &[])?, bias_at, false)
}

#[derive(PartialEq)]
enum Kind {
    Dense,
    Depthwise,
    Transposed,
}

fn convolution<'b>(c: &Call<'b>, kind: Kind) -> Result<Array<'b>> {
    let (x, shift) = (decode(c, 0, 1)?.move_axis(1, -1)?, usize::from(kind == Kind::Transposed));
    let (groups, outputs) = (natural(c.whole(13 + shift)?)?, c.result()?.1.get(1).copied().unwrap_or(0));
    let (&[height, width], 1..) = (&c.sizes(9)?[..], groups) else {
        bail!(InvalidFile, "it is no convolution of images")
    };
    let shape = [outputs, height, width, x.dim(-1)?.bound / groups];
    ensure!(
        pteron_runtime::element_count(&shape).is_some_and(|count| count > 0),
        InvalidFile,
        "its filter is {shape:?}"
    );
    // Rows are padded. A depthwise filter has its channels last.
    let codes = viewed(&c.tensor(3)?.weights()?, |all| match (&kind, all.shape.len()) {
        (Kind::Depthwise, 3) => first(all, 2, outputs)?.permute(&[2, 0, 1]).reshape(&shape),
        _ => first(&first(all, 0, outputs)?, 1, shape[1..].iter().product())?.reshape(&shape),
    })?;
    let (mut filter, mut extra) = (by_channel(c, codes, 5, &[])?, None);
    if kind == Kind::Transposed {
        filter = filter.reshape_to(&[groups, outputs / groups, height, width, shape[3]])?;
        extra = Some(c.sizes(12)?);
    }
    let (before, dilation) = (c.sizes(11)?, c.sizes(12 + shift)?);
    let windows =
        Windows { after: before.clone(), before, dilation, ..Windows::new(Vec::new(), c.sizes(10)?) };
    let images = x.convolve(filter, bias(c, 8, outputs)?, Convolution { windows, groups, extra })?;
    encode(c, activated(images, c.text(14 + shift))?, c.float(6)?, 7)?.move_axis(-1, 1)
}

/// The axes along which a block is all of `x`. Along the others it must be one element.
fn whole_axes(x: Array, block: &[usize]) -> Result<Vec<usize>> {
    let fits =
        block.len() == x.rank() && block.iter().zip(x.bounds()).all(|(&own, size)| own == 1 || own == size);
    ensure!(
        fits,
        Unsupported,
        "activations of {:?} are quantised in blocks of {block:?}; use whole rows",
        x.dims()
    );
    Ok((0..block.len()).filter(|&axis| block[axis] > 1).collect())
}

/// A scale or an offset for such blocks, with the axes of `x`.
fn aligned<'b>(parameter: Array<'b>, x: Array, axes: &[usize]) -> Result<Array<'b>> {
    match parameter.rank() {
        rank if rank == x.rank() || parameter.count() == 1 => Ok(parameter),
        rank if rank + axes.len() == x.rank() => {
            parameter.unsqueeze(&Vec::from_iter(axes.iter().map(|&axis| axis as i64)))
        }
        _ => {
            let sizes = x.sizes()?.into_iter().enumerate();
            parameter.reshape(&Vec::from_iter(
                sizes.map(|(axis, size)| if axes.contains(&axis) { 1i64.into() } else { size }),
            ))
        }
    }
}

/// torchao's scales and offsets for the range of each block.
fn choose<'b>(c: &Call<'b>) -> Result<Vec<Item<'b>>> {
    let (x, least, most) = (c.tensor(0)?.float()?, c.float_or(4, -128.0)?, c.float_or(5, 127.0)?);
    let (axes, keep) = (whole_axes(x, &c.sizes(2)?)?, c.result()?.1.len() == x.rank());
    let low = x.reduce(Reduction::Min, &axes, keep)?.clamp(f64::NEG_INFINITY, 0.0)?;
    let high = x.reduce(Reduction::Max, &axes, keep)?.clamp(0.0, f64::INFINITY)?;
    let epsilon = c.float_or(6, f32::EPSILON.into())?;
    let (scales, offsets) = match c.text(1) {
        "ASYMMETRIC" => {
            let scales = high.sub(low)?.div(x.like(most - least)?)?.clamp(epsilon, f64::INFINITY)?;
            (scales, x.like(least)?.sub(low.div(scales)?.math(Math::Round)?)?.clamp(least, most)?)
        }
        "SYMMETRIC" => {
            let largest = low.unary(Unary::Neg)?.binary(Binary::Max, high)?;
            let scales = largest.div(x.like((most - least) / 2.0)?)?.clamp(epsilon, f64::INFINITY)?;
            (scales, scales.filled(Scalar::Double(((most + least + 1.0) / 2.0).trunc()), DType::F32)?)
        }
        _ => bail!(Unsupported, "its mapping is neither ASYMMETRIC nor SYMMETRIC"),
    };
    Ok(items![scales, offsets.cast(c.results.get(1).map_or(DType::I64, |result| result.0))?].into())
}

fn quantize_blocks<'b>(c: &Call<'b>) -> Result<Array<'b>> {
    let (x, dtype) = (c.tensor(0)?.float()?, c.result()?.0);
    let axes = whole_axes(x, &c.sizes(1)?)?;
    let levels = x.mul(aligned(c.tensor(2)?, x, &axes)?.unary(Unary::Reciprocal)?)?.math(Math::Round)?;
    let levels =
        levels.affine(None, c.optional(3)?.map(|offsets| aligned(offsets, x, &axes)).transpose()?)?;
    let [least, most] = if dtype == DType::U8 { [0.0, 255.0] } else { [-128.0, 127.0] };
    levels.clamp(c.float_or(5, least)?, c.float_or(6, most)?)?.cast(dtype)
}

fn dequantize_blocks<'b>(c: &Call<'b>) -> Result<Array<'b>> {
    let (x, block, scales, offsets) = (c.tensor(0)?, c.sizes(1)?, c.tensor(2)?, c.optional(3)?);
    if let (Some(codes), Some(_)) = (x.source().filter(|codes| codes.dtype().size() == 1), scales.source()) {
        let counts =
            Vec::from_iter(codes.shape().iter().zip(&block).map(|(size, block)| size / block.max(&1)));
        let blocked = |parameter: Array| {
            let stored = parameter.weights()?;
            viewed(&stored, |all| pteron_runtime::element_count(&counts).and_then(|_| all.reshape(&counts)))
        };
        let offsets = offsets.map(blocked).transpose()?;
        return c.b.dequantize(c.b.stored(codes)?, blocked(scales)?, offsets.as_slice());
    }
    let (axes, x) = (whole_axes(x, &block)?, x.float()?);
    let centred = offsets.map_or(Ok(x), |offsets| x.sub(aligned(offsets, x, &axes)?))?;
    centred.mul(aligned(scales, x, &axes)?)
}
