//! A tensor that owns its elements.

use pteron::foreign::Buffer;
use pteron::{DType, DimOrder, Result, Tensor, Value, bail, bf16, f16};

/// It is row-major, and aligned so that a method reads it where it lies.
pub(crate) struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Buffer,
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.dtype, &self.shape, &*self.bytes) == (other.dtype, &other.shape, &*other.bytes)
    }
}

impl Array {
    pub fn copy_of(tensor: &Tensor) -> Result<Self> {
        let mut bytes = Buffer::zeroed(tensor.bytes().len())?;
        tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
        Ok(Self { dtype: tensor.dtype(), shape: tensor.shape().into(), bytes })
    }

    fn of<T: bytemuck::Pod>(dtype: DType, shape: &[usize], elements: &[T]) -> Result<Self> {
        Ok(Self { dtype, shape: shape.into(), bytes: Buffer::copy_of(bytemuck::cast_slice(elements))? })
    }

    fn converted<T: Copy, U: bytemuck::Pod>(
        dtype: DType,
        shape: &[usize],
        all: &[T],
        to: fn(T) -> U,
    ) -> Result<Self> {
        Self::of(dtype, shape, &all.iter().copied().map(to).collect::<Vec<_>>())
    }

    pub fn floats(dtype: DType, shape: &[usize], numbers: &[f32]) -> Result<Self> {
        match dtype {
            DType::F32 => Self::of(dtype, shape, numbers),
            DType::F16 => Self::converted(dtype, shape, numbers, f16::from_f32),
            DType::BF16 => Self::converted(dtype, shape, numbers, bf16::from_f32),
            DType::U8 => Self::converted(dtype, shape, numbers, |number| number as u8),
            _ => bail!(Unsupported, "the model takes {dtype}; export it with float32 inputs"),
        }
    }

    pub fn integers(dtype: DType, shape: &[usize], numbers: &[i64]) -> Result<Self> {
        match dtype {
            DType::I64 => Self::of(dtype, shape, numbers),
            DType::I32 => Self::converted(dtype, shape, numbers, |number| number as i32),
            DType::Bool => Self::converted(dtype, shape, numbers, |number| u8::from(number != 0)),
            _ => Self::floats(dtype, shape, &numbers.iter().map(|&number| number as f32).collect::<Vec<_>>()),
        }
    }

    pub fn value(&self) -> Result<Value<'_>> {
        Tensor::from_bytes(&self.bytes, self.dtype, &self.shape[..]).map(Value::from)
    }

    /// How many vectors along the last axis it holds.
    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }
}

/// Replaces `numbers` by a range of a float tensor's elements, counted in row-major order.
pub(crate) fn read_floats(
    tensor: &Tensor,
    range: std::ops::Range<usize>,
    numbers: &mut Vec<f32>,
) -> Result<()> {
    if !tensor.is_row_major() {
        return read_floats(&Array::copy_of(tensor)?.value()?.as_tensor()?, range, numbers);
    }
    pteron::ensure!(range.end <= tensor.numel(), "the model's output {:?} is too short", tensor.shape());
    numbers.clear();
    match tensor.dtype() {
        DType::F16 => numbers.extend(tensor.as_slice::<f16>()?[range].iter().map(|x| x.to_f32())),
        DType::BF16 => numbers.extend(tensor.as_slice::<bf16>()?[range].iter().map(|x| x.to_f32())),
        _ => numbers.extend_from_slice(&tensor.as_slice()?[range]),
    }
    Ok(())
}
