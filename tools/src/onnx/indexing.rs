//! Shapes and indices, including what later opsets call `Range` and `GatherElements`.

use std::ops::{Add, Mul};

use pteron::{DType, Result, Scalar, ensure};

use super::graph::{Graph, Wire, attributes};

/// The longest table of positions or weights that a rule may compute now.
const MAX_TABLE: usize = 1 << 20;

/// An integer that is known now, or a 0-d int64 tensor.
#[derive(Clone, Copy)]
pub enum Size<'g> {
    Fixed(i64),
    Computed(Wire<'g>),
}

impl<'g> Size<'g> {
    pub fn wire(self, graph: &'g Graph) -> Wire<'g> {
        match self {
            Self::Fixed(size) => graph.scalar(Scalar::Int(size), DType::I64),
            Self::Computed(wire) => wire,
        }
    }

    pub fn fixed(self) -> Option<i64> {
        match self {
            Self::Fixed(size) => Some(size),
            Self::Computed(_) => None,
        }
    }

    fn combine(self, other: Self, op: &str, fold: fn(i64, i64) -> i64) -> Self {
        match (self, other) {
            (Self::Fixed(a), Self::Fixed(b)) => Self::Fixed(fold(a, b)),
            (Self::Computed(Wire { graph, .. }), _) | (_, Self::Computed(Wire { graph, .. })) => {
                Self::Computed(self.wire(graph).binary(op, other.wire(graph)))
            }
        }
    }
}

impl Add for Size<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, "Add", i64::saturating_add)
    }
}

impl Mul for Size<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        self.combine(other, "Mul", i64::saturating_mul)
    }
}

pub fn check_table(len: usize) -> Result<()> {
    ensure!(len <= MAX_TABLE, "an axis of {len} is too long");
    Ok(())
}

impl Graph {
    /// A vector of sizes.
    pub fn sizes<'g>(&'g self, sizes: &[Size<'g>]) -> Wire<'g> {
        if let Some(fixed) = sizes.iter().map(|size| size.fixed()).collect::<Option<Vec<_>>>() {
            return self.ints(&fixed);
        }
        let parts: Vec<Wire> = sizes.iter().map(|size| size.wire(self).unsqueeze(0..1)).collect();
        self.node("Concat", &parts, attributes![axis = 0usize], [DType::I64])[0]
    }

    /// `0, 1, ..., count - 1`.
    pub fn range<'g>(&'g self, count: Size<'g>) -> Wire<'g> {
        if let Size::Fixed(count @ ..=4096) = count {
            return self.ints(&Vec::from_iter(0..count));
        }
        let ones = self.scalar(Scalar::Int(1), DType::I64).binary("Expand", self.sizes(&[count]));
        ones.unary("NonZero").op("Squeeze", &[], attributes![axes = vec![0]])
    }
}

impl<'g> Wire<'g> {
    pub fn shape(self) -> Self {
        self.graph.node("Shape", &[self], Vec::new(), [DType::I64])[0]
    }

    pub fn reshape(self, sizes: &[Size<'g>]) -> Self {
        self.binary("Reshape", self.graph.sizes(sizes))
    }

    pub fn reshape_to(self, shape: &[usize]) -> Self {
        self.reshape(&Vec::from_iter(shape.iter().map(|&size| Size::Fixed(size as i64))))
    }

    /// Adds axes of size 1, at these positions of the result.
    pub fn unsqueeze(self, axes: impl Iterator<Item = usize>) -> Self {
        let axes: Vec<usize> = axes.collect();
        if axes.is_empty() { self } else { self.op("Unsqueeze", &[], attributes![axes = axes]) }
    }

    /// Makes a vector broadcast along one axis of a tensor of this rank.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        self.unsqueeze(1..rank.saturating_sub(axis))
    }

    pub fn slice(self, axis: usize, start: Size<'g>, end: Size<'g>, step: Size<'g>) -> Self {
        let parts = [start, end, Size::Fixed(axis as i64), step].map(|part| self.graph.sizes(&[part]));
        self.op("Slice", &parts, Vec::new())
    }

    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.op("Gather", &[indices], attributes![axis = axis])
    }

    /// Turns indices that count from the end of an axis into plain ones.
    pub fn wrap(self, size: Size<'g>) -> Self {
        let indices = self.cast(DType::I64);
        indices.is_negative().choose(indices + size.wire(self.graph), indices)
    }

    /// `torch.gather`, from a tensor with the sizes `own` by indices with the sizes `theirs`.
    pub fn gather_elements(self, axis: usize, own: &[Size<'g>], indices: Self, theirs: &[Size<'g>]) -> Self {
        let (graph, mut stride, mut flat) = (self.graph, Size::Fixed(1), None);
        for (at, (&size, &count)) in own.iter().zip(theirs).enumerate().rev() {
            let positions = if at == axis { indices } else { graph.range(count).along(at, own.len()) };
            let offsets = positions * stride.wire(graph);
            (flat, stride) = (Some(flat.map_or(offsets, |flat| flat + offsets)), stride * size);
        }
        self.reshape(&[Size::Fixed(-1)]).gather(0, flat.unwrap_or(indices))
    }

    /// Linear interpolation along one axis. `Resize` has another idea of where pixels are, so this gathers.
    ///
    /// `factor` is the scale that was asked for, if one was, which need not be the ratio of the sizes.
    pub fn interpolate(
        self,
        (axis, rank): (usize, usize),
        (from, to): (usize, usize),
        factor: Option<f64>,
        align_corners: bool,
    ) -> Result<Self> {
        check_table(to)?;
        let last = from.saturating_sub(1);
        // PyTorch finds the positions in the precision of the pixels.
        let narrow = |value: f64| if self.dtype == DType::F64 { value } else { f64::from(value as f32) };
        let step = narrow(factor.map_or(from as f64 / to as f64, f64::recip));
        let source = |index: usize| match align_corners {
            _ if from == to => index as f64,
            true => narrow(index as f64 * narrow(last as f64 / (to - 1).max(1) as f64)),
            false => narrow((index as f64 + 0.5) * step - 0.5).max(0.0),
        };
        let below: Vec<i64> = (0..to).map(|index| (source(index) as i64).min(last as i64)).collect();
        let above: Vec<i64> = below.iter().map(|&below| (below + 1).min(last as i64)).collect();
        let shares: Vec<f64> =
            (0..to).map(|index| (source(index) - below[index] as f64).clamp(0.0, 1.0)).collect();
        let [below, above] = [below, above].map(|positions| self.gather(axis, self.graph.ints(&positions)));
        Ok(below + (above - below) * self.graph.vector(&shares, self.dtype).along(axis, rank))
    }
}
