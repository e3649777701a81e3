//! The values of a graph.

use pteron_schema::flatbuffers::WIPOffset;
use pteron_schema::xnn;

use super::{ABSENT, Payload};
use crate::table::{Field, table};

/// A value's element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Datatype {
    /// 32-bit floats.
    F32 = 1,
    /// 16-bit floats.
    F16 = 2,
    /// Signed bytes with one scale.
    QInt8 = 3,
    /// Unsigned bytes with one scale.
    QUInt8 = 4,
    /// A bias with one scale.
    QInt32 = 5,
    /// Signed bytes with a scale for each channel.
    PerChannelInt8 = 6,
    /// A bias with a scale for each channel.
    PerChannelInt32 = 7,
    /// Nibbles with a scale for each channel.
    PerChannelInt4 = 8,
    /// Signed bytes whose scales are chosen in each run.
    DynamicInt8 = 9,
    /// Nibbles with a scale for each group of inputs.
    PerGroupInt4 = 10,
    /// bfloat16.
    BF16 = 14,
}

/// How a value's integers stand for real numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Quantization {
    /// One scale for all.
    PerTensor {
        /// The step between two integers.
        scale: f32,
        /// The integer that stands for 0.
        zero_point: i32,
    },
    /// A scale for each channel.
    PerChannel {
        /// One for each channel.
        scales: Vec<f32>,
        /// The axis of the channels.
        axis: i32,
    },
    /// The same, with the scales among the payload's constants, where the exporter puts them.
    StoredPerChannel {
        /// One for each channel, as f32, f16 or bf16.
        scales: Vec<u8>,
        /// The axis of the channels.
        axis: i32,
    },
    /// A scale for each token, chosen in each run.
    PerToken {
        /// How many trailing axes make one token.
        token_dims: i32,
    },
    /// The scales are stored as bf16, by dropping their low bits.
    PerGroup {
        /// One for each group of each channel.
        scales: Vec<f32>,
        /// The inputs in a group.
        group_size: i32,
    },
}

/// A value's description, for [`Payload::value`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Value {
    datatype: Datatype,
    dims: Vec<u32>,
    argument: u32,
    flags: u32,
    constant: Option<Constant>,
    quantization: Option<Quantization>,
}

#[derive(Clone, Debug)]
enum Constant {
    Bytes(Vec<u8>),
    Named(String, u64),
}

impl Value {
    /// A value inside the graph. `dims` are in memory order.
    pub fn new(datatype: Datatype, dims: impl AsRef<[usize]>) -> Self {
        let dims = dims.as_ref().iter().map(|&size| size as u32).collect();
        Self { datatype, dims, argument: ABSENT, flags: 0, constant: None, quantization: None }
    }

    /// An f32 value.
    pub fn f32(dims: impl AsRef<[usize]>) -> Self {
        Self::new(Datatype::F32, dims)
    }

    /// Makes it the input at this position among the delegate call's arguments.
    pub fn input(self, argument: u32) -> Self {
        Self { argument, flags: self.flags | 1, ..self }
    }

    /// Makes it the output at this position among the delegate call's arguments, where inputs come first.
    pub fn output(self, argument: u32) -> Self {
        Self { argument, flags: self.flags | 2, ..self }
    }

    /// Makes it a constant that the payload holds.
    pub fn bytes(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { constant: Some(Constant::Bytes(bytes.into())), ..self }
    }

    /// Like [`bytes`](Self::bytes), from floats.
    pub fn floats(self, floats: &[f32]) -> Self {
        self.bytes(floats.iter().flat_map(|float| float.to_le_bytes()).collect::<Vec<u8>>())
    }

    /// Makes it a constant of `size` bytes in the program's named data.
    pub fn named(self, key: &str, size: u64) -> Self {
        Self { constant: Some(Constant::Named(key.into(), size)), ..self }
    }

    /// Adds quantisation parameters.
    pub fn quantized(self, quantization: Quantization) -> Self {
        Self { quantization: Some(quantization), ..self }
    }
}

