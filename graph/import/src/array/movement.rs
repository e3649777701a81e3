//! Operations that only rearrange elements.

use pteron_graph::{Constant, Dim, Op, Pad, Slice};
use pteron_runtime::{DType, MAX_RANK, Result, Scalar, bail, ensure, error};

use super::{Array, Int, Note, items, natural, position};

/// What padding is made of.
#[derive(Clone, Copy)]
pub(crate) enum Edge {
    Fill(Scalar),
    /// The mirror image, without the outermost element.
    Reflect,
    /// The outermost element.
    Replicate,
}

impl<'b> Array<'b> {
    /// With these sizes, of which one may be -1 for whatever is left.
    pub fn reshape(self, sizes: &[Int]) -> Result<Self> {
        ensure!(sizes.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        let fixed = sizes.iter().filter_map(Int::fixed).filter(|&size| size > 0);
        let most = (self.count() / fixed.fold(1usize, |all, size| all.saturating_mul(size as usize))).max(1);
        let dim = |size: &Int| match size.fixed() {
            Some(-1) => Ok(Dim::unknown(0)),
            Some(_) => self.b.dim(size),
            // No axis is longer than the elements allow, even if data decide its size.
            None => Ok(Dim {
                bound: self.b.bound(size).map_or(most, |bound| bound.min(most)),
                ..self.b.dim(size)?
            }),
        };
        self.op(Op::Reshape(sizes.iter().map(dim).collect::<Result<_>>()?))
    }

    pub fn reshape_to(self, shape: &[usize]) -> Result<Self> {
        let constant = self.b.graph.borrow()[self.id].constant.as_deref().cloned();
        let view = constant.as_ref().filter(|_| pteron_runtime::element_count(shape).is_some());
        match view.and_then(|constant| constant.with_view(constant.view().reshape(shape)?)) {
            Some(reshaped) => self.b.stored(reshaped),
            None if !self.is_dynamic() && self.bounds() == shape => Ok(self),
            None => self.op(Op::Reshape(Dim::of_bounds(shape, false))),
        }
    }

    /// With its first axes as they are, and these in place of the others.
    pub fn reshape_from(self, axis: usize, rest: &[usize]) -> Result<Self> {
        ensure!(axis <= self.rank(), InvalidFile, "a tensor of shape {:?} has too few axes", self.dims());
        let own = Vec::from_iter((0..axis).map(|axis| self.b.graph.borrow().size_of(self.id, axis)));
        self.op(Op::Reshape([own, Dim::of_bounds(rest, false)].concat()))
    }

    /// With the sizes that the payload says never vary known as such.
    pub fn with_fixed(self, sizes: &[Option<usize>]) -> Result<Self> {
        if !self.is_dynamic() || sizes.len() != self.rank() {
            return Ok(self);
        }
        let dim = |(axis, size): (usize, &Option<usize>)| {
            size.map_or(self.b.graph.borrow().size_of(self.id, axis), Dim::fixed)
        };
        let dims = sizes.iter().enumerate().map(dim).collect();
        self.op(Op::Reshape(dims))
    }

    /// With axes of size 1 added or dropped: each of `axes` is one of its own, or else a new one.
    pub fn regroup(self, axes: &[Option<usize>]) -> Result<Self> {
        ensure!(
            axes.iter().flatten().all(|&axis| axis < self.rank()),
            InvalidFile,
            "shape {:?} has too few axes",
            self.dims()
        );
        if self.is_dynamic() {
            self.b.spend(1)?;
            return Ok(self.b.array(self.b.graph.borrow_mut().regroup(self.id, axes.iter().copied())?));
        }
        let bounds = self.bounds();
        self.reshape_to(&Vec::from_iter(axes.iter().map(|axis| axis.map_or(1, |axis| bounds[axis]))))
    }

    /// With new axes at these positions of the result.
    pub fn unsqueeze(self, axes: &[i64]) -> Result<Self> {
        let rank = (self.rank() + axes.len()).min(MAX_RANK + 1);
        let new = axes.iter().map(|&axis| position(axis, rank)).collect::<Result<Vec<_>>>()?;
        let mut own = 0..;
        self.regroup(&Vec::from_iter(
            (0..rank).map(|axis| if new.contains(&axis) { None } else { own.next() }),
        ))
    }

    /// With new axes in front, until it has `rank`.
    pub fn with_rank(self, rank: usize) -> Result<Self> {
        let missing = rank.saturating_sub(self.rank());
        if missing == 0 {
            Ok(self)
        } else {
            self.regroup(&Vec::from_iter((0..rank).map(|axis| axis.checked_sub(missing))))
        }
    }

    /// Without those of these axes whose size is 1.
    pub fn squeeze(self, axes: &[usize]) -> Result<Self> {
        let kept =
            self.bounds().into_iter().enumerate().filter(|(axis, size)| *size != 1 || !axes.contains(axis));
        self.regroup(&Vec::from_iter(kept.map(|(axis, _)| Some(axis))))
    }

    pub fn axes(self, axes: &[i64]) -> Result<Vec<usize>> {
        ensure!(axes.len() <= MAX_RANK, InvalidFile, "it names {} axes", axes.len());
        axes.iter().map(|&axis| self.axis(axis)).collect()
    }

    pub fn permute(self, axes: &[usize]) -> Result<Self> {
        self.b.spend(1)?;
        Ok(self.b.array(self.b.graph.borrow_mut().permute(self.id, axes)?))
    }

    /// With one axis taken out and put elsewhere.
    pub fn move_axis(self, from: i64, to: i64) -> Result<Self> {
        let mut axes = Vec::from_iter(0..self.rank());
        let moved = axes.remove(self.axis(from)?);
        axes.insert(self.axis(to)?, moved);
        self.permute(&axes)
    }

    pub fn transposed(self) -> Result<Self> {
        self.move_axis(-1, -2)
    }

    /// Repeated to these sizes. One of -1 is the axis's own.
    pub fn broadcast(self, sizes: &[Int]) -> Result<Self> {
        ensure!(sizes.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        let (x, mut repeats) = (if self.rank() == 0 { self } else { self.with_rank(sizes.len())? }, false);
        let dim = |(axis, size): (usize, &Int)| {
            let own = x.dims().get(axis).copied();
            let dim = match own {
                Some(_) if size.fixed() == Some(-1) => return Ok(self.b.graph.borrow().size_of(x.id, axis)),
                // An axis that varies has a better bound than one that stands in for an unknown size.
                Some(own) if own.bound > 1 && size.fixed().is_none() => {
                    Dim { bound: own.bound, ..self.b.dim(size)? }
                }
                _ => self.b.dim(size)?,
            };
            repeats |= own.is_none_or(|own| own.bound != dim.bound || !own.stays_under(dim));
            Ok(dim)
        };
        let dims = sizes.iter().enumerate().map(dim).collect::<Result<Vec<_>>>()?;
        if repeats || dims.len() != x.rank() { x.op(Op::Broadcast(dims)) } else { Ok(x) }
    }

    /// Repeated to the shape of another.
    pub fn broadcast_like(self, other: Self) -> Result<Self> {
        self.broadcast(&other.sizes()?)
    }

    /// This number, in its shape.
    pub fn filled(self, number: Scalar, dtype: DType) -> Result<Self> {
        self.op(Op::Fill(number, super::working(dtype)))
    }

    /// The whole of it, so many times along each of its last axes.
    pub fn tile(self, counts: &[Int]) -> Result<Self> {
        ensure!(counts.len() <= MAX_RANK, Unsupported, "a tensor may have at most {MAX_RANK} axes");
        let x = self.with_rank(counts.len())?;
        let counts = [vec![1i64.into(); x.rank() - counts.len()], counts.into()].concat();
        let mut pairs = counts.iter().zip(x.dims());
        if pairs.all(|(count, dim)| count.fixed() == Some(1) || dim == Dim::ONE) {
            let size =
                |(count, dim): (&Int, Dim)| if dim == Dim::ONE { count.clone() } else { (-1i64).into() };
            ensure!(
                counts.iter().all(|count| count.fixed().is_none_or(|count| count >= 0)),
                InvalidFile,
                "a count is negative"
            );
            return x.broadcast(&Vec::from_iter(counts.iter().zip(x.dims()).map(size)));
        }
        let dim = |(count, dim): (&Int, Dim)| {
            let count = self.b.dim(count)?;
            let bound = count.bound.saturating_mul(dim.bound);
            Ok(if count.is_fixed() { dim.becomes(bound) } else { Dim::unknown(bound) })
        };
        x.map_to(
            "repeat.out",
            &items![&counts[..]],
            counts.iter().zip(x.dims()).map(dim).collect::<Result<_>>()?,
        )
    }

    /// Each element so many times in a row along an axis.
    pub fn repeat(self, axis: usize, count: &Int) -> Result<Self> {
        let (apart, mut sizes) = (self.unsqueeze(&[axis as i64 + 1])?, self.sizes()?);
        let mut repeated = vec![Int::from(-1i64); apart.rank()];
        repeated[axis + 1] = count.clone();
        sizes[axis] = self.b.multiply(&sizes[axis], count)?;
        apart.broadcast(&repeated)?.reshape(&sizes)
    }

    pub fn flip(self, axes: &[usize]) -> Result<Self> {
        if axes.is_empty() { Ok(self) } else { self.map("flip.out", &items![axes]) }
    }

    /// Python's `start:end:step` on one axis.
    pub fn slice(self, axis: usize, start: &Int, end: &Int, step: i64) -> Result<Self> {
        let (b, mut dims) = (self.b, self.dims());
        ensure!(
            axis < dims.len() && step != 0,
            InvalidFile,
            "shape {dims:?} has no slice of step {step} on axis {axis}"
        );
        if step < 0 {
            // Position `i` is `-1 - i` from the other end, for either sign of `i`.
            let turn = |int: &Int| {
                int.fixed().map_or_else(|| int.times(-1)?.plus(-1), |number| Ok((!number).into()))
            };
            return self.flip(&[axis])?.slice(axis, &turn(start)?, &turn(end)?, step.saturating_neg());
        }
        if let Some((start, end)) = start.fixed().zip(end.fixed()) {
            return self.op(Op::Slice(Slice { axis, start, end, step: natural(step.min(i32::MAX.into()))? }));
        }
        // An end that may be counted from the back says nothing of the length, unless the start is counted alike.
        let span = end.sub(start).ok().filter(|span| b.range(end)[0] >= 0 || start.cancels_in(span));
        let (own, step_len) = (dims[axis].bound, natural(step)?);
        dims[axis] = match span.as_ref().and_then(Int::fixed).and_then(|span| usize::try_from(span).ok()) {
            Some(span) if span <= own && start.fixed().is_none() => Dim::fixed(span.div_ceil(step_len)),
            _ => Dim::unknown(
                span.and_then(|span| b.bound(&span)).map_or(own, |span| span.min(own)).div_ceil(step_len),
            ),
        };
        let part = self.map_to("slice_copy.Tensor_out", &items![axis, start, end, step], dims)?;
        let is_prefix = start.fixed() == Some(0) && step == 1;
        Ok(if is_prefix { part.noted(Note::Prefix { whole: self.id, axis, end: end.clone() }) } else { part })
    }

    /// The same, between fixed positions.
    pub fn part(self, axis: usize, start: i64, end: i64) -> Result<Self> {
        self.slice(axis, &start.into(), &end.into(), 1)
    }

    /// One index of an axis, which is dropped.
    pub fn pick(self, axis: usize, index: &Int) -> Result<Self> {
        let mut dims = self.dims();
        let dim = dims.remove(self.axis(axis as i64)?);
        match index.fixed().filter(|_| dim.is_fixed()) {
            Some(index) => {
                let start = crate::aten::position(index, dim.bound);
                let start = start
                    .ok_or_else(|| error!(InvalidFile, "index {index} is out of range for {dim:?}"))?
                    as i64;
                self.part(axis, start, start + 1)?.squeeze(&[axis])
            }
            None => self.map_to("select_copy.int_out", &items![axis, index], dims),
        }
    }

    /// Neighbouring parts of these sizes. The last takes whatever is left.
    pub fn split(self, axis: usize, sizes: &[Int]) -> Result<Vec<Self>> {
        let mut start = Int::from(0i64);
        let part = |(index, size): (usize, &Int)| {
            let end = if index + 1 < sizes.len() { start.add(size)? } else { i64::MAX.into() };
            self.slice(axis, &std::mem::replace(&mut start, end.clone()), &end, 1)
        };
        sizes.iter().enumerate().map(part).collect()
    }

    pub fn concat(parts: &[Self], axis: i64) -> Result<Self> {
        // PyTorch passes over a part of shape `[0]`, whatever the rank of the others.
        let filled = Vec::from_iter(parts.iter().copied().filter(|part| part.dims() != [Dim::fixed(0)]));
        let parts = if filled.is_empty() { parts } else { &filled };
        let Some(first) = parts.first() else { bail!(InvalidFile, "it has nothing to join") };
        first.b.op(Op::Concat(first.axis(axis)?), &Self::promote(parts)?)
    }

    pub fn stack(parts: &[Self], axis: i64) -> Result<Self> {
        Self::concat(&parts.iter().map(|part| part.unsqueeze(&[axis])).collect::<Result<Vec<_>>>()?, axis)
    }

    /// With a pair of amounts, before and after, for each of the last axes. A negative one cuts.
    pub fn pad(self, amounts: &[Int], edge: Edge) -> Result<Self> {
        let (pairs, rest) = amounts.as_chunks::<2>();
        ensure!(
            rest.is_empty() && pairs.len() <= self.rank(),
            InvalidFile,
            "its padding does not fit {:?}",
            self.dims()
        );
        let (first, mut dims) = (self.rank() - pairs.len(), self.dims());
        let Edge::Fill(fill) = edge else {
            let extend = |x: Self, (axis, [before, after]): (usize, &[Int; 2])| {
                x.extend(axis, [natural(before.known()?)?, natural(after.known()?)?], edge)
            };
            return (first..).zip(pairs).try_fold(self, extend);
        };
        let fill = self.b.number(fill, self.dtype())?.number().unwrap_or(fill);
        let fixed = |[before, after]: &[Int; 2]| {
            Some([natural(before.fixed()?).ok()?, natural(after.fixed()?).ok()?])
        };
        if let Some(sizes) = pairs.iter().map(fixed).collect::<Option<Vec<_>>>()
            && Constant::encode(fill, self.dtype()).is_some()
        {
            return self.op(Op::Pad(Pad { sizes: [vec![[0; 2]; first], sizes].concat(), fill }));
        }
        for (dim, [before, after]) in dims[first..].iter_mut().zip(pairs) {
            let both = before.add(after)?;
            *dim = match both.fixed() {
                Some(more) => dim.becomes(natural(more.saturating_add(dim.bound as i64))?),
                None => Dim::unknown(dim.bound.saturating_add(self.b.dim(&both)?.bound)),
            };
        }
        let innermost_first = Vec::from_iter(pairs.iter().rev().flatten().cloned());
        self.map_to("constant_pad_nd.out", &items![&innermost_first[..], fill], dims)
    }

    /// With copies of its own elements at both ends of an axis.
    fn extend(self, axis: usize, [before, after]: [usize; 2], edge: Edge) -> Result<Self> {
        let dim = self.dim(axis as i64)?;
        let fits = !matches!(edge, Edge::Reflect) || before.max(after) < dim.bound;
        ensure!(
            fits || before + after == 0,
            InvalidFile,
            "an axis of {dim:?} cannot be reflected by {before} and {after}"
        );
        let side = |len: usize, [near, far]: [i64; 2], outermost: [i64; 2]| match edge {
            Edge::Reflect if len == 1 => self.part(axis, near, far),
            Edge::Reflect => self.part(axis, near, far)?.flip(&[axis]),
            _ => {
                let mut sizes = vec![Int::from(-1i64); self.rank()];
                sizes[axis] = len.into();
                self.part(axis, outermost[0], outermost[1])?.broadcast(&sizes)
            }
        };
        let head = (before > 0).then(|| side(before, [1, 1 + before as i64], [0, 1])).transpose()?;
        let tail = (after > 0).then(|| side(after, [-1 - after as i64, -1], [-1, i64::MAX])).transpose()?;
        let parts = Vec::from_iter([head, Some(self), tail].into_iter().flatten());
        if parts.len() == 1 { Ok(self) } else { Self::concat(&parts, axis as i64) }
    }
}
