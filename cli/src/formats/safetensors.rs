//! Safetensors files.

use pteron::{Bytes, DType, Result, error};
use safetensors::tensor::TensorView;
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

pub fn write(arrays: &[(String, Array)]) -> Result<Vec<u8>> {
    let failed = |why| error!(Io, "cannot make a safetensors file: {why}");
    let views = arrays.iter().map(|(name, array)| {
        let known = DTYPES.iter().find(|(ours, _)| *ours == array.dtype);
        let (_, dtype) =
            known.ok_or_else(|| error!(Unsupported, "safetensors cannot hold {}; use .npz", array.dtype))?;
        Ok((name, TensorView::new(*dtype, array.shape.clone(), &array.bytes).map_err(failed)?))
    });
    safetensors::serialize(views.collect::<Result<Vec<_>>>()?, None).map_err(failed)
}
