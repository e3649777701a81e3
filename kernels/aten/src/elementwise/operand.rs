//! Tensors and scalars under one type, and PyTorch's rules for the dtype that two of them meet in.

use crate::support::prelude::*;

#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Tensor(&'a Tensor<'a>),
    Scalar(Scalar),
}

impl<'a> From<&'a Tensor<'a>> for Operand<'a> {
    #[inline]
    fn from(tensor: &'a Tensor<'a>) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<&Scalar> for Operand<'_> {
    #[inline]
    fn from(scalar: &Scalar) -> Self {
        Self::Scalar(*scalar)
    }
}

impl<'a> Operand<'a> {
    #[inline]
    pub fn shape(&self) -> &'a [usize] {
        match self {
            Self::Tensor(tensor) => tensor.shape(),
            Self::Scalar(_) => &[],
        }
    }

    #[inline]
    pub fn is_single(&self) -> bool {
        !matches!(self, Self::Tensor(tensor) if tensor.numel() != 1)
    }

    /// For a scalar, the dtype that PyTorch gives it by default.
    #[inline]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Tensor(tensor) => tensor.dtype(),
            Self::Scalar(Scalar::Bool(_)) => DType::Bool,
            Self::Scalar(Scalar::Int(_)) => DType::I64,
            Self::Scalar(Scalar::Double(_)) => DType::F32,
        }
    }
}

/// As `torch.result_type`: a scalar yields to a tensor, and a 0-d tensor to one with axes, unless it is of a
/// higher kind.
#[inline]
pub fn promote(a: Operand, b: Operand) -> DType {
    let standing = |operand: Operand| match operand {
        Operand::Scalar(_) => 0,
        Operand::Tensor(tensor) => 1 + tensor.rank().min(1),
    };
    let (strong, weak) = if standing(a) < standing(b) { (b, a) } else { (a, b) };
    let (first, second) = (strong.dtype(), weak.dtype());
    if first == second || standing(a) != standing(b) && Kind::of(second) <= Kind::of(first) {
        return first;
    }
    promote_dtypes(first, second)
}

fn promote_dtypes(a: DType, b: DType) -> DType {
    use DType::*;
    let (low, high) = if (Kind::of(a), a.size()) <= (Kind::of(b), b.size()) { (a, b) } else { (b, a) };
    match (low, high) {
        (F64, Complex32 | Complex64) => Complex128,
        (F32 | BF16, Complex32) => Complex64,
        _ if Kind::of(low) != Kind::of(high) => high,
        // Neither holds the other's values.
        _ if low.size() == high.size() => lane_of(high),
        (I8 | I16, U16 | U32) => I64,
        _ => high,
    }
}
