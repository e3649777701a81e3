//! Short ways to add the commonest nodes and constants.

use pteron_runtime::{DType, Result, Scalar};

use crate::shapes::is_permutation;
use crate::{Constant, Dim, Extent, Graph, Op, ValueId};

impl Graph {
    /// An f32 constant of no axes.
    pub fn scalar(&mut self, value: f32) -> Result<ValueId> {
        self.constant(Constant::of_floats(&[value], &[])?)
    }

    /// What a constant of one element holds.
    pub fn element(&self, value: ValueId) -> Option<Scalar> {
        self[value].constant.as_deref().filter(|_| self[value].count() == 1)?.uniform_element()
    }

    /// The same, for a float of at most 32 bits.
    pub fn number(&self, value: ValueId) -> Option<f32> {
        self[value].constant.as_deref().filter(|_| self[value].count() == 1)?.uniform()
    }

    /// `value` with the given fixed shape.
    pub fn reshape(&mut self, value: ValueId, shape: &[usize]) -> Result<ValueId> {
        self.add(Op::Reshape(Dim::of_bounds(shape, false)), &[value])
    }

    /// `value` with axes of size 1 added or dropped: each of `axes` is one of its own, or else a new one.
    pub fn regroup(
        &mut self,
        value: ValueId,
        axes: impl IntoIterator<Item = Option<usize>>,
    ) -> Result<ValueId> {
        let shape = axes.into_iter().map(|axis| axis.map_or(Dim::ONE, |axis| self.size_of(value, axis)));
        self.add(Op::Reshape(shape.collect()), &[value])
    }

    /// How a reshape or a broadcast of `value` names the size of one of its axes.
    pub fn size_of(&self, value: ValueId, axis: usize) -> Dim {
        let dim = self[value].shape[axis];
        if dim.is_fixed() { dim } else { Dim { extent: Extent::Axis(axis), ..dim } }
    }

    /// `value` converted to `dtype`, if it has another.
    pub fn cast(&mut self, value: ValueId, dtype: DType) -> Result<ValueId> {
        if self[value].dtype == dtype { Ok(value) } else { self.add(Op::Cast(dtype), &[value]) }
    }

    /// The value whose axis `j` is axis `axes[j]` of `value`. Successive permutations merge.
    pub fn permute(&mut self, value: ValueId, axes: &[usize]) -> Result<ValueId> {
        let fits = axes.len() == self[value].rank() && is_permutation(axes);
        let (source, axes) = match self.made_by(value) {
            Some((Op::Permute(first), &[source])) if fits => {
                (source, axes.iter().map(|&a| first[a]).collect())
            }
            _ => (value, axes.to_vec()),
        };
        if fits && axes.is_sorted() { Ok(source) } else { self.add(Op::Permute(axes), &[source]) }
    }
}
