//! Operators that work on each element by itself, with broadcasting.

/// Computes `out` from the [`Operand`]s in `[a, b]`, which are first cast to `dtype`.
///
/// Each arm names lanes and gives the result in terms of the same names, which there stand for elements. Without
/// an arm for f32, floats are computed in f64; without one for `Flag`, bools are computed in i64.
macro_rules! map {
    ($cx:expr, $operands:tt as $dtype:expr => $out:expr; $($($lane:ident)|+ => $value:expr),+ $(,)?) => {{
        let dtype = $dtype;
        match lane_among(dtype, &[$($($lane::DTYPE,)+)+]) {
            $($($lane::DTYPE => apply::<$lane, _, _>($cx, &$operands, dtype, $out, |$operands| $value),)+)+
            _ => Err(unsupported(dtype)),
        }
    }};
}

/// A kernel of one tensor, with arms as in [`map!`]. A SIMD routine named first serves f32 and narrower.
macro_rules! unary {
    ($(Unary::$simd:ident,)? |$x:ident| $($($lane:ident)|+ => $value:expr),+ $(,)?) => {
        |cx: &mut Context, x: Tensor, mut out: TensorMut| {
            $(if lane_of(out.dtype()) == DType::F32 {
                return simd_unary(cx, Unary::$simd, &x, &mut out);
            })?
            let $x = Operand::from(&x);
            map!(cx, [$x] as out.dtype() => &mut out; $($($lane)|+ => $value),+)
        }
    };
}

/// A kernel that passes two tensors or scalars to `function` as [`Operand`]s, and then any other parameters.
///
/// The commonest operators add `tiny => function`, perhaps with a condition, for [`prelude::tiny`].
macro_rules! binary {
    ($function:ident($A:ty, $B:ty $(, $name:ident: $Extra:ty)*) $(, tiny $(if $when:expr)? => $tiny:expr)?) => {
        |cx: &mut Context, a: $A, b: $B, $($name: $Extra,)* mut out: TensorMut| {
            $(if $($when &&)? tiny(&a, &b, &mut out, $tiny) {
                return Ok(());
            })?
            $function(cx, Operand::from(&a), Operand::from(&b), $($name,)* &mut out)
        }
    };
}

mod activation;
mod arithmetic;
mod bitwise;
mod chunks;
mod compare;
mod division;
mod driver;
mod operand;
mod select;
mod simd;
mod unary;

family!(activation, arithmetic, bitwise, compare, division, select, unary);

pub(crate) mod prelude {
    pub use pteron_compute::{Binary, Unary};

    pub use super::driver::{apply, tiny};
    pub use super::operand::{Operand, promote};
    pub use super::simd::{simd_binary, simd_unary};
    pub use crate::support::prelude::*;
}
