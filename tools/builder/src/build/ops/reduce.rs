//! Operators that work along axes.

use pteron_runtime::{DType, Result};

use super::result;
use crate::{Spec, Var, args};

impl Var<'_> {
    /// The sum over these axes, or over all if there are none.
    pub fn sum(self, axes: &[i64], keep_axes: bool) -> Self {
        self.builder.attempt("sum", || {
            let dtype = Some(self.dtype()).filter(|d| d.is_float() || d.is_complex()).unwrap_or(DType::I64);
            let out = self.reduced(axes, keep_axes)?.with_dtype(dtype);
            Ok(self.builder.call("aten::sum.IntList_out", args![self, axes, keep_axes, ()], out))
        })
    }

    /// The mean over these axes, or over all if there are none.
    pub fn mean(self, axes: &[i64], keep_axes: bool) -> Self {
        self.builder.attempt("mean", || {
            let out = self.reduced(axes, keep_axes)?;
            Ok(self.builder.call("aten::mean.out", args![self, axes, keep_axes, ()], out))
        })
    }

    /// The maximum over these axes, or over all if there are none.
    pub fn amax(self, axes: &[i64], keep_axes: bool) -> Self {
        self.builder.attempt("amax", || {
            Ok(self.builder.call(
                "aten::amax.out",
                args![self, axes, keep_axes],
                self.reduced(axes, keep_axes)?,
            ))
        })
    }

    /// The softmax along an axis.
    pub fn softmax(self, axis: i64) -> Self {
        self.builder.attempt("softmax", || {
            Ok(self.builder.call(
                "aten::_softmax.out",
                args![self, self.spec().axis(axis)?, false],
                self.spec(),
            ))
        })
    }

    fn reduced(self, axes: &[i64], keep_axes: bool) -> Result<Spec> {
        let spec = self.spec();
        let axes = axes.iter().map(|&axis| spec.axis(axis)).collect::<Result<Vec<_>>>()?;
        let sizes = spec.shape.iter().enumerate().filter_map(|(axis, &size)| {
            if axes.is_empty() || axes.contains(&axis) { keep_axes.then_some(1) } else { Some(size) }
        });
        Ok(result(&[self], sizes.collect()))
    }
}
