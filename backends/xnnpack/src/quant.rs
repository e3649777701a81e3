//! Quantised values and weights.
//!
//! A quantised value stands in the graph as the floats that it means, so nodes are translated as for floats. The
//! engine computes on bytes wherever a result is quantised again.

use pteron_cpu::graph::{Constant, Op, ValueId, Weights};
use pteron_cpu::quant::{Affine, Coding, Quant, affine, sums_fit};
use pteron_runtime::{Bytes, DType, Result, bail, ensure, error};

use crate::values::Values;

const QINT8: i16 = 3;
const QUINT8: i16 = 4;
const QINT32: i16 = 5;
const QCINT8: i16 = 6;
const QCINT32: i16 = 7;
const QCINT4: i16 = 8;
const QDINT8: i16 = 9;
const QBINT4: i16 = 10;
const QPINT8: i16 = 11;
/// How a float value of an old file says that it is quantised dynamically.
const IMPLICIT_QINT8: i16 = 3;

/// The type that a quantised value's elements are stored as. A dynamically quantised one stays in floats.
pub(crate) fn stored_type(datatype: i16) -> Option<DType> {
    match datatype {
        QINT8 | QCINT8 => Some(DType::I8),
        QUINT8 => Some(DType::U8),
        QINT32 | QCINT32 => Some(DType::I32),
        QDINT8 | QPINT8 => Some(DType::F32),
        _ => None,
    }
}

