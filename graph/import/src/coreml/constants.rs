//! Constants, and the operations that decompress them.

use pteron_graph::{Constant, Op};
use pteron_runtime::plan::Operand;
use pteron_runtime::{Buffer, Bytes, DType, Result, Scalar, ensure, error};

use super::node::{Frame, Node};
use super::operators::Rule;
use super::proto::{self, Value};
use crate::array::{Array, Item, working};

/// What a record of the weight file starts with.
const SENTINEL: [u8; 4] = 0xDEAD_BEEF_u32.to_le_bytes();

/// The data that the record at an offset of the weight file describes.
fn blob(weights: &Bytes, offset: u64) -> Option<Bytes> {
    let record = weights.get(usize::try_from(offset).ok()?..)?.strip_prefix(&SENTINEL)?;
    let field = |at: usize| usize::try_from(u64::from_le_bytes(*record.get(at..)?.first_chunk()?)).ok();
    let (size, start) = (field(4)?, field(12)?);
    weights.slice(start..start.checked_add(size)?)
}

impl<'b> Frame<'b> {
    pub fn constant(&self, value: &Value) -> Result<Item<'b>> {
        let (declared, elements) = (value.of.tensor()?, &value.immediate.elements);
        if declared.dtype == proto::TEXT {
            return Ok(Item::Literal(Operand::Text(String::from_utf8_lossy(&elements.text.bytes).into())));
        }
        let ((dtype, bits), shape) = (declared.element()?, declared.shape()?);
        let wholes = [&elements.ints, &elements.longs].into_iter().find(|list| !list.numbers.is_empty());
        let bytes = match (&value.blob, wholes) {
            (Some(place), _) => (self.weights.as_ref().and_then(|weights| blob(weights, place.offset)))
                .ok_or_else(|| {
                    error!(
                        InvalidFile,
                        "a constant is not in its weight file; download or export the file again"
                    )
                })?,
            (None, Some(wholes)) => {
                self.b.ensure_allowance(wholes.numbers.len() * 16)?;
                let numbers = Vec::from_iter(wholes.numbers.iter().map(|&number| Scalar::Int(number)));
                return Ok(self.b.numbers(&numbers, working(dtype), &shape)?.into());
            }
            (None, None) => {
                let lists = [&elements.floats, &elements.doubles, &elements.bytes];
                let bools = Vec::from_iter(elements.bools.bytes.iter().map(|&byte| u8::from(byte != 0)));
                let filled = lists.into_iter().map(|list| &list.bytes).find(|bytes| !bytes.is_empty());
                Bytes::new(Buffer::copy_of(filled.unwrap_or(&bools))?)
            }
        };
        let constant = match bits {
            Some(bits) => Constant::of_fields(bytes, dtype, bits, &shape),
            None => Constant::new(bytes, dtype, &shape),
        };
        Ok(self.b.constant(constant?)?.into())
    }
}

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::{One, Unchecked};
    Some(match name {
        "constexpr_cast" => One(|n| n.tensor("source_val")),
        "constexpr_affine_dequantize" => One(|n| dequantize(n, n.tensor("quantized_data")?)),
        "dequantize" => One(|n| dequantize(n, n.tensor("input")?)),
        "quantize" => One(|n| {
            let (x, dtype) = (n.tensor("input")?, n.declared()?.element()?.0);
            let range = if dtype == DType::I8 { -128..=127 } else { 0..=255 };
            let mut operands = vec![x];
            for parameter in per_channel(n, x)? {
                operands.push(n.b.stored(parameter)?);
            }
            n.b.op(Op::Quantize(dtype, range), &operands)
        }),
        // Palettes may be quantised in their turn, so the codes are not always integers that the file holds.
        "constexpr_blockwise_shift_scale" => Unchecked(|n| Ok(vec![shift_and_scale(n, n.tensor("data")?)?])),
        "constexpr_lut_to_dense" => Unchecked(|n| Ok(vec![palettised(n)?])),
        // These give their kept values dense, and `constexpr_sparse_to_dense` then has only to mask them.
        "constexpr_sparse_blockwise_shift_scale" => Unchecked(|n| {
            let mask = n.tensor("data_mask")?;
            Ok(vec![mask, shift_and_scale(n, spread(n.tensor("nonzero_data")?, &mask.weights()?)?)?])
        }),
        "constexpr_lut_to_sparse" => Unchecked(|n| {
            let (mask, palettes) = (n.tensor("indices_mask")?, n.tensor("lut")?.evaluated()?);
            ensure!(
                palettes.shape().last() == Some(&1),
                Unsupported,
                "its sparse weights have palettes of vectors"
            );
            let codes = spread(n.tensor("indices_nonzero_data")?, &mask.weights()?)?.weights()?;
            let looked_up = codes.looked_up(&component(&palettes, 0, codes.shape().len())?)?;
            Ok(vec![mask, n.b.stored(looked_up)?])
        }),
        "constexpr_sparse_to_dense" => One(|n| {
            let (values, mask) = (n.tensor("nonzero_data")?, unpacked(n, "mask", 1)?);
            if values.bounds() != mask.shape() {
                return spread(values, &mask);
            }
            n.b.ensure_allowance(mask.view().count().saturating_mul(8))?;
            values.mul(n.b.stored(Constant::of_floats(&mask.floats()?, mask.shape())?)?)
        }),
        _ => return None,
    })
}

