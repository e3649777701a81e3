//! A row-major tensor that owns its bytes.

use pteron::{Bytes, DType, DimOrder, Result, Scalar, Tensor, Value, error};

use crate::memory;
use crate::number::Number;

#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Little-endian, with no alignment.
    pub bytes: Bytes,
}

/// The number of elements in a shape, or more than can exist if that overflows.
pub fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

impl Array {
    /// Checks that the bytes fit the shape.
    pub fn new(dtype: DType, shape: Vec<usize>, bytes: impl Into<Bytes>) -> Result<Self> {
        let array = Self { dtype, shape, bytes: bytes.into() };
        array.tensor()?;
        Ok(array)
    }

    pub fn from_numbers(
        dtype: DType,
        shape: Vec<usize>,
        mut numbers: impl Iterator<Item = Number>,
    ) -> Result<Self> {
        let (mut bytes, len) = (Vec::new(), count(&shape).saturating_mul(dtype.size()));
        memory::ensure_allowed(len as u64)?;
        bytes.try_reserve_exact(len)?;
        numbers.try_for_each(|number| number.write(dtype, &mut bytes))?;
        Self::new(dtype, shape, bytes)
    }

    /// A row-major copy of a tensor in any dim order.
    pub fn from_tensor(tensor: &Tensor) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(tensor.bytes().len())?;
        bytes.resize(tensor.bytes().len(), 0);
        tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
        Self::new(tensor.dtype(), tensor.shape().into(), bytes)
    }

    /// The row-major array that these bytes stand for, if they lie in `order`.
    pub fn stored_in(&self, order: DimOrder) -> Result<Self> {
        Self::from_tensor(&self.tensor()?.with_dim_order(order)?)
    }

    pub fn convert(&self, dtype: DType) -> Result<Self> {
        Self::from_numbers(dtype, self.shape.clone(), self.numbers())
    }

    pub fn from_scalar(scalar: Scalar) -> Result<Self> {
        let dtype = match scalar {
            Scalar::Bool(_) => DType::Bool,
            Scalar::Int(_) => DType::I64,
            Scalar::Double(_) => DType::F64,
        };
        Self::from_numbers(dtype, Vec::new(), std::iter::once(scalar.into()))
    }

    /// A copy of a tensor, or a scalar as a 0-d array. None and text have no array.
    pub fn from_value(value: &Value) -> Result<Option<Self>> {
        match value {
            Value::Tensor(tensor) => Self::from_tensor(tensor).map(Some),
            Value::Scalar(scalar) => Self::from_scalar(*scalar).map(Some),
            _ => Ok(None),
        }
    }

    pub fn tensor(&self) -> Result<Tensor<'_>> {
        Tensor::from_bytes(&self.bytes, self.dtype, &self.shape)
    }

    /// The number in a 0-d array.
    pub fn scalar(&self) -> Result<Scalar> {
        let scalar = match self.numbers().next().filter(|_| self.shape.is_empty()) {
            Some(Number::Bool(value)) => Some(Scalar::Bool(value)),
            Some(Number::Int(value)) => value.try_into().ok().map(Scalar::Int),
            Some(Number::Float(value)) => Some(Scalar::Double(value)),
            _ => None,
        };
        scalar.ok_or_else(|| error!(InvalidInput, "{} {:?} is not a single number", self.dtype, self.shape))
    }

    pub fn numbers(&self) -> impl ExactSizeIterator<Item = Number> + Clone {
        self.bytes.chunks_exact(self.dtype.size()).map(|bytes| Number::read(self.dtype, bytes))
    }
}
