//! How the device holds elements: in one word each, or two for an i64. Only weights are narrower.

use bytemuck::pod_read_unaligned as read;
use pteron_runtime::{DType, Result, Scalar, bail, bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lane {
    /// f32, f16 and bf16, as f32.
    Real,
    /// Bools and integers of up to 32 bits, as i32.
    Whole,
    Long,
}

impl Lane {
    pub fn of(dtype: DType) -> Result<Self> {
        Ok(match dtype {
            DType::F32 | DType::F16 | DType::BF16 => Self::Real,
            DType::Bool | DType::U8 | DType::I8 | DType::U16 | DType::I16 | DType::I32 => Self::Whole,
            DType::I64 => Self::Long,
            _ => bail!(Unsupported, "the GPU has no {dtype}"),
        })
    }

    pub fn bytes(self) -> usize {
        if self == Self::Long { 8 } else { 4 }
    }

    /// Its type in a shader.
    pub fn wgsl(self) -> &'static str {
        match self {
            Self::Real => "f32",
            Self::Whole => "i32",
            Self::Long => "vec2<u32>",
        }
    }

    /// What the names of the library's functions for it end in.
    pub fn suffix(self) -> char {
        match self {
            Self::Real => 'f',
            Self::Whole => 'i',
            Self::Long => 'l',
        }
    }

    /// A number's words, the low one first.
    pub fn words(self, number: Scalar) -> [u32; 2] {
        match self {
            Self::Real => [(number.to_f64() as f32).to_bits(), 0],
            _ => [number.to_i64() as u32, (number.to_i64() >> 32) as u32],
        }
    }
}

/// The device's bytes for a tensor's. `room` is used unless they are the same.
pub(crate) fn widen<'a>(bytes: &'a [u8], dtype: DType, room: &'a mut Vec<u32>) -> Result<&'a [u8]> {
    let word: fn(&[u8]) -> u32 = match dtype {
        DType::Bool => |bytes| u32::from(bytes[0] != 0),
        DType::U8 => |bytes| bytes[0].into(),
        DType::I8 => |bytes| bytes[0] as i8 as u32,
        DType::U16 => |bytes| read::<u16>(bytes).into(),
        DType::I16 => |bytes| read::<i16>(bytes) as u32,
        DType::F16 => |bytes| read::<f16>(bytes).to_f32().to_bits(),
        DType::BF16 => |bytes| read::<bf16>(bytes).to_f32().to_bits(),
        _ => return Ok(bytes),
    };
    room.clear();
    room.try_reserve_exact(bytes.len() / dtype.size())?;
    room.extend(bytes.chunks_exact(dtype.size()).map(word));
    Ok(bytemuck::cast_slice(room))
}

/// The inverse of [`widen`].
pub(crate) fn narrow(words: &[u8], dtype: DType, out: &mut [u8]) {
    if dtype.size() >= 4 {
        return out.copy_from_slice(words);
    }
    for (word, out) in words.chunks_exact(4).zip(out.chunks_exact_mut(dtype.size())) {
        match dtype {
            DType::F16 => out.copy_from_slice(&f16::from_f32(read(word)).to_le_bytes()),
            DType::BF16 => out.copy_from_slice(&bf16::from_f32(read(word)).to_le_bytes()),
            _ => out.copy_from_slice(&word[..dtype.size()]),
        }
    }
}
