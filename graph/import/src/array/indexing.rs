//! Operations that read or write by arrays of indices. An index out of range is an error when the method runs.

use pteron_graph::{Compare, Dim, Op};
use pteron_runtime::{DType, Result, ensure, error};

use super::{Array, Int, Note, items};

impl<'b> Array<'b> {
    /// These indices into an axis of `of`, with the negative ones counted from its end.
    pub fn wrapped(self, of: Self, axis: usize) -> Result<Self> {
        let (indices, size) = (self.cast(DType::I64)?, of.size(axis)?);
        let is_natural = |index: &Int| index.fixed().is_some_and(|index| index >= 0);
        if indices.count() <= 64 && indices.source().is_some() && indices.ints()?.iter().all(is_natural) {
            return Ok(indices);
        }
        indices.is(Compare::Lt, 0.0)?.select(indices.add(self.b.int(&size)?)?, indices)
    }

    /// The indices that [`wrapped`](Self::wrapped) was given.
    pub fn unwrapped(self) -> Self {
        let Some((Op::Select, inputs)) = self.maker() else { return self };
        let is_of_them =
            |x: Self| x.maker().is_some_and(|(_, operands)| operands.first() == Some(&inputs[2]));
        if is_of_them(inputs[0]) && is_of_them(inputs[1]) { inputs[2] } else { self }
    }

    /// Whole slices along an axis, which the axes of `indices` replace. None may be negative.
    pub fn take(self, axis: usize, indices: Self) -> Result<Self> {
        let indices = indices.cast(DType::I64)?;
        if indices.rank() == 1 || (axis, self.rank()) == (0, 2) {
            return self.b.op(Op::Take(axis), &[self, indices]);
        }
        let flat = if indices.is_dynamic() {
            indices.reshape(&[(-1i64).into()])
        } else {
            indices.reshape_to(&[indices.count()])
        };
        let taken = self.b.op(Op::Take(axis), &[self, flat?])?;
        if indices.rank() == 0 {
            return taken.squeeze(&[axis]);
        }
        let mut sizes = self.sizes()?;
        sizes.splice(axis..=axis, indices.sizes()?);
        taken.reshape(&sizes)
    }

    /// One element for each of `indices`, which gives its position along an axis. None may be negative.
    pub fn take_along(self, axis: usize, indices: Self) -> Result<Self> {
        self.b.op(Op::Gather(axis), &[self, indices.cast(DType::I64)?])
    }

    /// A copy, with `values` combined with what [`take_along`](Self::take_along) would read. `how` is None to replace
    /// those, or one of PyTorch's reductions.
    pub fn put_along(self, axis: usize, indices: Self, values: Self, how: Option<&str>) -> Result<Self> {
        let (indices, values) = (indices.cast(DType::I64)?, values.cast(self.dtype())?);
        match how {
            None | Some("sum") if values.rank() > 0 => {
                self.b.op(Op::Scatter { axis, adds: how.is_some() }, &[self, indices, values])
            }
            _ => self
                .map("scatter_reduce.two_out", &items![axis, indices, values, how.unwrap_or_default(), true]),
        }
    }

    /// NumPy's `x[indices]`, with an array for each of the first axes.
    pub fn index(self, indices: &[Self]) -> Result<Self> {
        let rest = self.dims().get(indices.len()..).map(Vec::from);
        let rest =
            rest.ok_or_else(|| error!(InvalidFile, "it has too many indices for {:?}", self.dims()))?;
        let mut common: Vec<Dim> = Vec::new();
        for index in indices {
            common.splice(..0, vec![Dim::ONE; index.rank().saturating_sub(common.len())]);
            for (all, own) in common.iter_mut().rev().zip(index.dims().into_iter().rev()) {
                *all =
                    all.broadcast(own).ok_or_else(|| error!(InvalidFile, "its indices do not broadcast"))?;
            }
        }
        let indices =
            indices.iter().map(|index| index.cast(DType::I64).map(Some)).collect::<Result<Vec<_>>>()?;
        self.map_to("index.Tensor_out", &items![indices], [common, rest].concat())
    }

    /// A copy after NumPy's `x[indices] = values`, or `+=`. `skipped` axes come before the indexed ones.
    pub fn put(self, skipped: usize, indices: &[Self], values: Self, adds: bool) -> Result<Self> {
        let mut list = vec![None; skipped];
        for index in indices {
            list.push(Some(index.cast(DType::I64)?));
        }
        self.map("index_put.out", &items![list, values.cast(self.dtype())?, adds])
    }

    /// A copy after Python's `x[start:end:step] = part` on one axis.
    pub fn with_slice(self, axis: usize, start: &Int, end: &Int, step: i64, part: Self) -> Result<Self> {
        ensure!(step > 0, Unsupported, "it updates a slice of step {step}");
        let mut part = part.cast(self.dtype())?.with_rank(self.rank())?;
        let (own, dims) = (part.dims(), self.dims());
        let is_single = end.sub(start).is_ok_and(|span| span.fixed() == Some(1));
        let repeats =
            |index: usize| own[index].bound == 1 && dims[index].bound > 1 && !(index == axis && is_single);
        // A part of one row is nearly always a slice of one, which is cheaper to assume than to check.
        if (0..dims.len())
            .any(|index| repeats(index) && (index != axis || start.fixed().zip(end.fixed()).is_some()))
        {
            part = part.broadcast_like(self.slice(axis, start, end, step)?)?;
        }
        let edited = self.map("slice_scatter.out", &items![part, axis, start, end, step])?;
        Ok(edited.noted(Note::Edit { base: self.id, part: part.id, axis, start: start.clone(), step }))
    }

    /// Zeros above the diagonal that is `offset` over the main one, or with `upper`, under it.
    pub fn triangle(self, offset: i64, upper: bool) -> Result<Self> {
        self.map(if upper { "triu.out" } else { "tril.out" }, &items![offset])
    }
}
