//! What methods take and return.

use core::fmt;

use crate::{Element, Result, Tensor, bail};

/// A number or truth value outside any tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    /// Python's `bool`.
    Bool(bool),
    /// Python's `int`.
    Int(i64),
    /// Python's `float`.
    Double(f64),
}

impl Scalar {
    /// The value as a float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Double(value) => value,
            _ => self.to_i64() as f64,
        }
    }

    /// The value as an integer. A float is truncated, and saturates.
    #[inline]
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value,
            Self::Double(value) => value as i64,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Double(value) => write!(f, "{value:?}"),
        }
    }
}

/// An input or output of a method, or an argument of a delegate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Value<'a> {
    /// Python's `None`.
    None,
    /// A number or truth value.
    Scalar(Scalar),
    /// A string.
    Text(&'a str),
    /// A tensor.
    Tensor(Tensor<'a>),
}

impl<'a> Value<'a> {
    /// The tensor, or an error if the value is something else.
    pub fn as_tensor(&self) -> Result<Tensor<'a>> {
        match self {
            Self::Tensor(tensor) => Ok(*tensor),
            _ => bail!(InvalidInput, "expected a tensor, found {self}"),
        }
    }

    /// The scalar, or an error if the value is something else.
    pub fn as_scalar(&self) -> Result<Scalar> {
        match self {
            Self::Scalar(scalar) => Ok(*scalar),
            _ => bail!(InvalidInput, "expected a number, found {self}"),
        }
    }

    /// A tensor's elements; see [`Tensor::as_slice`].
    pub fn as_slice<T: Element>(&self) -> Result<&'a [T]> {
        self.as_tensor()?.as_slice()
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Scalar(scalar) => scalar.fmt(f),
            Self::Text(text) => write!(f, "\"{text}\""),
            Self::Tensor(tensor) => write!(f, "a {} tensor of shape {:?}", tensor.dtype(), tensor.shape()),
        }
    }
}

macro_rules! conversions {
    ($($from:ty => $convert:expr),*) => {$(
        impl<'a> From<$from> for Value<'a> {
            fn from(value: $from) -> Self {
                $convert(value)
            }
        }
    )*};
}

conversions!(
    Tensor<'a> => Self::Tensor,
    Scalar => Self::Scalar,
    &'a str => Self::Text,
    i64 => |v| Self::Scalar(Scalar::Int(v)),
    f64 => |v| Self::Scalar(Scalar::Double(v)),
    bool => |v| Self::Scalar(Scalar::Bool(v))
);
