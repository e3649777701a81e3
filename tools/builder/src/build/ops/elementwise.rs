//! Operators that work element by element.

use pteron_terms::broadcast;
use std::ops::{Add, Div, Mul, Neg, Sub};

use pteron_runtime::{DType, DimOrder, Result, ensure};

use super::result;
use crate::{Arg, Spec, Var, args};

/// The right side of `+ - * /` or of a comparison.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Operand<'m> {
    /// A tensor, which is broadcast.
    Tensor(Var<'m>),
    /// An integer.
    Int(i64),
    /// A float.
    Double(f64),
}

macro_rules! operands {
    ($($rust:ty => $kind:ident),*) => {$(
        impl<'m> From<$rust> for Operand<'m> {
            fn from(value: $rust) -> Self {
                Self::$kind(value.into())
            }
        }
    )*};
}

operands!(Var<'m> => Tensor, i64 => Int, i32 => Int, f64 => Double);

macro_rules! unary {
    ($dtype:expr; $($name:ident)*) => {$(
        #[doc = concat!("`torch.", stringify!($name), "`.")]
        pub fn $name(self) -> Self {
            let out = self.spec().with_dtype($dtype(self.dtype()));
            self.builder.call(concat!("aten::", stringify!($name), ".out"), args![self], out)
        }
    )*};
}

macro_rules! comparisons {
    ($($name:ident)*) => {$(
        #[doc = concat!("`torch.", stringify!($name), "`.")]
        pub fn $name(self, other: impl Into<Operand<'m>>) -> Self {
            self.binary(stringify!($name), "Tensor_out", other.into(), None, |_| DType::Bool)
        }
    )*};
}

impl<'m> Var<'m> {
    unary!(std::convert::identity; abs ceil floor relu);
    unary!(floating; cos erf exp log rsqrt sigmoid sin sqrt tanh);
    comparisons!(eq ne lt le gt ge);

    /// The exact GELU.
    pub fn gelu(self) -> Self {
        self.builder.call("aten::gelu.out", args![self, "none"], self.spec())
    }

    /// Clamps to `min..=max`. ReLU6 is `hardtanh(0.0, 6.0)`.
    pub fn hardtanh(self, min: f64, max: f64) -> Self {
        self.builder.call("aten::hardtanh.out", args![self, min, max], self.spec())
    }

    /// The larger of each pair.
    pub fn maximum(self, other: Self) -> Self {
        self.binary("maximum", "out", other.into(), None, |dtype| dtype)
    }

    /// The smaller of each pair.
    pub fn minimum(self, other: Self) -> Self {
        self.binary("minimum", "out", other.into(), None, |dtype| dtype)
    }

    /// `torch.where(self, when_true, when_false)`.
    pub fn choose(self, when_true: Self, when_false: Self) -> Self {
        self.builder.attempt("where", || {
            let shape = broadcast(&self.shape(), &broadcast(&when_true.shape(), &when_false.shape())?)?;
            let out = result(&[when_true, when_false, self], shape)
                .with_dtype(when_true.spec().promote(&when_false.spec()));
            Ok(self.builder.call("aten::where.self_out", args![self, when_true, when_false], out))
        })
    }

    /// Converts to another dtype.
    pub fn to(self, dtype: DType) -> Self {
        self.convert(self.spec().with_dtype(dtype))
    }

    /// The same values, laid out in another order.
    pub fn to_dim_order(self, order: DimOrder) -> Self {
        self.convert(self.spec().with_dim_order(order))
    }

    /// A copy, as `torch.clone` makes.
    pub fn copy(self) -> Self {
        self.builder.call("aten::clone.out", args![self, ()], self.spec())
    }

    /// Overwrites this tensor, as `copy_` does. It is how state changes.
    pub fn assign(self, source: Self) {
        self.builder.attempt("assign", || {
            let (to, from) = (self.shape(), source.shape());
            ensure!(broadcast(&to, &from)? == to, "shape {from:?} does not fit in {to:?}");
            self.builder.call_raw("aten::copy_", args![self, source, false, self]);
            Ok(self)
        });
    }

    fn convert(self, out: Spec) -> Self {
        let order: Vec<usize> = out.dim_order.axes(out.shape.len()).collect();
        self.builder.call("dim_order_ops::_to_dim_order_copy.out", args![self, false, order], out)
    }

    fn binary(
        self,
        name: &str,
        tensor_overload: &str,
        other: Operand<'m>,
        alpha: Option<i64>,
        dtype: fn(DType) -> DType,
    ) -> Self {
        self.builder.attempt(name, || {
            let (spec, own) = (self.spec(), self.dtype());
            let (overload, other, out, promoted): (_, Arg, _, _) = match other {
                Operand::Tensor(other) => {
                    let shape = broadcast(&spec.shape, &other.shape())?;
                    let like = if spec.shape.len() == shape.len() { [self, other] } else { [other, self] };
                    (tensor_overload, other.into(), result(&like, shape), spec.promote(&other.spec()))
                }
                Operand::Int(int) if own == DType::Bool => ("Scalar_out", int.into(), spec, DType::I64),
                Operand::Int(int) => ("Scalar_out", int.into(), spec, own),
                Operand::Double(double) => ("Scalar_out", double.into(), spec, floating(own)),
            };
            let args = [self.into(), other].into_iter().chain(alpha.map(Arg::from));
            Ok(self.builder.call(&format!("aten::{name}.{overload}"), args, out.with_dtype(dtype(promoted))))
        })
    }
}

macro_rules! arithmetic {
    ($($trait:ident $name:ident $alpha:expr, $dtype:expr;)*) => {$(
        impl<'m, T: Into<Operand<'m>>> $trait<T> for Var<'m> {
            type Output = Self;

            fn $name(self, other: T) -> Self {
                self.binary(stringify!($name), "out", other.into(), $alpha, $dtype)
            }
        }
    )*};
}

arithmetic! {
    Add add Some(1), |dtype| dtype;
    Sub sub Some(1), |dtype| dtype;
    Mul mul None, |dtype| dtype;
    Div div None, floating;
}

impl Neg for Var<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.builder.call("aten::neg.out", args![self], self.spec())
    }
}

pub(super) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = broadcast::by_rank(a, b);
    let mut shape = long.to_vec();
    let fits = broadcast::widen(&mut shape, short, broadcast::size).is_some();
    ensure!(fits, "shapes {a:?} and {b:?} do not broadcast");
    Ok(shape)
}

fn floating(dtype: DType) -> DType {
    if dtype.is_float() || dtype.is_complex() { dtype } else { DType::F32 }
}
