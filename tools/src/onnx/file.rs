//! Writes an ONNX file, with each weight streamed from where it lies.

use std::io::{self, Write};

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use pteron::{Result, ensure, error};

use super::constant::Constant;
use super::proto;

/// The tags of a model's graph, a graph's initializers and a tensor's bytes.
const GRAPH: u32 = 7;
const INITIALIZER: u32 = 5;
const RAW_DATA: u32 = 9;

/// A translated method, ready to be written.
#[derive(Debug)]
pub struct Model {
    head: Vec<u8>,
    /// Each constant, after the bytes that introduce it.
    constants: Vec<(Vec<u8>, Constant)>,
    size: usize,
}

/// What comes before the `len` bytes of a field.
fn opening(tag: u32, len: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(len as u64, &mut bytes);
    bytes
}

impl Model {
    /// Protobuf takes fields in any order, so the graph goes last in the model, and the weights last in that.
    pub(super) fn assemble(
        model: &proto::Model,
        graph: &proto::Graph,
        constants: Vec<(String, Constant)>,
    ) -> Result<Self> {
        let introduce = |(name, constant): (String, Constant)| {
            let dims = constant.shape().iter().map(|&size| size as i64).collect();
            let element = proto::type_code(constant.dtype).unwrap_or(0);
            let mut fields = proto::Tensor { dims, element, name, bytes: None }.encode_to_vec();
            fields.extend(opening(RAW_DATA, constant.byte_len()));
            ([opening(INITIALIZER, fields.len() + constant.byte_len()), fields].concat(), constant)
        };
        let constants = Vec::from_iter(constants.into_iter().map(introduce));
        let weights = constants.iter().map(|(before, constant)| before.len() + constant.byte_len());
        let weights = weights.fold(0, usize::saturating_add);
        let graph = graph.encode_to_vec();
        let head =
            [model.encode_to_vec(), opening(GRAPH, weights.saturating_add(graph.len())), graph].concat();
        let size = weights.saturating_add(head.len());
        ensure!(size <= i32::MAX as usize, Limit, "the model is over 2 GiB, the limit of an ONNX file");
        Ok(Self { head, constants, size })
    }

    /// Writes the `.onnx` file, in many small pieces: `out` should be buffered.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.head)?;
        self.constants.iter().try_for_each(|(before, constant)| {
            out.write_all(before)?;
            constant.write_to(out)
        })
    }

    pub(super) fn to_vec(&self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        file.try_reserve_exact(self.size)?;
        self.write_to(&mut file).map_err(|why| error!(Io, "{why}"))?;
        Ok(file)
    }
}