impl Payload {
    /// Adds a value, and returns its id.
    pub fn value(&mut self, value: Value) -> u32 {
        let id = self.values.len() as u32;
        self.inputs.extend((value.flags & 1 != 0).then_some(id));
        self.outputs.extend((value.flags & 2 != 0).then_some(id));
        self.argument_count = self.argument_count.max(value.argument.wrapping_add(1));
        let fields = [
            Field::Short(value.datatype as i16),
            Field::Word(value.dims.len() as u32),
            self.fbb.create_vector(&value.dims).into(),
            Field::Word(value.constant.map_or(0, |constant| self.constant(constant))),
            Field::Word(value.argument),
            Field::Word(value.flags),
            Field::Word(id),
        ];
        let dense: WIPOffset<xnn::Dense> = table(&mut self.fbb, fields);
        let (data_type, data) = match value.quantization {
            Some(params) => (xnn::ValueData::Quantized, self.quantized(dense, params).as_union_value()),
            None => (xnn::ValueData::Dense, dense.as_union_value()),
        };
        self.values.push(xnn::Value::create(&mut self.fbb, &xnn::ValueArgs { data_type, data: Some(data) }));
        id
    }

    fn constant(&mut self, constant: Constant) -> u32 {
        let args = match constant {
            Constant::Bytes(bytes) => {
                let offset = self.data.len() as u64;
                self.data.extend(&bytes);
                self.data.resize(self.data.len().next_multiple_of(16), 0);
                xnn::ConstantRefArgs { offset, size: bytes.len() as u64, key: None }
            }
            Constant::Named(key, size) => {
                xnn::ConstantRefArgs { offset: u64::MAX, size, key: Some(self.fbb.create_string(&key)) }
            }
        };
        self.constants.push(xnn::ConstantRef::create(&mut self.fbb, &args));
        self.constants.len() as u32 - 1
    }

    fn quantized(
        &mut self,
        dense: WIPOffset<xnn::Dense<'static>>,
        params: Quantization,
    ) -> WIPOffset<xnn::Quantized<'static>> {
        use xnn::QuantParams as Kind;
        let (params_type, params) = match params {
            Quantization::PerTensor { scale, zero_point } => {
                let args = xnn::PerTensorArgs { scale, zero_point };
                (Kind::PerTensor, xnn::PerTensor::create(&mut self.fbb, &args).as_union_value())
            }
            Quantization::PerToken { token_dims } => {
                let args = xnn::PerTokenArgs { token_dims };
                (Kind::PerToken, xnn::PerToken::create(&mut self.fbb, &args).as_union_value())
            }
            Quantization::PerChannel { scales, axis } => {
                let scales = Some(self.fbb.create_vector(&scales));
                let args = xnn::PerChannelArgs { scales, axis, scales_constant: 0 };
                (Kind::PerChannel, xnn::PerChannel::create(&mut self.fbb, &args).as_union_value())
            }
            Quantization::StoredPerChannel { scales, axis } => {
                let scales_constant = self.constant(Constant::Bytes(scales));
                let args = xnn::PerChannelArgs { scales: None, axis, scales_constant };
                (Kind::PerChannel, xnn::PerChannel::create(&mut self.fbb, &args).as_union_value())
            }
            Quantization::PerGroup { scales, group_size } => {
                let bytes = scales.iter().flat_map(|scale| ((scale.to_bits() >> 16) as u16).to_le_bytes());
                let fields = [
                    self.fbb.create_vector::<f32>(&[]).into(),
                    Field::Word(0),
                    Field::Word(group_size as u32),
                    Field::Absent,
                    Field::Word(self.constant(Constant::Bytes(bytes.collect()))),
                    Field::Word(scales.len() as u32),
                ];
                (Kind::PerGroup, table(&mut self.fbb, fields))
            }
        };
        let args = xnn::QuantizedArgs { dense: Some(dense), params_type, params: Some(params) };
        xnn::Quantized::create(&mut self.fbb, &args)
    }
}
