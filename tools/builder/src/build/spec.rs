//! A tensor's description.

use std::cmp::Ordering;

use pteron_runtime::{DType, DimOrder, Result, error};

/// A tensor's type, shape and layout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// The type of the elements.
    pub dtype: DType,
    /// The sizes in logical order, or their upper bounds.
    pub shape: Vec<usize>,
    /// How the axes lie in memory.
    pub dim_order: DimOrder,
    /// Whether the shape may be smaller at run time.
    pub dynamic: bool,
    /// Whether the memory plan has room for it.
    pub planned: bool,
}

impl Spec {
    /// A static, row-major tensor.
    pub fn new(dtype: DType, shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref().into();
        Self { dtype, shape, dim_order: DimOrder::CONTIGUOUS, dynamic: false, planned: true }
    }

    /// A static, row-major tensor of f32.
    pub fn f32(shape: impl AsRef<[usize]>) -> Self {
        Self::new(DType::F32, shape)
    }

    /// Makes the shape an upper bound.
    #[must_use]
    pub fn dynamic(self) -> Self {
        Self { dynamic: true, ..self }
    }

    /// Sets the dim order.
    #[must_use]
    pub fn with_dim_order(self, dim_order: DimOrder) -> Self {
        Self { dim_order, ..self }
    }

    /// Sets the dtype.
    #[must_use]
    pub fn with_dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Leaves an input or output out of the memory plan.
    #[must_use]
    pub fn unplanned(self) -> Self {
        Self { planned: false, ..self }
    }

    /// The dtype that PyTorch computes two tensors in. A 0-d tensor counts only if it is of a higher kind.
    pub fn promote(&self, other: &Self) -> DType {
        let kind =
            |d: DType| u8::from(d != DType::Bool) + u8::from(d.is_float()) + 2 * u8::from(d.is_complex());
        let key = |spec: &Self| (kind(spec.dtype), !spec.shape.is_empty(), spec.dtype.size());
        match (key(self).cmp(&key(other)), self.dtype, other.dtype) {
            (Ordering::Less, _, dtype) => dtype,
            (Ordering::Equal, a, b) if a != b && a.size() == 1 => DType::I16,
            (Ordering::Equal, a, b) if a != b && a.is_float() => DType::F32,
            (_, dtype, _) => dtype,
        }
    }

    /// Another shape. The dim order is kept if the rank is.
    pub(super) fn with_shape(self, shape: Vec<usize>) -> Self {
        let dim_order = if shape.len() == self.shape.len() { self.dim_order } else { DimOrder::CONTIGUOUS };
        Self { shape, dim_order, ..self }
    }

    /// The position of an axis that may be counted from the end.
    pub(super) fn axis(&self, axis: i64) -> Result<usize> {
        let rank = self.shape.len();
        let position = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
        position.filter(|&at| at < rank).ok_or_else(|| error!("shape {:?} has no axis {axis}", self.shape))
    }
}
