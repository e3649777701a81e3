//! Operations along axes: reductions, scans, sorting and norms.

use pteron_graph::{Compare, Constant, Norm, Op, Reduction, Unary};
use pteron_runtime::{DType, Result, ensure};

use super::{Array, Int, items};

impl<'b> Array<'b> {
    /// These axes in order, or with none, all of them.
    pub fn reduced_axes(self, axes: &[i64]) -> Result<Vec<usize>> {
        if self.rank() == 0 {
            return Ok(Vec::new());
        }
        let named = self.axes(axes)?;
        Ok((0..self.rank()).filter(|axis| named.is_empty() || named.contains(axis)).collect())
    }

    /// Over axes that are in order. They stay with size 1 if `keep`.
    pub fn reduce(self, kind: Reduction, axes: &[usize], keep: bool) -> Result<Self> {
        let mut x = match kind {
            Reduction::Any => self.cast(DType::Bool)?,
            Reduction::Mean => self.float()?,
            Reduction::Sum | Reduction::Product if !self.dtype().is_float() => self.cast(DType::I64)?,
            Reduction::ArgMax | Reduction::ArgMin if axes.is_empty() => {
                return self.filled(pteron_runtime::Scalar::Int(0), DType::I64);
            }
            _ => self,
        };
        let takes_runs = matches!(kind, Reduction::Sum | Reduction::Mean | Reduction::Max | Reduction::Min);
        for run in axes.chunk_by(|a, b| takes_runs && a + 1 == *b).rev() {
            x = x.op(Op::Reduce(kind, run[0]..run[0] + run.len()))?;
        }
        if keep { Ok(x) } else { x.squeeze(axes) }
    }

    pub fn log_sum_exp(self, axes: &[usize], keep: bool) -> Result<Self> {
        let (x, zero) = (self.float()?, self.float()?.like(0.0)?);
        let largest = x.reduce(Reduction::Max, axes, true)?;
        // An infinity must not be taken from itself.
        let shift = largest.unary(Unary::Abs)?.is(Compare::Eq, f64::INFINITY)?.select(zero, largest)?;
        let result = x
            .sub(shift)?
            .unary(Unary::Exp)?
            .reduce(Reduction::Sum, axes, true)?
            .unary(Unary::Log)?
            .add(shift)?;
        if keep { Ok(result) } else { result.squeeze(axes) }
    }

    /// The sum of squared distances from the mean, divided by their number less `correction`.
    pub fn variance(self, axes: &[usize], correction: f64, keep: bool) -> Result<Self> {
        let mut dims = self.dims();
        axes.iter().for_each(|&axis| dims[axis] = pteron_graph::Dim::ONE);
        let result = self.float()?.map_to("var.correction_out", &items![axes, correction, true], dims)?;
        if keep { Ok(result) } else { result.squeeze(axes) }
    }

    pub fn softmax(self, axis: i64) -> Result<Self> {
        self.float()?.map("_softmax.out", &items![axis])
    }

    /// The running sums along an axis. If `exclusive`, each is of the elements before its own.
    pub fn cumulative_sum(self, axis: usize, reverse: bool, exclusive: bool) -> Result<Self> {
        let x = if self.dtype().is_float() { self } else { self.cast(DType::I64)? };
        let turned = if reverse { &[axis][..] } else { &[] };
        let mut sums = x.flip(turned)?.map("cumsum.out", &items![axis])?;
        if exclusive {
            let mut amounts = vec![Int::from(0i64); 2 * (self.rank() - axis)];
            amounts[0] = 1i64.into();
            sums =
                sums.pad(&amounts, super::Edge::Fill(pteron_runtime::Scalar::Int(0)))?.part(axis, 0, -1)?;
        }
        sums.flip(turned)
    }

    /// The elements along an axis in order, and where each was. Equal ones keep their order.
    pub fn sort(self, axis: i64, descending: bool) -> Result<[Self; 2]> {
        self.map_with_indices("sort.values_stable", &items![true, axis, descending], self.dims())
    }

    /// Layer norm, or without the mean RMS norm, over axes that are in order. The weights broadcast.
    pub fn normalise(
        self,
        axes: &[usize],
        subtracts_mean: bool,
        epsilon: f64,
        weights: [Option<Self>; 2],
    ) -> Result<Self> {
        let x = self.float()?;
        ensure!(!axes.is_empty(), InvalidFile, "it normalises over no axis");
        if axes == [x.rank() - 1] && x.dtype() == DType::F32 {
            let row = [x.dim(-1)?.bound];
            let numbers = weights.map(|vector| vector?.source().filter(|constant| constant.shape() == row));
            let is_constant =
                numbers.iter().zip(weights).all(|(numbers, given)| numbers.is_some() == given.is_some());
            let (numbers, [factor, term]) =
                if is_constant { (numbers, [None; 2]) } else { ([None, None], weights) };
            let [gamma, beta] = numbers.map(|constant| constant.as_ref().map(Constant::floats).transpose());
            let norm = Norm { subtracts_mean, epsilon: epsilon as f32, gamma: gamma?, beta: beta? };
            return x.op(Op::Norm(norm))?.affine(factor, term);
        }
        let centred = if subtracts_mean { x.sub(x.reduce(Reduction::Mean, axes, true)?)? } else { x };
        let variance = centred.unary(Unary::Square)?.reduce(Reduction::Mean, axes, true)?;
        centred.mul(variance.plus(epsilon)?.unary(Unary::Rsqrt)?)?.affine(weights[0], weights[1])
    }
}
