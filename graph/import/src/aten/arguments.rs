//! The types that a row of the table can give to an argument. A call whose argument is of another is not translated.

use pteron_graph::{Argument, Size, ValueId};
use pteron_runtime::Scalar;
use pteron_runtime::plan::Operand;

pub(super) trait Parameter<'a>: Sized {
    /// `inputs` are the tensors that the call reads.
    fn read(argument: &'a Argument, inputs: &[ValueId]) -> Option<Self>;
}

pub(super) type Tensor = ValueId;

/// A tensor, or a number in its place.
#[derive(Clone, Copy)]
pub(super) enum Term {
    Tensor(ValueId),
    Number(Scalar),
}

/// A factor that is 1.
pub(super) struct One;
/// None.
pub(super) struct Absent;
/// An argument that changes nothing, or that the planned result already tells.
pub(super) struct Unused;
/// A state's present version, which the operator changes in place.
pub(super) struct Updated(pub ValueId);

macro_rules! parameters {
    ($inputs:ident; $($type:ty { $($pattern:pat => $value:expr,)+ })*) => {$(
        impl<'a> Parameter<'a> for $type {
            // Each is read in dozens of rows.
            #[inline(never)]
            fn read(argument: &'a Argument, #[allow(unused_variables)] $inputs: &[ValueId]) -> Option<Self> {
                #[allow(unreachable_patterns)]
                match argument {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    )*};
}

parameters! {
    inputs;
    Tensor { Argument::Input(index) => Some(inputs[*index]), }
    Vec<Tensor> { Argument::Inputs(list) => list.iter().map(|index| Some(inputs[(*index)?])).collect(), }
    Updated { Argument::Updated { input, .. } => Some(Self(inputs[*input])), }
    Term {
        Argument::Input(index) => Some(Self::Tensor(inputs[*index])),
        Argument::Number(number) => Some(Self::Number(*number)),
    }
    Scalar { Argument::Number(number) => Some(*number), }
    f64 { Argument::Number(number) => Some(number.to_f64()), }
    i64 { Argument::Number(whole @ (Scalar::Int(_) | Scalar::Bool(_))) => Some(whole.to_i64()), }
    bool { Argument::Number(whole @ (Scalar::Int(_) | Scalar::Bool(_))) => Some(whole.to_i64() != 0), }
    One { Argument::Number(number) => (number.to_f64() == 1.0).then_some(Self), }
    &'a [i64] { Argument::Ints(items) => Some(items), }
    Vec<Size> {
        Argument::Ints(items) => Some(items.iter().copied().map(Size::Fixed).collect()),
        Argument::Sizes(sizes) => Some(sizes.clone()),
    }
    &'a [f64] { Argument::Literal(Operand::Doubles(items)) => Some(items), }
    &'a str { Argument::Literal(Operand::Text(text)) => Some(text), }
    Absent { Argument::Literal(Operand::None) => Some(Self), }
    Unused { _ => Some(Self), }
}

impl<'a, T: Parameter<'a>> Parameter<'a> for Option<T> {
    #[inline(never)]
    fn read(argument: &'a Argument, inputs: &[ValueId]) -> Option<Self> {
        Absent::read(argument, inputs).map(|Absent| None).or_else(|| T::read(argument, inputs).map(Some))
    }
}
