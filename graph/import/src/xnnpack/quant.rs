//! Quantised values and weights.
//!
//! A quantised value stands in the graph as the floats that it means, between a `Quantize` and a `Dequantize`. So nodes
//! are translated as for floats, and a target computes on integers wherever it finds both around an operation.

use pteron_graph::{Constant, Op, ValueId};
use pteron_runtime::{Bytes, DType, Result, Scalar, bail, ensure, error};

use super::values::Values;

const QINT8: i16 = 3;
const QUINT8: i16 = 4;
const QINT32: i16 = 5;
const QCINT8: i16 = 6;
const QCINT32: i16 = 7;
const QCINT4: i16 = 8;
const QDINT8: i16 = 9;
const QBINT4: i16 = 10;
const QPINT8: i16 = 11;
const INT32: i16 = 12;
/// How a float value of an old file says that it is quantised dynamically.
const IMPLICIT_QINT8: i16 = 3;

/// The type that a quantised value's elements are stored as. A dynamically quantised one stays in floats.
pub(super) fn stored_type(datatype: i16) -> Option<DType> {
    match datatype {
        QINT8 | QCINT8 => Some(DType::I8),
        QUINT8 => Some(DType::U8),
        QINT32 | QCINT32 => Some(DType::I32),
        QDINT8 | QPINT8 => Some(DType::F32),
        _ => None,
    }
}

/// The nibble that means zero.
const NIBBLE_ZERO: i32 = 8;

