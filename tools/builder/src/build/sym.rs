//! Numbers that are computed while the method runs.

use std::ops::{Add, Mul, Sub};

use pteron_runtime::{Result, error};

use super::{Arg, MethodBuilder, Var};
use crate::args;

/// A number or truth value that is known only at run time. `+ - *` and its methods add instructions.
#[derive(Clone, Copy)]
pub struct Sym<'m> {
    pub(super) builder: &'m MethodBuilder,
    pub(super) index: usize,
    /// For a size, the most that it can be.
    bound: Option<i64>,
}

/// A size or position: an `i64`, or a [`Sym`].
#[derive(Clone, Copy)]
pub enum Dim<'m> {
    /// Known now.
    Fixed(i64),
    /// Known at run time.
    Sym(Sym<'m>),
}

impl<'m> From<Sym<'m>> for Dim<'m> {
    fn from(size: Sym<'m>) -> Self {
        Self::Sym(size)
    }
}

macro_rules! fixed {
    ($($int:ty),*) => {$(
        impl From<$int> for Dim<'_> {
            fn from(size: $int) -> Self {
                Self::Fixed(size as i64)
            }
        }
    )*};
}

fixed!(i32, i64, usize);

impl Dim<'_> {
    pub(super) fn bound(self) -> Result<i64> {
        match self {
            Self::Fixed(size) | Self::Sym(Sym { bound: Some(size), .. }) => Ok(size),
            Self::Sym(_) => Err(error!("a size has no known bound; give it one with `at_most`")),
        }
    }

    pub(super) fn is_sym(self) -> bool {
        matches!(self, Self::Sym(_))
    }
}

macro_rules! comparisons {
    ($($name:ident $symbol:literal),*) => {$(
        #[doc = concat!("Whether `self ", $symbol, " other`.")]
        pub fn $name(self, other: impl Into<Arg<'m>>) -> Self {
            self.prim(stringify!($name), other.into(), None)
        }
    )*};
}

impl<'m> Sym<'m> {
    pub(super) fn new(builder: &'m MethodBuilder, index: usize) -> Self {
        Self { builder, index, bound: None }
    }

    /// The value's index in the method's table.
    pub fn index(self) -> usize {
        self.index
    }

    /// Promises that the value is a size of at most `bound`, so that it can give a tensor its shape.
    #[must_use]
    pub fn at_most(self, bound: usize) -> Self {
        Self { bound: Some(bound as i64), ..self }
    }

    /// Python's `//`.
    pub fn floor_div(self, other: impl Into<Dim<'m>>) -> Self {
        let other = other.into();
        let bound = match other {
            Dim::Fixed(divisor @ 1..) => self.bound.map(|bound| bound / divisor),
            _ => None,
        };
        self.prim("floordiv", other.into(), bound)
    }

    /// Python's `%`.
    pub fn remainder(self, other: impl Into<Dim<'m>>) -> Self {
        let other = other.into();
        self.prim("mod", other.into(), other.bound().ok().filter(|&n| n > 0).map(|divisor| divisor - 1))
    }

    comparisons!(eq "==", lt "<", le "<=", gt ">", ge ">=");

    fn prim(self, name: &str, other: Arg<'m>, bound: Option<i64>) -> Self {
        let operator = format!("executorch_prim::{name}.Scalar");
        Self { bound, ..self.builder.call_scalar(&operator, [self.into(), other]) }
    }
}

macro_rules! arithmetic {
    ($($trait:ident $name:ident |$other:ident| $bound:expr;)*) => {$(
        impl<'m, T: Into<Dim<'m>>> $trait<T> for Sym<'m> {
            type Output = Self;

            fn $name(self, other: T) -> Self {
                let $other: Dim = other.into();
                self.prim(stringify!($name), $other.into(), self.bound.and_then($bound))
            }
        }
    )*};
}

arithmetic! {
    Add add |other| |bound: i64| bound.checked_add(other.bound().ok()?);
    Mul mul |other| |bound: i64| bound.checked_mul(other.bound().ok().filter(|&factor| factor >= 0)?);
    // A size that is taken away may be 0.
    Sub sub |other| |bound: i64| other.bound().ok().and_then(|n| bound.checked_sub(if other.is_sym() { 0 } else { n }));
}

impl<'m> Var<'m> {
    /// The present size of an axis.
    pub fn sym_size(self, axis: i64) -> Sym<'m> {
        let spec = self.spec();
        let axis = self.builder.check("sym_size", spec.axis(axis)).unwrap_or(0);
        let size = self.builder.call_scalar("aten::sym_size.int", args![self, axis]);
        size.at_most(spec.shape.get(axis).copied().unwrap_or(0))
    }

    /// The first element.
    pub fn item(self) -> Sym<'m> {
        self.builder.call_scalar("aten::_local_scalar_dense", args![self])
    }
}
