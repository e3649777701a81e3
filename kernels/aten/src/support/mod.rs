//! What all operators share. Dtypes and dim orders are dealt with here, so that kernels see plain slices.

/// Lists a file's operators, as `"name" => function`.
///
/// An attribute such as `#[costly]` before a name calls that method of [`Kernel`](pteron_runtime::Kernel).
macro_rules! kernels {
    ($($(#[$property:ident $(($($argument:literal),+))?])* $name:literal => $function:expr),+ $(,)?) => {
        pub(super) const KERNELS: &[pteron_runtime::Kernel] =
            &[$(pteron_runtime::kernel!($name, $function).standard()$(.$property($($($argument),+)?))*),+];
    };
}

/// Declares a folder's files of operators.
macro_rules! family {
    ($($file:ident),+) => {
        pub(crate) const FAMILY: &[&[pteron_runtime::Kernel]] = &[$($file::KERNELS),+];
    };
}

/// Calls `function::<T>(arguments)`, where `T` is the one of the listed types that `dtype` is computed in.
macro_rules! dispatch {
    ($dtype:expr, $($lane:ident)|+, $function:ident $arguments:tt) => {{
        let dtype = $dtype;
        match lane_among(dtype, &[$($lane::DTYPE),+]) {
            $($lane::DTYPE => $function::<$lane> $arguments,)+
            _ => Err(unsupported(dtype)),
        }
    }};
}

mod axes;
pub mod blocks;
mod convert;
mod copy;
mod float8;
pub mod gemm;
mod number;
pub mod remap;
mod stage;
mod tasks;
mod view;
mod walk;
pub mod window;

/// The names that nearly every operator needs.
pub mod prelude {
    pub use num_traits::Float;
    pub use pteron_compute::{self as compute, Isa};
    pub use pteron_runtime::{
        Context, DType, Ignored, InPlace, MAX_RANK, Parallel, Result, Scalar, Serial, Shape, Tensor,
        TensorMut, bail, ensure, error,
    };

    pub use super::axes::{
        AxisSet, ShapeExt, axis_of, broadcast, position, same, shape_of, size_of_arg, volume,
    };
    pub use super::convert::{cast, cast_mut, convert, round_to};
    pub use super::copy::{assign, copy, fill, is_plain_copy, repeat, reshape};
    pub use super::number::{Complex, Flag, Kind, Number, Real, lane_among, lane_of, unsupported};
    pub use super::stage::{Values, read, read_indices, read_optional, write};
    pub use super::tasks::for_rows;
    pub use super::view::{Strided, View, ViewMut, view, view_mut};
    pub use super::walk::Walk;
    pub(crate) use super::walk::by_width;
}