impl Values<'_> {
    /// Whether a value is bytes with one scale, as every statically quantised activation is.
    pub fn is_quantized(&self, id: u32) -> Result<bool> {
        Ok(matches!(self.declaration(id)?.datatype(), QINT8 | QUINT8))
    }

    /// Whether a layer is to quantise this input by its own range.
    pub fn is_dynamic(&self, id: u32) -> Result<bool> {
        let value = self.declaration(id)?;
        Ok(matches!(value.datatype(), QDINT8 | QPINT8) || value.dynamic_datatype() == IMPLICIT_QINT8)
    }

    pub fn has_nibbles(&self, id: u32) -> Result<bool> {
        Ok(matches!(self.declaration(id)?.datatype(), QCINT4 | QBINT4))
    }

    /// A 4-bit matrix.
    pub fn nibbles(&self, id: u32) -> Result<Constant> {
        let (index, shape) = (self.declaration(id)?.constant(), self.shape(id)?);
        let (1.., &[rows @ (1..), inputs @ (1..)]) = (index, &shape[..]) else {
            bail!(
                Unsupported,
                "value {id} has 4 bits, so it must be a constant matrix, but its shape is {shape:?}"
            );
        };
        let absent = || Constant::zero_nibbles([rows, inputs]);
        self.bytes(index)?.map_or_else(absent, |bytes| Constant::of_nibbles(bytes, [rows, inputs]))
    }

    /// The bytes nearest to `value`, for a value that [`is_quantized`](Self::is_quantized).
    pub fn quantize(&mut self, id: u32, value: ValueId, dtype: DType) -> Result<ValueId> {
        let (wide, (scale, zero)) = (self.convert(value, DType::F32)?, self.affine(id, dtype)?);
        self.rescale(
            Op::Quantize(dtype, if dtype == DType::U8 { 0..=255 } else { -128..=127 }),
            wide,
            scale,
            zero,
        )
    }

    /// What such a value's bytes mean.
    pub fn dequantize(&mut self, id: u32, levels: ValueId) -> Result<ValueId> {
        let (scale, zero) = self.affine(id, self.graph[levels].dtype)?;
        self.rescale(Op::Dequantize, levels, scale, zero)
    }

    fn rescale(&mut self, op: Op, x: ValueId, scales: Constant, zero: i32) -> Result<ValueId> {
        let scales = self.graph.constant(scales)?;
        match (zero != 0).then(|| Constant::of_number(Scalar::Int(zero.into()), DType::I32)).flatten() {
            Some(zero) => self.graph.constant(zero).and_then(|zero| self.graph.add(op, &[x, scales, zero])),
            None => self.graph.add(op, &[x, scales]),
        }
    }

    /// Its scale and zero point, when its bytes are of `dtype`. A program may hold them with the other sign.
    fn affine(&self, id: u32, dtype: DType) -> Result<(Constant, i32)> {
        let Some(params) = self.quantized(id).and_then(|value| value.params_as_per_tensor()) else {
            bail!(InvalidFile, "value {id} is quantised, but has no scale for the whole tensor");
        };
        let least = |dtype| match dtype {
            DType::U8 => Ok(0),
            DType::I8 => Ok(-128),
            _ => Err(error!(
                InvalidFile,
                "value {id} is quantised to bytes, but the program has it as {dtype}"
            )),
        };
        let (scale, zero, own) = (params.scale(), params.zero_point(), least(self.dtype(id)?)?);
        let is_usable = scale.is_normal() && scale > 0.0 && (own..own + 256).contains(&zero);
        ensure!(is_usable, InvalidFile, "value {id} cannot have scale {scale} and zero point {zero}");
        Ok((Constant::of_floats(&[scale], &[])?, zero - own + least(dtype)?))
    }

    /// The real numbers that a stored constant means. One that is not quantised is taken as it is.
    ///
    /// A layer's filter has been rearranged, and has one scale for each index of its first `output_axes`.
    pub fn real(&mut self, id: u32, stored: Constant, output_axes: Option<usize>) -> Result<ValueId> {
        self.read.push(id);
        let (shape, is_float) = (stored.shape().to_vec(), stored.is_float());
        let levels = self.graph.constant(stored)?;
        if self.is_quantized(id)? {
            return self.dequantize(id, levels);
        }
        let is_scaled = self.quantized(id).is_some() || self.declaration(id)?.datatype() != INT32;
        if is_float || !is_scaled || shape.contains(&0) {
            return Ok(levels);
        }
        let offset = if self.has_nibbles(id)? { NIBBLE_ZERO } else { 0 };
        let (scales, zero) = match self.quantized(id).and_then(|value| value.params_as_per_tensor()) {
            _ if self.declaration(id)?.datatype() == QBINT4 => (self.group_scales(id, &shape)?, offset),
            Some(params) if offset == 0 => {
                (Constant::of_floats(&[params.scale()], &[])?, params.zero_point())
            }
            Some(params) => (Constant::of_floats(&[params.scale()], &[])?, offset),
            None => (self.channel_scales(id, &shape, output_axes)?, offset),
        };
        self.rescale(Op::Dequantize, levels, scales, zero)
    }

    fn channel_scales(&self, id: u32, shape: &[usize], output_axes: Option<usize>) -> Result<Constant> {
        let Some(params) = self.quantized(id).and_then(|value| value.params_as_per_channel()) else {
            bail!(InvalidFile, "value {id} is quantised, but has no scales of the kind that its type needs");
        };
        // A bias has one axis, whichever the filter's channels lie on.
        let axis = if shape.len() == 1 { 0 } else { params.axis() as usize };
        let axes = output_axes.map_or(axis..axis.saturating_add(1), |count| 0..count);
        ensure!(axes.end <= shape.len(), InvalidFile, "the channels of value {id} lie on no axis");
        let counts: Vec<usize> =
            (0..shape.len()).map(|axis| if axes.contains(&axis) { shape[axis] } else { 1 }).collect();
        let count = counts.iter().product();
        if params.scales_constant() == 0 {
            let scales: Vec<f32> = params.scales().unwrap_or_default().iter().take(count).collect();
            ensure!(
                scales.len() == count,
                InvalidFile,
                "value {id} has {} scales for {count} channels",
                scales.len()
            );
            return Constant::of_floats(&scales, &counts);
        }
        let narrow = self.bytes(params.scales_constant())?.filter(|bytes| bytes.len() == 2 * count);
        let Some(bytes) = narrow else { return self.tensor(params.scales_constant(), DType::F32, &counts) };
        let Some(dtype) = narrow_type(&bytes, self.declares_narrow) else {
            bail!(
                Unsupported,
                "the 16-bit scales of value {id} could be f16 or bf16, and the file does not say which; quantise with \
                 `weight_scale_dtype=torch.float32`"
            );
        };
        Constant::of_floats(&Constant::new(bytes, dtype, &counts)?.floats()?, &counts)
    }

    fn group_scales(&self, id: u32, shape: &[usize]) -> Result<Constant> {
        let params = self.quantized(id).and_then(|value| value.params_as_per_group());
        let (Some(params), &[rows, inputs]) = (params, shape) else {
            bail!(InvalidFile, "value {id} is quantised in groups, but has no scales for them");
        };
        let size = params.group_size();
        let fits = |&group: &usize| group.is_multiple_of(32) && inputs.is_multiple_of(group);
        let Some(group) = usize::try_from(size).ok().filter(fits) else {
            bail!(
                InvalidFile,
                "the groups of value {id} must be multiples of 32 that divide {inputs}, not {size}"
            );
        };
        match params.scales_constant() {
            0 => {
                let scales: Vec<u8> = params.scales().unwrap_or_default().iter().flat_map(to_bf16).collect();
                Constant::made(Bytes::from(scales), DType::BF16, &[rows, inputs / group])
            }
            index => self.tensor(index, DType::BF16, &[rows, inputs / group]),
        }
    }
}

/// The type of 16-bit scales, in a payload that does or does not declare values of f16 and of bf16.
///
/// The exporter writes scales in whatever type the quantiser gave them, and records none. But the bits of an ordinary
/// f16 scale, under 0.375, are those of a bf16 under 2e-6, which no working layer has for most of its channels.
fn narrow_type(scales: &[u8], [has_f16, has_bf16]: [bool; 2]) -> Option<DType> {
    /// bf16's least normal number, which quantisers give to a channel of zeros.
    const DEAD: u16 = 0x0080;
    const ORDINARY: u16 = 0x3600;
    let live =
        scales.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes)).filter(|&bits| bits > DEAD);
    let votes_for_f16: isize = live.map(|bits| if bits < ORDINARY { 1 } else { -1 }).sum();
    match (has_f16, has_bf16) {
        (false, true) => Some(DType::BF16),
        _ if votes_for_f16 >= 0 => Some(DType::F16),
        (false, _) => Some(DType::BF16),
        (true, _) => None,
    }
}

/// Rounds an old file's scale as ExecuTorch does.
fn to_bf16(scale: f32) -> [u8; 2] {
    (((scale * 1.003_891).to_bits() >> 16) as u16).to_le_bytes()
}
