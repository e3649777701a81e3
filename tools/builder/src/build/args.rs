//! The arguments of a call.

use pteron_runtime::{DType, error};

use super::{Dim, MethodBuilder, Sym, Var};
use crate::model::Value;

/// An argument of an operator or delegate, or an output of a method. [`args!`](crate::args) makes a list of them.
///
/// | Schema | Rust |
/// |---|---|
/// | `Tensor`, `Tensor[]`, `Tensor?[]` | [`Var`], and an array, slice or `Vec` of `Var` or `Option<Var>` |
/// | `int`, `float`, `bool`, `str`, `ScalarType` | `i64`, `f64`, `bool`, `&str`, [`DType`]; a [`Sym`] for any number |
/// | `int[]`, `float[]`, `bool[]` | An array, slice or `Vec` of `i64` (or `Sym`, or [`Dim`]), `f64` or `bool` |
/// | None | `()`, or an empty `Option` |
#[derive(Clone)]
pub struct Arg<'m>(Kind<'m>);

#[derive(Clone)]
enum Kind<'m> {
    Literal(Value),
    Known(&'m MethodBuilder, usize),
    List(fn(Vec<usize>) -> Value, Vec<Arg<'m>>),
}

/// Makes an array of [`Arg`]s from values of mixed types.
#[macro_export]
macro_rules! args {
    () => { ::std::vec::Vec::<$crate::Arg>::new() };
    ($($arg:expr),+ $(,)?) => { [$($crate::Arg::from($arg)),+] };
}

impl MethodBuilder {
    /// The index of the value that holds an argument.
    pub(super) fn value_of(&self, arg: Arg) -> usize {
        let value = match arg.0 {
            Kind::Known(owner, index) if std::ptr::eq(owner, self) => return index,
            Kind::Known(..) => {
                self.0.borrow_mut().fail("an argument", error!("it belongs to another method"));
                Value::None
            }
            Kind::Literal(value) => value,
            Kind::List(make, items) => make(items.into_iter().map(|item| self.value_of(item)).collect()),
        };
        self.0.borrow_mut().push(value)
    }
}

macro_rules! literals {
    ($($rust:ty => $convert:expr),*) => {$(
        impl From<$rust> for Arg<'_> {
            fn from(value: $rust) -> Self {
                Self(Kind::Literal($convert(value)))
            }
        }
    )*};
}

literals!(
    () => |()| Value::None,
    bool => Value::Bool,
    i64 => Value::Int,
    i32 => |value: i32| Value::Int(value.into()),
    usize => |value| Value::Int(value as i64),
    f64 => Value::Double,
    f32 => |value: f32| Value::Double(value.into()),
    &str => |text: &str| Value::Text(text.into()),
    DType => |dtype| Value::Int(dtype as i64)
);

impl<'m> From<Var<'m>> for Arg<'m> {
    fn from(tensor: Var<'m>) -> Self {
        Self(Kind::Known(tensor.builder, tensor.index))
    }
}

impl<'m> From<Sym<'m>> for Arg<'m> {
    fn from(scalar: Sym<'m>) -> Self {
        Self(Kind::Known(scalar.builder, scalar.index))
    }
}

impl<'m> From<Dim<'m>> for Arg<'m> {
    fn from(dim: Dim<'m>) -> Self {
        match dim {
            Dim::Fixed(size) => size.into(),
            Dim::Sym(size) => size.into(),
        }
    }
}

impl<'m, T: Into<Arg<'m>>> From<Option<T>> for Arg<'m> {
    fn from(value: Option<T>) -> Self {
        value.map_or(().into(), Into::into)
    }
}

macro_rules! lists {
    ($($($item:ty),+ => |$items:ident| $kind:expr;)*) => {$($(
        impl<'m> From<&[$item]> for Arg<'m> {
            fn from($items: &[$item]) -> Self {
                Self($kind)
            }
        }

        impl<'m> From<Vec<$item>> for Arg<'m> {
            fn from(items: Vec<$item>) -> Self {
                items.as_slice().into()
            }
        }

        impl<'m, const N: usize> From<[$item; N]> for Arg<'m> {
            fn from(items: [$item; N]) -> Self {
                items.as_slice().into()
            }
        }
    )+)*};
}

lists! {
    i32, i64, usize, Sym<'m>, Dim<'m> => |items| list(Value::IntList, items);
    Var<'m> => |items| list(Value::TensorList, items);
    Option<Var<'m>> => |items| list(Value::OptionalTensorList, items);
    f64 => |items| Kind::Literal(Value::DoubleList(items.into()));
    bool => |items| Kind::Literal(Value::BoolList(items.into()));
}

fn list<'m>(make: fn(Vec<usize>) -> Value, items: &[impl Into<Arg<'m>> + Copy]) -> Kind<'m> {
    Kind::List(make, items.iter().map(|&item| item.into()).collect())
}
