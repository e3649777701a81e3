//! A tensor that is known at load. Rearranging one copies nothing.

use pteron_compute::{Isa, bf16_to_f32, copy_strided, f16_to_f32};
use pteron_runtime::{Buffer, Bytes, DType, Result, Serial, element_count, ensure};

use super::View;

#[derive(Clone, Debug)]
pub struct Constant {
    /// Aligned for `dtype`.
    bytes: Bytes,
    dtype: DType,
    /// Stays inside `bytes`.
    view: View,
    /// Whether the bytes were made at load, and are not the file's.
    is_made: bool,
}

impl Constant {
    /// A dense constant at the start of `bytes`.
    pub fn new(bytes: Bytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        let len = element_count(shape).and_then(|count| count.checked_mul(dtype.size()));
        let Some(mut bytes) = len.and_then(|len| bytes.slice(0..len)) else {
            let stored = bytes.len();
            pteron_runtime::bail!(
                InvalidFile,
                "a {dtype} constant of shape {shape:?} has only {stored} bytes"
            );
        };
        let is_made = !bytes.as_ptr().addr().is_multiple_of(dtype.align());
        if is_made {
            bytes = Bytes::new(Buffer::copy_of(&bytes)?);
        }
        Ok(Self { bytes, dtype, view: View::dense(shape), is_made })
    }

    /// As [`new`](Self::new), for bytes that are not the file's, and so count against the memory limit.
    pub fn made(bytes: Bytes, dtype: DType, shape: &[usize]) -> Result<Self> {
        Ok(Self { is_made: true, ..Self::new(bytes, dtype, shape)? })
    }

    pub(super) fn made_bytes(&self) -> usize {
        if self.is_made { self.bytes.len() } else { 0 }
    }

    pub fn of_floats(floats: &[f32], shape: &[usize]) -> Result<Self> {
        Self::made(Bytes::new(Buffer::copy_of(bytemuck::cast_slice(floats))?), DType::F32, shape)
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    /// The bytes that [`view`](Self::view) looks at.
    pub fn storage(&self) -> &Bytes {
        &self.bytes
    }

    /// The same bytes through another view, if that stays inside them.
    pub fn with_view(&self, view: View) -> Option<Self> {
        let fits = view.end() <= self.bytes.len() / self.dtype.size();
        fits.then(|| Self { view, bytes: self.bytes.clone(), ..*self })
    }

    /// The same elements under another shape, copied if strides cannot express that.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        let fits = element_count(shape) == Some(self.view.count());
        ensure!(fits, "a constant of shape {:?} is used as {shape:?}", self.shape());
        match self.view.reshape(shape) {
            Some(view) => Ok(Self { view, ..self.clone() }),
            None => Self::made(self.dense()?, self.dtype, shape),
        }
    }

    /// The elements in row-major order.
    pub fn dense(&self) -> Result<Bytes> {
        let (width, View { offset, shape, strides }) = (self.dtype.size(), &self.view);
        let (start, len) = (offset * width, self.view.count() * width);
        if len == 0 || self.view.is_contiguous() {
            return Ok(self.bytes.slice(start..start + len).unwrap_or_default());
        }
        let mut copy = Buffer::zeroed(len)?;
        copy_strided(Isa::current(), width, &self.bytes[start..], shape, strides, &mut copy, &Serial);
        Ok(Bytes::new(copy))
    }

    /// Appends the elements, which must be f32, f16 or bf16, in row-major order.
    pub fn append_floats(&self, floats: &mut Vec<f32>) -> Result<()> {
        ensure!(self.is_float(), Unsupported, "a float constant is needed, but this one is {}", self.dtype);
        let (start, count, isa) = (floats.len(), self.view.count(), Isa::current());
        if count == 0 {
            return Ok(());
        }
        floats.try_reserve_exact(count)?;
        if self.dtype == DType::F32 && self.view.is_contiguous() {
            floats.extend_from_slice(bytemuck::cast_slice(&self.dense()?));
            return Ok(());
        }
        floats.resize(start + count, 0.0);
        let (target, View { offset, shape, strides }) = (&mut floats[start..], &self.view);
        match self.dtype {
            DType::F16 => f16_to_f32(isa, bytemuck::cast_slice(&self.dense()?), target, &Serial),
            DType::BF16 => bf16_to_f32(isa, bytemuck::cast_slice(&self.dense()?), target, &Serial),
            _ => {
                let target = bytemuck::cast_slice_mut(target);
                copy_strided(isa, 4, &self.bytes[4 * offset..], shape, strides, target, &Serial);
            }
        }
        Ok(())
    }

    pub fn floats(&self) -> Result<Vec<f32>> {
        let mut floats = Vec::new();
        self.append_floats(&mut floats)?;
        Ok(floats)
    }

    pub fn is_float(&self) -> bool {
        matches!(self.dtype, DType::F32 | DType::F16 | DType::BF16)
    }

    /// An f32 constant's storage from its first element to its last: all of its elements, and perhaps others.
    pub(super) fn float_span(&self) -> Option<&[f32]> {
        let all: &[f32] = bytemuck::try_cast_slice(&self.bytes).ok().filter(|_| self.dtype == DType::F32)?;
        all.get(self.view.offset..self.view.end())
    }

    /// The number that every element of an f32 constant is, if they all have the same bits.
    pub fn uniform(&self) -> Option<f32> {
        let (&first, rest) = self.float_span()?.split_first()?;
        rest.iter().all(|other| other.to_bits() == first.to_bits()).then_some(first)
    }

    /// Appends bytes that no different constant would, for as long as this one lives.
    pub fn identify(&self, key: &mut Vec<u8>) {
        const BY_CONTENT: usize = 64;
        let View { offset, shape, strides } = &self.view;
        let head = [self.dtype as usize, self.bytes.len(), *offset, shape.len()];
        key.extend(head.iter().chain(shape).chain(strides).flat_map(|number| number.to_le_bytes()));
        if self.bytes.len() <= BY_CONTENT {
            key.extend_from_slice(&self.bytes);
        } else {
            key.extend(self.bytes.as_ptr().addr().to_le_bytes());
        }
    }
}
