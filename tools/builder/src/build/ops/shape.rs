//! Operators that rearrange elements.

use pteron_runtime::{DimOrder, Result, Shape, element_count, ensure};

use super::elementwise::broadcast;
use super::result;
use crate::build::draft::Role;
use crate::model::Data;
use crate::{Dim, MethodBuilder, Spec, Var, args};

impl<'m> Var<'m> {
    /// The same bytes in another shape. One size may be -1.
    ///
    /// As in exported files, a static view of a planned or constant tensor takes no instruction.
    pub fn view(self, sizes: impl IntoIterator<Item = impl Into<Dim<'m>>>) -> Self {
        let sizes: Vec<Dim> = sizes.into_iter().map(Into::into).collect();
        self.builder.attempt("view", || {
            let (base, out) = (self.row_major(), self.viewed(&sizes)?);
            if out.dynamic || !self.builder.0.borrow().has_fixed_place(base.index) {
                return Ok(base.et_view(sizes));
            }
            Ok(self.builder.tensor(out, Role::StaticView(base.index), Data::None))
        })
    }

    /// Like [`view`](Self::view), but always through an `et_view` instruction.
    pub fn et_view(self, sizes: impl IntoIterator<Item = impl Into<Dim<'m>>>) -> Self {
        let sizes: Vec<Dim> = sizes.into_iter().map(Into::into).collect();
        self.builder.attempt("view", || {
            let base = self.row_major();
            let view = self.builder.tensor(self.viewed(&sizes)?, Role::View(base.index), Data::None);
            self.builder.call_raw("executorch_prim::et_view.default", args![base, sizes, view]);
            Ok(view)
        })
    }

    /// Like [`view`](Self::view), but into bytes of its own.
    pub fn view_copy(self, sizes: impl IntoIterator<Item = impl Into<Dim<'m>>>) -> Self {
        let sizes: Vec<Dim> = sizes.into_iter().map(Into::into).collect();
        self.builder.attempt("view", || {
            let out = self.viewed(&sizes)?;
            Ok(self.builder.call("aten::view_copy.out", args![self.row_major(), sizes], out))
        })
    }

    /// Axis `i` of the result is axis `axes[i]`.
    pub fn permute(self, axes: impl AsRef<[i64]>) -> Self {
        self.builder.attempt("permute", || {
            let (spec, given) = (self.spec(), axes.as_ref());
            let axes = given.iter().map(|&axis| spec.axis(axis)).collect::<Result<Vec<_>>>()?;
            let valid = axes.len() == spec.shape.len() && DimOrder::new(axes.iter().copied()).is_some();
            ensure!(valid, "{given:?} does not list each axis of {:?} once", spec.shape);
            let out = result(&[self], axes.iter().map(|&axis| spec.shape[axis]).collect());
            Ok(self.builder.call("aten::permute_copy.out", args![self, axes], out))
        })
    }

    /// Swaps two axes.
    pub fn transpose(self, first: i64, second: i64) -> Self {
        self.builder.attempt("transpose", || {
            let spec = self.spec();
            let mut axes: Vec<i64> = (0..spec.shape.len() as i64).collect();
            axes.swap(spec.axis(first)?, spec.axis(second)?);
            Ok(self.permute(axes))
        })
    }

    /// Python's `[start:end]` along an axis.
    pub fn slice(self, axis: i64, start: i64, end: i64) -> Self {
        self.builder.attempt("slice", || {
            let (axis, mut shape) = (self.spec().axis(axis)?, self.shape());
            let size = shape[axis] as i64;
            let clamp = |at: i64| (if at < 0 { at + size } else { at }).clamp(0, size);
            // Counted from the end, a start moves down as a dynamic axis shrinks, and the slice can grow.
            let can_grow = self.spec().dynamic && start < 0 && end >= 0;
            let len =
                if can_grow { clamp(end).min(start.saturating_neg()) } else { clamp(end) - clamp(start) };
            shape[axis] = len.max(0) as usize;
            let args = args![self, axis, start, end, 1];
            Ok(self.builder.call("aten::slice_copy.Tensor_out", args, result(&[self], shape)))
        })
    }

