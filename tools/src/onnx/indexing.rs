//! Shapes and indices, including what later opsets call `Range` and `GatherElements`.

use std::ops::{Add, Mul};

use pteron::{DType, MAX_RANK, Result, Scalar, ensure};
use pteron_graph::Dim;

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

    fn is_same_computed(self, other: Self) -> bool {
        matches!((self, other), (Self::Computed(a), Self::Computed(b)) if a.is(b))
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
        ones.unary("NonZero").squeeze(vec![0])
    }
}

impl<'g> Wire<'g> {
    pub fn shape(self) -> Self {
        self.graph.node("Shape", &[self], Vec::new(), [DType::I64])[0]
    }

    /// The size of an axis, at run time.
    pub fn size(self, axis: usize) -> Self {
        self.shape().gather(0, Size::Fixed(axis as i64).wire(self.graph))
    }

    /// To `Reshape`, a size of 0 means the operand's own. So a size that may be 0 is given as -1, whatever is left.
    pub fn reshape(self, sizes: &[Size<'g>]) -> Self {
        let (graph, computed) = (self.graph, sizes.iter().filter(|size| size.fixed().is_none()).count());
        if sizes.iter().any(|size| matches!(size, Size::Fixed(..=0))) || sizes.len() > MAX_RANK {
            return self.binary("Reshape", graph.sizes(sizes));
        } else if computed <= 1 {
            let shape = Vec::from_iter(sizes.iter().map(|size| size.fixed().unwrap_or(-1)));
            return self.binary("Reshape", graph.ints(&shape));
        }
        // Only one can be -1. Where a size comes again, as in attention's scores, it is 1 at first and then expanded.
        let is_repeat = |at: usize| sizes[..at].iter().any(|earlier| earlier.is_same_computed(sizes[at]));
        let for_zero = Vec::from_iter((0..sizes.len()).map(|at| if is_repeat(at) { 1 } else { -1 }));
        let shape = graph.sizes(sizes);
        let result = self.binary("Reshape", shape.cast(DType::Bool).choose(shape, graph.ints(&for_zero)));
        if for_zero.contains(&1) { result.binary("Expand", shape) } else { result }
    }

    pub fn reshape_to(self, shape: &[usize]) -> Self {
        self.fold(|constant| constant.reshaped(shape)).unwrap_or_else(|| {
            self.reshape(&Vec::from_iter(shape.iter().map(|&size| Size::Fixed(size as i64))))
        })
    }

    /// Adds axes of size 1, at these rising positions of the result.
    pub fn unsqueeze(self, axes: impl Iterator<Item = usize>) -> Self {
        let axes: Vec<usize> = axes.collect();
        if axes.is_empty() {
            return self;
        }
        let folded = self.fold(|constant| {
            let mut shape = constant.shape().to_vec();
            axes.iter().try_for_each(|&axis| (axis <= shape.len()).then(|| shape.insert(axis, 1)))?;
            constant.reshaped(&shape)
        });
        folded.unwrap_or_else(|| self.op("Unsqueeze", &[], attributes![axes = axes]))
    }

    pub fn squeeze(self, axes: Vec<usize>) -> Self {
        if axes.is_empty() { self } else { self.op("Squeeze", &[], attributes![axes = axes]) }
    }

    /// Repeats the tensor to these sizes, of which -1 is its own.
    pub fn expand(self, sizes: &[Size<'g>]) -> Self {
        let sizes = sizes.iter().map(|&size| if size.fixed() == Some(-1) { Size::Fixed(1) } else { size });
        self.binary("Expand", self.graph.sizes(&Vec::from_iter(sizes)))
    }

    /// `sizes` are what each axis gains before and after.
    pub fn pad(self, sizes: &[[usize; 2]], fill: f64) -> Result<Self> {
        if sizes.iter().all(|pair| *pair == [0; 2]) {
            return Ok(self);
        }
        ensure!(self.dtype.is_float(), "`Pad` takes only floats");
        let pads =
            Vec::from_iter([0, 1].into_iter().flat_map(|side| sizes.iter().map(move |pair| pair[side])));
        Ok(self.widen().op("Pad", &[], attributes![pads = pads, value = fill]))
    }

    /// Makes a vector broadcast along one axis of a tensor of this rank.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        self.unsqueeze(1..rank.saturating_sub(axis))
    }

    pub fn slice(self, axis: usize, start: Size<'g>, end: Size<'g>, step: Size<'g>) -> Self {
        let parts = [start, end, Size::Fixed(axis as i64), step].map(|part| self.graph.sizes(&[part]));
        self.op("Slice", &parts, Vec::new())
    }

    /// As [`slice`](Self::slice), of an axis that may vary.
    ///
    /// Given constants, opset 10 infers that a symbolic size is unchanged by the slice, and runtimes plan their memory
    /// by that. With an end that is computed, it infers nothing.
    pub fn cut(self, (axis, dim): (usize, Dim), start: Size<'g>, mut end: Size<'g>, step: Size<'g>) -> Self {
        if !dim.is_fixed() && [start, end, step].iter().all(|size| size.fixed().is_some()) {
            end = end + Size::Computed(self.size(axis)) * Size::Fixed(0);
        }
        self.slice(axis, start, end, step)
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
