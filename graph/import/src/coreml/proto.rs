//! The parts of Core ML's protobuf messages that are read. Only the tags are fixed by the format.
//!
//! A map is a list of entries here. Operations stay encoded until they are needed, so a model takes little memory, and
//! nested blocks cannot make the decoder recurse.

use prost::Message;
use pteron_runtime::{DType, MAX_RANK, Result, bail, ensure, error};

/// The most bytes that a byte of a message decodes to, with the slack of growing lists.
const GROWTH: usize = 256;

fn decode<M: Message + Default>(bytes: &[u8], growth: usize) -> Result<M> {
    if bytes.len().saturating_mul(growth) > 1 << 16 {
        pteron_runtime::ensure_room(bytes.len().saturating_mul(growth))?;
    }
    M::decode(bytes)
        .map_err(|_| error!(InvalidFile, "its Core ML model is damaged; download or export the file again"))
}

/// Messages whose fields are left encoded.
macro_rules! shells {
    ($($name:ident { $($field:ident: $label:ident $type:ty = $tag:literal),+ })+) => {$(
        #[derive(Message)]
        pub struct $name {
            $(#[prost(bytes = "vec", $label, tag = $tag)] pub $field: $type,)+
        }
    )+};
}

shells! {
    Model { program: optional Option<Vec<u8>> = "502" }
    Program { functions: repeated Vec<Vec<u8>> = "2" }
    Function { inputs: repeated Vec<Vec<u8>> = "1", opset: required Vec<u8> = "2", blocks: repeated Vec<Vec<u8>> = "3" }
    Entry { key: required Vec<u8> = "1", value: required Vec<u8> = "2" }
    Block { inputs: repeated Vec<Vec<u8>> = "1", outputs: repeated Vec<Vec<u8>> = "2", operations: repeated Vec<Vec<u8>> = "3" }
}

/// The growth of the messages above, which hold only bytes.
const SHELL_GROWTH: usize = 32;

pub fn shell<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    decode(bytes, SHELL_GROWTH)
}

pub fn whole<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    decode(bytes, GROWTH)
}

/// The value that a map has for a key.
pub fn look_up<M: Message + Default>(map: &[Vec<u8>], key: &[u8]) -> Result<Option<M>> {
    for entry in map {
        let entry: Entry = shell(entry)?;
        if entry.key == key {
            return shell(&entry.value).map(Some);
        }
    }
    Ok(None)
}

/// What listing needs of an operation.
#[derive(Message)]
pub struct Heading {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub blocks: Vec<Vec<u8>>,
}

#[derive(Message)]
pub struct Operation {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(message, repeated, tag = "2")]
    pub inputs: Vec<Parameter>,
    #[prost(message, repeated, tag = "3")]
    pub outputs: Vec<Declaration>,
    #[prost(bytes = "vec", repeated, tag = "4")]
    pub blocks: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message)]
pub struct Parameter {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub argument: Argument,
}

#[derive(Message)]
pub struct Argument {
    #[prost(message, repeated, tag = "1")]
    pub bindings: Vec<Binding>,
}

#[derive(Message)]
pub struct Binding {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, boxed, tag = "2")]
    pub value: Option<Box<Value>>,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, boxed, tag = "2")]
    pub value: Option<Box<Value>>,
}

#[derive(Message)]
pub struct Declaration {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub of: Type,
}

#[derive(Message)]
pub struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<Tensor>,
    #[prost(message, optional, tag = "5")]
    pub state: Option<State>,
}

#[derive(Message)]
pub struct State {
    #[prost(message, required, tag = "1")]
    pub wrapped: Wrapped,
}

#[derive(Message)]
pub struct Wrapped {
    #[prost(message, required, tag = "1")]
    pub tensor: Tensor,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int32, tag = "1")]
    pub dtype: i32,
    #[prost(message, repeated, tag = "3")]
    pub dimensions: Vec<Dimension>,
}

#[derive(Message)]
pub struct Dimension {
    #[prost(message, optional, tag = "1")]
    pub known: Option<Size>,
}

#[derive(Message)]
pub struct Size {
    #[prost(uint64, tag = "1")]
    pub size: u64,
}

#[derive(Message)]
pub struct Value {
    #[prost(message, required, tag = "2")]
    pub of: Type,
    #[prost(message, required, tag = "3")]
    pub immediate: Immediate,
    #[prost(message, optional, tag = "5")]
    pub blob: Option<Blob>,
}

#[derive(Message)]
pub struct Blob {
    #[prost(uint64, tag = "2")]
    pub offset: u64,
}

#[derive(Message)]
pub struct Immediate {
    #[prost(message, required, tag = "1")]
    pub elements: Elements,
}

/// One of these lists is filled.
#[derive(Message)]
pub struct Elements {
    #[prost(message, required, tag = "1")]
    pub floats: Packed,
    #[prost(message, required, tag = "2")]
    pub ints: Wholes,
    #[prost(message, required, tag = "3")]
    pub bools: Packed,
    #[prost(message, required, tag = "4")]
    pub text: Packed,
    #[prost(message, required, tag = "5")]
    pub longs: Wholes,
    #[prost(message, required, tag = "6")]
    pub doubles: Packed,
    #[prost(message, required, tag = "7")]
    pub bytes: Packed,
}

/// Packed floats and bools are encoded as they lie in memory.
#[derive(Message)]
pub struct Packed {
    #[prost(bytes = "vec", tag = "1")]
    pub bytes: Vec<u8>,
}

#[derive(Message)]
pub struct Wholes {
    #[prost(int64, repeated, tag = "1")]
    pub numbers: Vec<i64>,
}

pub const TEXT: i32 = 2;

impl Tensor {
    /// The type of its elements, and their bits if they are packed more tightly than that.
    pub fn element(&self) -> Result<(DType, Option<usize>)> {
        let whole = match self.dtype {
            1 => DType::Bool,
            10 => DType::F16,
            11 => DType::F32,
            12 => DType::F64,
            13 => DType::BF16,
            21 => DType::I8,
            22 => DType::I16,
            23 => DType::I32,
            24 => DType::I64,
            25 => return Ok((DType::I8, Some(4))),
            31 => DType::U8,
            32 => DType::U16,
            33 => DType::U32,
            34 => DType::U64,
            35..=39 => return Ok((DType::U8, Some([4, 2, 1, 6, 3][self.dtype as usize - 35]))),
            other => bail!(
                Unsupported,
                "it has a tensor of Core ML's type {other}, which pteron does not compute in"
            ),
        };
        Ok((whole, None))
    }

    /// Those of its sizes that never vary.
    pub fn sizes(&self) -> Result<Vec<Option<usize>>> {
        ensure!(self.dimensions.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        let size = |size: &Size| crate::array::natural(size.size.min(i64::MAX as u64) as i64);
        self.dimensions.iter().map(|dimension| dimension.known.as_ref().map(size).transpose()).collect()
    }

    pub fn shape(&self) -> Result<Vec<usize>> {
        let shape: Option<_> = self.sizes()?.into_iter().collect();
        shape.ok_or_else(|| error!(Unsupported, "a constant or a state has a size that varies"))
    }
}

impl Type {
    pub fn tensor(&self) -> Result<&Tensor> {
        self.tensor
            .as_ref()
            .ok_or_else(|| error!(Unsupported, "it has a list or a tuple, where pteron takes a tensor"))
    }
}
