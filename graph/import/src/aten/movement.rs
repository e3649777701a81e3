//! Operators that only rearrange elements.

use std::ops::Range;

use pteron_graph::{Constant, Dim, Extent, Op, Pad, Size, Slice, ValueId};
use pteron_runtime::Scalar;

use super::{Instruction, position};

/// The sizes of a view's or an expansion's result, as far as they are known at load. Those given as -1 are unknown,
/// unless the plan has the result static.
pub(crate) fn planned_sizes(sizes: &[Size], bounds: &[usize], is_dynamic: bool) -> Option<Vec<Dim>> {
    let dim = |(&size, &bound): (&Size, &usize)| match size {
        Size::Scalar(scalar) => Some(Dim { bound, extent: Extent::Scalar(scalar) }),
        Size::Fixed(-1) if is_dynamic => Some(Dim::unknown(bound)),
        Size::Fixed(size) => (size == -1 || usize::try_from(size) == Ok(bound)).then(|| Dim::fixed(bound)),
    };
    (sizes.len() == bounds.len()).then(|| sizes.iter().zip(bounds).map(dim).collect())?
}

impl Instruction<'_> {
    pub(super) fn view(&mut self, x: ValueId, sizes: &[Size]) -> Option<ValueId> {
        let planned = self.planned()?;
        // With two sizes left open, a view is an error even if the plan tells them.
        let is_clear = sizes.iter().filter(|size| matches!(size, Size::Fixed(-1))).count() <= 1;
        let sizes = planned_sizes(sizes, &planned.bounds(), planned.dynamic).filter(|_| is_clear)?;
        self.add(Op::Reshape(sizes), &[x])
    }

    pub(super) fn expand(&mut self, x: ValueId, sizes: &[Size]) -> Option<ValueId> {
        let (planned, from) = (self.planned()?, &self.graph[x]);
        let (mut dims, extra) =
            (planned_sizes(sizes, &planned.bounds(), true)?, sizes.len().checked_sub(from.rank())?);
        let mut repeats = false;
        for (axis, dim) in dims.iter_mut().enumerate() {
            let own = axis.checked_sub(extra);
            if dim.extent == Extent::Unknown {
                *dim = self.graph.size_of(x, own?);
            } else {
                // An axis that varies could drop to 1 and be repeated, unless it is known to have this very size.
                let own = own.map_or(Dim::ONE, |own| from.shape[own]);
                repeats |= own.bound != dim.bound || !own.stays_under(*dim);
            }
        }
        self.add(if repeats { Op::Broadcast(dims) } else { Op::Reshape(dims) }, &[x])
    }

    pub(super) fn unsqueeze(&mut self, x: ValueId, axis: i64) -> Option<ValueId> {
        let mut axes: Vec<_> = (0..self.graph[x].rank()).map(Some).collect();
        axes.insert(position(axis, axes.len() + 1)?, None);
        self.graph.regroup(x, axes).ok()
    }

    pub(super) fn squeeze(&mut self, x: ValueId, axes: &[i64]) -> Option<ValueId> {
        let (axes, shape) = (self.axes(x, axes)?, self.graph[x].bounds());
        let kept = (0..shape.len()).filter(|axis| shape[*axis] != 1 || !axes.contains(axis));
        self.graph.regroup(x, kept.map(Some)).ok()
    }

    pub(super) fn permute(&mut self, x: ValueId, axes: &[i64]) -> Option<ValueId> {
        let axes = self.axes(x, axes)?;
        self.graph.permute(x, &axes).ok()
    }

    pub(super) fn transpose(&mut self, x: ValueId, first: i64, second: i64) -> Option<ValueId> {
        let mut axes: Vec<usize> = (0..self.graph[x].rank()).collect();
        axes.swap(self.axis(x, first)?, self.axis(x, second)?);
        self.graph.permute(x, &axes).ok()
    }

    pub(super) fn slice(
        &mut self,
        x: ValueId,
        axis: i64,
        Range { start, end }: Range<i64>,
        step: i64,
    ) -> Option<ValueId> {
        self.add(
            Op::Slice(Slice { axis: self.axis(x, axis)?, start, end, step: step.try_into().ok()? }),
            &[x],
        )
    }

    /// One index of an axis, which is dropped. On an axis that varies, only a run can tell whether that index exists.
    pub(super) fn pick(&mut self, x: ValueId, axis: i64, index: i64) -> Option<ValueId> {
        let mut shape = self.fixed_shape(x)?;
        let start = position(index, shape.remove(self.axis(x, axis)?))? as i64;
        let row = self.slice(x, axis, start..start + 1, 1)?;
        self.graph.reshape(row, &shape).ok()
    }

    pub(super) fn split(&mut self, x: ValueId, sizes: &[i64], axis: i64) -> Option<Vec<ValueId>> {
        let len = self.fixed_shape(x)?[self.axis(x, axis)?];
        let total =
            sizes.iter().try_fold(0i64, |total, &size| total.checked_add(size).filter(|_| size >= 0))?;
        if sizes.len() != self.outputs.len() || total as u64 != len as u64 {
            return None;
        }
        let mut end = 0;
        let part = |&size: &i64| {
            end += size;
            self.slice(x, axis, end - size..end, 1)
        };
        sizes.iter().map(part).collect()
    }

    /// `amounts` has a pair for each of the last axes, the innermost first.
    pub(super) fn pad(&mut self, x: ValueId, amounts: &[i64], fill: Scalar) -> Option<ValueId> {
        let (pairs, []) = amounts.as_chunks::<2>() else { return None };
        let (mut sizes, rank) = (vec![[0; 2]; self.graph[x].rank()], self.graph[x].rank());
        for (index, pair) in pairs.iter().enumerate() {
            sizes[rank.checked_sub(index + 1)?] =
                [usize::try_from(pair[0]).ok()?, usize::try_from(pair[1]).ok()?];
        }
        let fill = Constant::of_number(fill, self.graph[x].dtype)?.uniform_element()?;
        self.add(Op::Pad(Pad { sizes, fill }), &[x])
    }

    fn axes(&self, x: ValueId, axes: &[i64]) -> Option<Vec<usize>> {
        axes.iter().map(|&axis| self.axis(x, axis)).collect()
    }
}
