//! Safetensors files.

use std::cmp::Reverse;
use std::io::{self, Write};

use pteron::{Bytes, DType, Result, error};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};

use crate::array::Array;

/// For writing, the first match counts; quantised and packed types go out as their raw integers.
const DTYPES: [(DType, Dtype); 22] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::I8, Dtype::I8),
    (DType::U16, Dtype::U16),
    (DType::I16, Dtype::I16),
    (DType::U32, Dtype::U32),
    (DType::I32, Dtype::I32),
    (DType::U64, Dtype::U64),
    (DType::I64, Dtype::I64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
    (DType::Complex64, Dtype::C64),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F8E4M3Fn, Dtype::F8_E4M3),
    (DType::QInt8, Dtype::I8),
    (DType::QUInt8, Dtype::U8),
    (DType::QInt32, Dtype::I32),
    (DType::QUInt4x2, Dtype::U8),
    (DType::QUInt2x4, Dtype::U8),
    (DType::Bits16, Dtype::U16),
];

/// The file's tensors, which share its bytes.
pub fn read(file: &Bytes) -> Result<Vec<(String, Array)>> {
    let tensors = SafeTensors::deserialize(file)
        .map_err(|why| error!(InvalidInput, "it is not a whole safetensors file ({why})"))?;
    let arrays = tensors.tensors().into_iter().map(|(name, view)| {
        let known = DTYPES.iter().find(|(_, theirs)| *theirs == view.dtype());
        let (dtype, _) =
            known.ok_or_else(|| error!(Unsupported, "no model takes {} tensors", view.dtype()))?;
        Ok((name, Array::new(*dtype, view.shape().into(), file.part(view.data()).unwrap_or_default())?))
    });
    let mut arrays = arrays.collect::<Result<Vec<_>>>()?;
    arrays.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(arrays)
}

/// The crate's own writers want a path, or a copy of everything.
pub fn write(arrays: &[(String, Array)], out: &mut dyn Write) -> io::Result<()> {
    // With the widest elements first, all are aligned.
    let mut arrays = Vec::from_iter(arrays);
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype.size()));
    let (mut entries, mut end) = (Vec::new(), 0);
    for (name, array) in &arrays {
        let Some(&(_, dtype)) = DTYPES.iter().find(|(ours, _)| *ours == array.dtype) else {
            return Err(io::Error::other(format!("safetensors cannot hold {}; use .npz", array.dtype)));
        };
        let data_offsets = (end, end + array.bytes.len());
        entries.push((name.clone(), TensorInfo { dtype, shape: array.shape.clone(), data_offsets }));
        end = data_offsets.1;
    }
    let mut header = serde_json::to_vec(&Metadata::new(None, entries).map_err(io::Error::other)?)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    arrays.iter().try_for_each(|(_, array)| out.write_all(&array.bytes))
}
