//! The types that a kernel's parameters can have.

use core::cell::Cell;
use core::ops::{Deref, DerefMut};

use crate::plan::{Access, Operand};
use crate::{
    Args, DType, OptionalTensorList, Result, Scalar, Tensor, TensorList, TensorListMut, TensorMut, bail,
    error,
};

/// One parameter of a kernel's signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Param {
    /// What it takes.
    pub kind: ParamKind,
    /// Whether it also takes None.
    pub optional: bool,
}

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParamKind {
    /// Declared as [`Tensor`].
    Tensor,
    /// Declared as [`TensorMut`].
    TensorMut,
    /// Declared as [`InPlace`].
    InPlace,
    /// Declared as [`TensorList`].
    TensorList,
    /// Declared as [`OptionalTensorList`].
    OptionalTensorList,
    /// Declared as [`TensorListMut`].
    TensorListMut,
    /// Declared as [`Scalar`].
    Scalar,
    /// Declared as [`ScalarOut`].
    ScalarOut,
    /// Declared as `i64`.
    Int,
    /// Declared as `f64`.
    Double,
    /// Declared as `bool`.
    Bool,
    /// Declared as [`DType`].
    DType,
    /// Declared as `&str`.
    Text,
    /// Declared as `&[i64]`.
    Ints,
    /// Declared as `&[f64]`.
    Doubles,
    /// Declared as `&[bool]`.
    Bools,
    /// Declared as [`Ignored`].
    Ignored,
}

impl Param {
    #[doc(hidden)]
    pub const fn new(kind: ParamKind, optional: bool) -> Self {
        Self { kind, optional }
    }
}

impl ParamKind {
    pub(crate) fn access(self) -> Access {
        match self {
            Self::TensorMut | Self::TensorListMut | Self::ScalarOut => Access::Write,
            Self::InPlace => Access::Update,
            _ => Access::Read,
        }
    }
}

/// A type that a kernel function can take.
///
/// | Schema | Rust |
/// |---|---|
/// | `Tensor`, `Tensor[]`, `Tensor?[]` | [`Tensor`], [`TensorList`], [`OptionalTensorList`] |
/// | `Tensor(a!) out`, `Tensor(a!)[] out` | [`TensorMut`], [`TensorListMut`] |
/// | `Tensor(a!) self`, or any input that is mutated | [`InPlace`] |
/// | `Scalar`, `int`, `float`, `bool`, `ScalarType`, `str` | [`Scalar`], `i64`, `f64`, `bool`, [`DType`], `&str` |
/// | `int[]`, `float[]`, `bool[]` | `&[i64]`, `&[f64]`, `&[bool]` |
/// | `T?` | `Option<T>` |
/// | A scalar result | [`ScalarOut`] |
/// | Anything that is not needed | [`Ignored`] |
pub trait Parameter {
    #[doc(hidden)]
    const PARAM: Param;
    #[doc(hidden)]
    type Borrowed<'a>;
    #[doc(hidden)]
    fn take<'a>(args: &mut Args<'a>, index: usize) -> Result<Self::Borrowed<'a>>;
}

/// A tensor that a kernel reads and updates. It keeps its contents, and is never copied.
pub struct InPlace<'a>(TensorMut<'a>);

impl<'a> Deref for InPlace<'a> {
    type Target = TensorMut<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for InPlace<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Where a kernel puts a result that is not a tensor.
pub struct ScalarOut<'a>(pub(crate) &'a Cell<Option<Scalar>>);

impl ScalarOut<'_> {
    /// Sets the result.
    #[inline]
    pub fn set(self, value: Scalar) {
        self.0.set(Some(value));
    }
}

/// An argument of any kind that the kernel does not look at.
pub struct Ignored;

impl<T: Parameter> Parameter for Option<T> {
    const PARAM: Param = Param { optional: true, ..T::PARAM };
    type Borrowed<'a> = Option<T::Borrowed<'a>>;

    #[inline]
    fn take<'a>(args: &mut Args<'a>, index: usize) -> Result<Self::Borrowed<'a>> {
        if args.is_none(index) { Ok(None) } else { T::take(args, index).map(Some) }
    }
}

// These come back in registers, so a call costs less than a copy in each of hundreds of kernels.

#[inline(never)]
fn int(args: &Args, index: usize) -> Result<i64> {
    match args.scalar(index)? {
        Scalar::Double(_) => bail!("argument {index} is a float, not an integer"),
        whole => Ok(whole.to_i64()),
    }
}

#[inline(never)]
fn double(args: &Args, index: usize) -> Result<f64> {
    Ok(args.scalar(index)?.to_f64())
}

#[inline(never)]
fn ints<'a>(args: &Args<'a>, index: usize) -> Result<&'a [i64]> {
    args.ints(index)
}

macro_rules! parameters {
    ($($kind:ident: $rust:ty, $borrowed:ty, |$args:pat_param, $index:pat_param| $take:expr;)*) => {$(
        impl Parameter for $rust {
            const PARAM: Param = Param { kind: ParamKind::$kind, optional: false };
            type Borrowed<'a> = $borrowed;

            #[inline(always)]
            fn take<'a>($args: &mut Args<'a>, $index: usize) -> Result<$borrowed> {
                $take
            }
        }
    )*};
}

parameters! {
    Tensor: Tensor<'_>, Tensor<'a>, |args, i| args.tensor(i);
    TensorMut: TensorMut<'_>, TensorMut<'a>, |args, i| args.output(i);
    InPlace: InPlace<'_>, InPlace<'a>, |args, i| args.output(i).map(InPlace);
    TensorList: TensorList<'_>, TensorList<'a>, |args, i| args.tensors(i);
    OptionalTensorList: OptionalTensorList<'_>, OptionalTensorList<'a>, |args, i| args.optional_tensors(i);
    TensorListMut: TensorListMut<'_>, TensorListMut<'a>, |args, i| args.outputs(i);
    Scalar: Scalar, Scalar, |args, i| args.scalar(i);
    ScalarOut: ScalarOut<'_>, ScalarOut<'a>, |args, i| args.scalar_output(i);
    Double: f64, f64, |args, i| double(args, i);
    Bool: bool, bool, |args, i| Ok(double(args, i)? != 0.0);
    Ints: &[i64], &'a [i64], |args, i| ints(args, i);
    Ignored: Ignored, Ignored, |_, _| Ok(Ignored);
    Int: i64, i64, |args, i| int(args, i);
    DType: DType, DType, |args, i| {
        let code = args.scalar(i)?.to_i64();
        DType::from_code(code).ok_or_else(|| error!(Unsupported, "{code} is not a known dtype"))
    };
    Text: &str, &'a str, |args, i| match args.operand(i)? {
        Operand::Text(text) => Ok(text),
        _ => Err(args.mismatch(i, "a string")),
    };
    Doubles: &[f64], &'a [f64], |args, i| match args.operand(i)? {
        Operand::Doubles(items) => Ok(items),
        _ => Err(args.mismatch(i, "a list of floats")),
    };
    Bools: &[bool], &'a [bool], |args, i| match args.operand(i)? {
        Operand::Bools(items) => Ok(items),
        _ => Err(args.mismatch(i, "a list of bools")),
    };
}
