//! The prim operators, with which programs compute shapes and drive loops.

mod scalar;
mod tensor;

use core::cmp::Ordering;

use scalar::{arithmetic, compare, floor_divide, remainder, select, to_int};

use crate::{Context, Kernel, Scalar, ScalarOut, Tensor, TensorMut, kernel};

pub(crate) const VIEW: &str = "executorch_prim::et_view.default";
/// The operator that puts the result of one turn of a loop into its row.
pub const COPY_ROW: &str = "executorch_prim::et_copy_index.tensor";

/// A move between tensors of different dim orders.
pub(crate) const COPY: Kernel =
    kernel!("move", |_: &mut Context, source: Tensor, mut target: TensorMut| target.copy_from(&source));

/// Declares an operator from scalars to a scalar.
macro_rules! scalar {
    ($name:literal, |$($arg:ident),+| $result:expr) => {
        kernel!(concat!("executorch_prim::", $name), |_: &mut Context, $($arg: Scalar,)+ out: ScalarOut| {
            out.set($result);
            Ok(())
        })
        .standard()
    };
}

/// Every prim operator. As a constant, they would be compiled again in each crate that names it.
pub static KERNELS: &[Kernel] = &[
    kernel!("aten::sym_size.int", tensor::size).standard().blind_to_zero_signs(),
    kernel!("aten::sym_numel", tensor::numel).standard().blind_to_zero_signs(),
    kernel!("aten::_local_scalar_dense", tensor::first_element).standard(),
    kernel!(VIEW, tensor::view_copy).standard(),
    kernel!(COPY_ROW, tensor::copy_row).standard(),
    scalar!("add.Scalar", |a, b| arithmetic(a, "+", b, i64::checked_add, |a, b| a + b)?),
    scalar!("sub.Scalar", |a, b| arithmetic(a, "-", b, i64::checked_sub, |a, b| a - b)?),
    scalar!("mul.Scalar", |a, b| arithmetic(a, "*", b, i64::checked_mul, |a, b| a * b)?),
    scalar!("neg.Scalar", |a| arithmetic(Scalar::Int(-1), "*", a, i64::checked_mul, |a, b| a * b)?),
    scalar!("truediv.Scalar", |a, b| Scalar::Double(a.to_f64() / b.to_f64())),
    scalar!("floordiv.Scalar", |a, b| floor_divide(a, b)?),
    // Unlike its namesake, this overload truncates.
    scalar!("floordiv.int", |a, b| arithmetic(a, "/", b, i64::checked_div, |a, b| libm::trunc(a / b))?),
    scalar!("mod.Scalar", |a, b| remainder(a, b)?),
    scalar!("mod.int", |a, b| remainder(a, b)?),
    scalar!("eq.Scalar", |a, b| compare(a, b, Ordering::is_eq)),
    scalar!("gt.Scalar", |a, b| compare(a, b, Ordering::is_gt)),
    scalar!("lt.Scalar", |a, b| compare(a, b, Ordering::is_lt)),
    scalar!("ge.Scalar", |a, b| compare(a, b, Ordering::is_ge)),
    scalar!("le.Scalar", |a, b| compare(a, b, Ordering::is_le)),
    scalar!("sym_max.Scalar", |a, b| arithmetic(a, "max", b, |a, b| Some(a.max(b)), f64::max)?),
    scalar!("sym_min.Scalar", |a, b| arithmetic(a, "min", b, |a, b| Some(a.min(b)), f64::min)?),
    scalar!("sym_float.Scalar", |a| Scalar::Double(a.to_f64())),
    scalar!("sym_int.Scalar", |a| to_int(a, libm::trunc)?),
    scalar!("trunc.Scalar", |a| to_int(a, libm::trunc)?),
    scalar!("ceil.Scalar", |a| to_int(a, libm::ceil)?),
    scalar!("round.Scalar", |a| to_int(a, libm::rint)?),
    scalar!("sym_not.Scalar", |a| select(a, Scalar::Bool(false), Scalar::Bool(true))),
    scalar!("sym_ite.Scalar", |condition, a, b| select(condition, a, b)),
];