    /// One position along an axis, which is dropped.
    pub fn select(self, axis: i64, index: impl Into<Dim<'m>>) -> Self {
        self.builder.attempt("select", || {
            let (axis, mut shape, index) = (self.spec().axis(axis)?, self.shape(), index.into());
            let size = shape.remove(axis) as i64;
            if let Dim::Fixed(index) = index {
                ensure!((-size..size).contains(&index), "index {index} is out of range for size {size}");
            }
            Ok(self.builder.call(
                "aten::select_copy.int_out",
                args![self, axis, index],
                result(&[self], shape),
            ))
        })
    }

    /// Cuts an axis into pieces of these sizes.
    pub fn split(self, sizes: &[usize], axis: i64) -> Vec<Self> {
        let spec = self.spec();
        let fits = spec.axis(axis).and_then(|at| {
            let total = sizes.iter().try_fold(0, |total: usize, &size| total.checked_add(size));
            ensure!(total == Some(spec.shape[at]), "sizes {sizes:?} do not add up to {}", spec.shape[at]);
            Ok(at)
        });
        let Some(axis) = self.builder.check("split", fits) else { return vec![self; sizes.len()] };
        let piece = |&size: &usize| {
            let mut piece = spec.clone();
            piece.shape[axis] = size;
            piece
        };
        self.builder.call_list(
            "aten::split_with_sizes_copy.out",
            args![self, sizes, axis],
            sizes.iter().map(piece),
        )
    }

    /// Broadcasts to a shape.
    pub fn expand(self, shape: &[usize]) -> Self {
        self.builder.attempt("expand", || {
            ensure!(broadcast(&self.shape(), shape)? == shape, "{:?} is larger than {shape:?}", self.shape());
            Ok(self.builder.call(
                "aten::expand_copy.out",
                args![self, shape, false],
                result(&[self], shape.into()),
            ))
        })
    }

    /// Tiles the tensor, this many times along each axis.
    pub fn repeat(self, times: &[usize]) -> Self {
        self.builder.attempt("repeat", || {
            let (sizes, mut shape) = (self.shape(), times.to_vec());
            ensure!(times.len() >= sizes.len(), "{times:?} is shorter than shape {sizes:?}");
            shape.iter_mut().rev().zip(sizes.iter().rev()).for_each(|(n, size)| *n = n.saturating_mul(*size));
            Ok(self.builder.call("aten::repeat.out", args![self, times], result(&[self], shape)))
        })
    }

    fn row_major(self) -> Self {
        let spec = self.spec();
        if spec.dim_order == DimOrder::CONTIGUOUS { self } else { self.to_dim_order(DimOrder::CONTIGUOUS) }
    }

    fn viewed(self, sizes: &[Dim]) -> Result<Spec> {
        let bounds = sizes.iter().map(|size| size.bound()).collect::<Result<Vec<_>>>()?;
        let spec = self.spec();
        let shape = Shape::of_view(&bounds, element_count(&spec.shape).unwrap_or(0))?;
        let dynamic = spec.dynamic || sizes.iter().any(|size| size.is_sym());
        Ok(Spec { dynamic, ..Spec::new(spec.dtype, &*shape) })
    }
}

impl MethodBuilder {
    /// Joins tensors of one dtype along an axis.
    pub fn cat<'m>(&'m self, tensors: &[Var<'m>], axis: i64) -> Var<'m> {
        self.attempt("cat", || {
            ensure!(!tensors.is_empty(), "it needs at least one tensor");
            let first = tensors[0].spec();
            let (axis, mut shape) = (first.axis(axis)?, first.shape.clone());
            for next in tensors[1..].iter().map(|tensor| tensor.spec()) {
                let fits = next.shape.len() == shape.len()
                    && (0..shape.len()).all(|at| at == axis || next.shape[at] == shape[at]);
                ensure!(fits, "shapes {:?} and {:?} differ outside axis {axis}", first.shape, next.shape);
                ensure!(next.dtype == first.dtype, "it joins {} and {}", first.dtype, next.dtype);
                shape[axis] = shape[axis].saturating_add(next.shape[axis]);
            }
            Ok(self.call("aten::cat.out", args![tensors, axis], result(tensors, shape)))
        })
    }
}
