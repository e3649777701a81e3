//! A kernel's argument, whose type is only known at run time.

use crate::{
    Args, OptionalTensorList, Param, ParamKind, Parameter, Result, Scalar, Tensor, TensorListMut, TensorMut,
    bail,
};

/// One argument of a kernel that [`add_kernel`](super::add_kernel) added.
pub enum Argument<'a> {
    None,
    /// A number. A `ScalarType`, `Layout` or `MemoryFormat` is its code.
    Scalar(Scalar),
    Text(&'a str),
    Ints(&'a [i64]),
    Doubles(&'a [f64]),
    Bools(&'a [bool]),
    Tensor(Tensor<'a>),
    Tensors(OptionalTensorList<'a>),
    /// An out tensor, or one that is changed in place.
    Output(TensorMut<'a>),
    Outputs(TensorListMut<'a>),
}

impl<'a> Argument<'a> {
    /// Takes the argument at `index`. Outputs must be taken in order, each once.
    pub fn take(args: &mut Args<'a>, index: usize, param: Param) -> Result<Self> {
        macro_rules! take {
            ($rust:ty, $wrap:expr) => {
                <Option<$rust> as Parameter>::take(args, index)?.map_or(Self::None, $wrap)
            };
        }
        Ok(match param.kind {
            ParamKind::Ignored => Self::None,
            ParamKind::Scalar => take!(Scalar, Self::Scalar),
            ParamKind::Int => take!(i64, |value| Self::Scalar(Scalar::Int(value))),
            ParamKind::Double => take!(f64, |value| Self::Scalar(Scalar::Double(value))),
            ParamKind::Bool => take!(bool, |value| Self::Scalar(Scalar::Bool(value))),
            ParamKind::Text => take!(&str, Self::Text),
            ParamKind::Ints => take!(&[i64], Self::Ints),
            ParamKind::Doubles => take!(&[f64], Self::Doubles),
            ParamKind::Bools => take!(&[bool], Self::Bools),
            ParamKind::Tensor => take!(Tensor, Self::Tensor),
            ParamKind::TensorList | ParamKind::OptionalTensorList => take!(OptionalTensorList, Self::Tensors),
            ParamKind::TensorMut | ParamKind::InPlace => take!(TensorMut, Self::Output),
            ParamKind::TensorListMut => take!(TensorListMut, Self::Outputs),
            other => bail!(Unsupported, "a schema cannot declare {other:?}"),
        })
    }
}