impl Values<'_> {
    /// What the bytes of a statically quantised activation mean; `None` for other values.
    pub fn affine(&self, id: u32) -> Result<Option<Affine>> {
        if !matches!(self.declaration(id)?.datatype(), QINT8 | QUINT8) {
            return Ok(None);
        }
        let Some(params) = self.quantized(id).and_then(|value| value.params_as_per_tensor()) else {
            bail!(InvalidFile, "value {id} is quantised, but has no scale for the whole tensor");
        };
        let (scale, zero) = (params.scale(), params.zero_point());
        let unusable = || error!(InvalidFile, "value {id} cannot have scale {scale} and zero point {zero}");
        affine(scale, zero.into(), self.dtype(id)?).map(Some).ok_or_else(unusable)
    }

    /// Whether a layer is to quantise this input by its own range.
    fn is_dynamic(&self, id: u32) -> Result<bool> {
        let value = self.declaration(id)?;
        Ok(matches!(value.datatype(), QDINT8 | QPINT8) || value.dynamic_datatype() == IMPLICIT_QINT8)
    }

    /// The scale of each of `count` channels, and the zero point.
    fn scales(&self, id: u32, count: usize) -> Result<(Vec<f32>, i32)> {
        let value = self.quantized(id);
        if let Some(params) = value.and_then(|value| value.params_as_per_tensor()) {
            return Ok((vec![params.scale(); count], params.zero_point()));
        }
        let Some(params) = value.and_then(|value| value.params_as_per_channel()) else {
            bail!(InvalidFile, "value {id} is quantised, but has no scales of the kind that its type needs");
        };
        let scales: Vec<f32> = match params.scales_constant() {
            0 => params.scales().unwrap_or_default().iter().take(count).collect(),
            index => self.stored_scales(id, self.bytes(index)?, count)?,
        };
        ensure!(
            scales.len() == count,
            InvalidFile,
            "value {id} has {} scales for {count} channels",
            scales.len()
        );
        Ok((scales, 0))
    }

    fn stored_scales(&self, id: u32, bytes: Bytes, count: usize) -> Result<Vec<f32>> {
        let dtype = if bytes.len() == 2 * count {
            narrow_type(&bytes, self.declares_narrow)
        } else {
            Some(DType::F32)
        };
        let Some(dtype) = dtype else {
            bail!(
                Unsupported,
                "the 16-bit scales of value {id} could be f16 or bf16, and the file does not say which; quantise with \
                 `weight_scale_dtype=torch.float32`"
            );
        };
        Constant::new(bytes, dtype, &[count])?.floats()
    }

    /// The real numbers that a stored constant means. One that is not quantised is returned as it is.
    pub fn real(&self, id: u32, stored: Constant) -> Result<Constant> {
        let Some(value) = self.quantized(id).filter(|_| !stored.is_float() && stored.view().count() > 0)
        else {
            return Ok(stored);
        };
        let (shape, bytes) = (stored.shape(), stored.dense()?);
        let axis = value.params_as_per_channel().map(|params| params.axis() as usize);
        // A bias has one axis, whichever the filter's channels lie on.
        let axis = axis.map(|axis| if shape.len() == 1 { 0 } else { axis });
        ensure!(
            axis.is_none_or(|axis| axis < shape.len()),
            InvalidFile,
            "the channels of value {id} lie on no axis"
        );
        let (channels, inner) = axis.map_or((1, 1), |axis| (shape[axis], shape[axis + 1..].iter().product()));
        let (scales, zero) = self.scales(id, channels)?;
        let element = |bytes: &[u8]| match *bytes {
            [a, b, c, d] => i64::from(i32::from_le_bytes([a, b, c, d])),
            _ if stored.dtype() == DType::I8 => i64::from(bytes[0] as i8),
            _ => i64::from(bytes[0]),
        };
        let real = |(at, bytes)| (element(bytes) - i64::from(zero)) as f32 * scales[at / inner % channels];
        Constant::of_floats(
            &bytes.chunks_exact(stored.dtype().size()).enumerate().map(real).collect::<Vec<_>>(),
            shape,
        )
    }

    /// A layer's constant filter: symmetric bytes if it is stored as those or as nibbles, and floats otherwise.
    pub fn filter(&self, id: u32) -> Result<Option<Constant>> {
        match self.declaration(id)?.datatype() {
            QCINT8 => self.stored(id),
            QINT8 if self.affine(id)?.is_some_and(|affine| affine.zero == 128) => self.stored(id),
            QCINT4 => {
                let (nibbles, [rows, inputs]) = self.nibbles(id)?;
                let pairs = nibbles.storage().chunks(inputs.div_ceil(2));
                let bytes =
                    pairs.flat_map(|row| row.iter().flat_map(|pair| [pair & 15, pair >> 4]).take(inputs));
                let bytes: Vec<u8> = bytes.map(|nibble| nibble.wrapping_sub(8)).collect();
                Constant::made(bytes.into(), DType::I8, &[rows, inputs]).map(Some)
            }
            _ => self.constant(id),
        }
    }

    /// The weights of a layer, from what [`filter`](Self::filter) gave, with its outputs first.
    pub fn weights(
        &self,
        id: u32,
        filter: Constant,
        outputs: usize,
        bias: Option<&Constant>,
    ) -> Result<Weights> {
        let is_scaled = !filter.is_float();
        let weights = Weights::new(filter, outputs, bias)?;
        Ok(if is_scaled { weights.with_scale(self.scales(id, outputs)?.0) } else { weights })
    }

    /// Adds a layer, which quantises its input if the payload says so.
    pub fn layer(&mut self, mut op: Op, input: u32) -> Result<ValueId> {
        let is_bytes = op.bare_weights_mut().is_some_and(|weights| weights.parts()[0].dtype() == DType::I8);
        if is_bytes
            && self.is_dynamic(input)?
            && op.bare_weights_mut().is_some_and(|weights| sums_fit(weights))
        {
            match &mut op {
                Op::Linear(linear) => linear.weights.quantize_rows(),
                _ => op = Op::Quant(Quant::Dynamic(Box::new(op))),
            }
        }
        self.compute(op, &[input])
    }

    /// The bytes of a 4-bit matrix, and its shape in elements.
    fn nibbles(&self, id: u32) -> Result<(Constant, [usize; 2])> {
        let (index, shape) = (self.declaration(id)?.constant(), self.shape(id)?);
        let (1.., &[rows @ (1..), inputs @ (1..)]) = (index, &shape[..]) else {
            bail!(
                Unsupported,
                "value {id} has 4 bits, so it must be a constant matrix, but its shape is {shape:?}"
            );
        };
        Ok((Constant::new(self.bytes(index)?, DType::U8, &[rows, inputs.div_ceil(2)])?, [rows, inputs]))
    }

    /// Whether a linear layer multiplies 4-bit weights by dynamically quantised rows.
    pub fn multiplies_nibbles(&self, filter: u32, input: u32) -> Result<bool> {
        Ok(matches!(self.declaration(filter)?.datatype(), QCINT4 | QBINT4) && self.is_dynamic(input)?)
    }

    /// The weights of such a layer.
    pub fn nibble_weights(&self, id: u32, bias: Option<&Constant>) -> Result<Weights> {
        let (nibbles, [rows, inputs]) = self.nibbles(id)?;
        if self.declaration(id)?.datatype() == QCINT4 {
            return Ok(Weights::of_nibbles(nibbles, inputs, Coding::Nibbles, bias)?
                .with_scale(self.scales(id, rows)?.0));
        }
        let Some(params) = self.quantized(id).and_then(|value| value.params_as_per_group()) else {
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
        let scales = match params.scales_constant() {
            0 => {
                Bytes::from(params.scales().unwrap_or_default().iter().flat_map(to_bf16).collect::<Vec<_>>())
            }
            index => self.bytes(index)?,
        };
        let scales = Constant::new(scales, DType::BF16, &[rows, inputs / group])?;
        Weights::of_nibbles(nibbles, inputs, Coding::Groups(group, vec![scales]), bias)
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