/// The scale, and the zero point if there is one, for the whole of `x` or along its `axis`.
fn per_channel(n: &Node, x: Array) -> Result<Vec<Constant>> {
    let shaped = |parameter: Array| {
        let mut shape = Vec::new();
        if parameter.count() != 1 {
            shape = vec![1; x.rank()];
            shape[x.axis(n.whole("axis", 0)?)?] = parameter.count();
        }
        let constant = parameter.evaluated()?;
        let view = constant.view().reshape(&shape).and_then(|view| constant.with_view(view));
        view.ok_or_else(|| error!(InvalidFile, "its scales do not fit {:?}", x.dims()))
    };
    [Some(n.tensor("scale")?), n.optional("zero_point")?].into_iter().flatten().map(shaped).collect()
}

fn dequantize<'b>(n: &Node<'b, '_>, codes: Array<'b>) -> Result<Array<'b>> {
    let parameters = per_channel(n, codes)?;
    n.b.dequantize(codes, parameters[0].clone(), &parameters[1..])
}

fn shift_and_scale<'b>(n: &Node<'b, '_>, data: Array<'b>) -> Result<Array<'b>> {
    let offsets = n.optional("offset")?.map(Array::evaluated).transpose()?;
    let codes = match data.maker() {
        Some((Op::Lookup, _)) if offsets.is_none() => data,
        _ => n.b.stored(data.evaluated()?)?,
    };
    n.b.dequantize(codes, n.tensor("scale")?.evaluated()?, offsets.as_slice())
}

/// An operand of codes. Before iOS 18 they are packed into a vector of bytes, and the shape is given apart.
fn unpacked(n: &Node, name: &str, bits: usize) -> Result<Constant> {
    let codes = n.tensor(name)?.weights()?;
    if n.get("shape").is_none() {
        return Ok(codes);
    }
    Constant::of_fields(codes.storage().clone(), DType::U8, bits, &n.sizes("shape", 0, 0)?)
}

/// One component of each entry of the palettes for codes of a rank. Before iOS 18 there is one palette, of numbers.
fn component(palettes: &Constant, index: usize, rank: usize) -> Result<Constant> {
    let (view, shape) = (palettes.view(), palettes.shape());
    let view = match shape {
        [entries] => view.reshape(&[vec![1; rank], vec![*entries]].concat()),
        [blocks @ .., len] if index < *len => view.slice(blocks.len(), index, 1, 1).reshape(blocks),
        _ => None,
    };
    view.and_then(|view| palettes.with_view(view))
        .ok_or_else(|| error!(InvalidFile, "its palettes have shape {shape:?}"))
}

fn palettised<'b>(n: &Node<'b, '_>) -> Result<Array<'b>> {
    let palettes = n.tensor("lut")?.evaluated()?;
    let codes = unpacked(n, "indices", palettes.view().count().max(1).ilog2() as usize)?;
    let one = |index: usize| n.b.look_up(codes.clone(), component(&palettes, index, codes.shape().len())?);
    let [_, .., len @ (2..)] = *palettes.shape() else { return one(0) };
    let parts = (0..len).map(one).collect::<Result<Vec<_>>>()?;
    let (axis, mut shape) = (parts[0].axis(n.whole("vector_axis", 0)?)?, codes.shape().to_vec());
    shape[axis] = shape[axis].saturating_mul(len);
    Array::stack(&parts, axis as i64 + 1)?.reshape_to(&shape)
}

/// `values` in order where the mask is set, and zeros elsewhere.
fn spread<'b>(values: Array<'b>, mask: &Constant) -> Result<Array<'b>> {
    let (b, values, count) = (values.b, values.evaluated()?, mask.view().count());
    let size = values.dtype().size();
    ensure!(mask.dtype().size() == 1, InvalidFile, "its mask is {}", mask.dtype());
    b.spend(1 + count / 4096)?;
    b.ensure_allowance(count.saturating_add(values.view().count()).saturating_mul(size + 1))?;
    let (kept, flags, mut dense) = (values.dense()?, mask.dense()?, Buffer::zeroed(count * size)?);
    let mut kept = kept.chunks_exact(size);
    for (element, _) in dense.chunks_exact_mut(size).zip(flags.iter()).filter(|(_, flag)| **flag != 0) {
        element.copy_from_slice(
            kept.next().ok_or_else(|| error!(InvalidFile, "it has fewer values than its mask keeps"))?,
        );
    }
    b.constant(Constant::made(Bytes::new(dense), values.dtype(), mask.shape())?)
}
