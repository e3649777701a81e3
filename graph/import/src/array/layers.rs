//! Products and convolutions, and the quantised weights that they take. Images have their channels last.

use pteron_graph::{Constant, ConvShape, Dim, Filter, Form, Op};
use pteron_runtime::{DType, Result, bail, ensure, error};

use super::{Array, Builder, Edge, Int, Windows, items};

/// The settings of a convolution over one, two or three axes.
pub(crate) struct Convolution {
    /// The kernel's sizes are the filter's, whatever it says of them.
    pub windows: Windows,
    pub groups: usize,
    /// If it is transposed, what to add to the end of each axis.
    pub extra: Option<Vec<usize>>,
}

impl<'b> Builder<'b> {
    /// `(codes - offsets) × scales + terms`, whose parameters cut the codes into blocks. `rest` has the last two.
    pub fn dequantize(&'b self, codes: Array<'b>, scales: Constant, rest: &[Constant]) -> Result<Array<'b>> {
        let parameters = [&[scales], rest].concat().into_iter().map(|parameter| self.stored(parameter));
        self.op(Op::Dequantize, &[vec![codes], parameters.collect::<Result<_>>()?].concat())
    }

    /// The entries that unsigned codes name, in palettes that cut them into blocks.
    pub fn look_up(&'b self, codes: Constant, palettes: Constant) -> Result<Array<'b>> {
        let is_whole = palettes.shape().last() == Some(&(1 << codes.bits().min(16)));
        ensure!(
            is_whole,
            InvalidFile,
            "palettes of shape {:?} do not fit {} bits",
            palettes.shape(),
            codes.bits()
        );
        self.op(Op::Lookup, &[self.stored(codes)?, self.stored(palettes)?])
    }
}

impl<'b> Array<'b> {
    /// The constant that it is, or that it is dequantised to.
    pub fn evaluated(self) -> Result<Constant> {
        self.b.spend(1 + self.count() / 4096)?;
        let constant =
            self.source().or_else(|| pteron_graph::passes::bind::evaluated(&self.b.graph.borrow(), self.id));
        constant
            .ok_or_else(|| error!(Unsupported, "its quantised weights and their scales must be constants"))
    }

    /// NumPy's `matmul`.
    pub fn matmul(self, other: Self) -> Result<Self> {
        let dtype = Self::promote(&[self.like(0.0)?, other.like(0.0)?])?[0].dtype();
        let (a, b) = (self.cast(DType::F32)?, other.cast(DType::F32)?);
        let product =
            self.b.op(Op::MatMul, &[a.with_rank(2)?, if b.rank() == 1 { b.unsqueeze(&[1])? } else { b }])?;
        let added = [(a.rank() == 1, product.rank() - 2), (b.rank() == 1, product.rank() - 1)];
        let added = Vec::from_iter(added.into_iter().filter_map(|(is_added, axis)| is_added.then_some(axis)));
        if added.is_empty() { product } else { product.squeeze(&added)? }.cast(dtype)
    }

    /// Times the transpose of `weights`. If `is_dynamic`, each row is first quantised by its own range.
    pub fn linear(self, weights: Self, bias: Option<Self>, is_dynamic: bool) -> Result<Self> {
        self.filter(Filter { form: Form::Linear, is_dynamic }, weights, bias)
    }

    fn filter(self, filter: Filter, weights: Self, bias: Option<Self>) -> Result<Self> {
        let dtype = Self::promote(&[self.like(0.0)?, weights.like(0.0)?])?[0].dtype();
        // Core ML gives every layer a bias.
        let is_nothing = |bias: &Self| bias.source().and_then(|constant| constant.uniform()) == Some(0.0);
        let mut operands = vec![self.cast(DType::F32)?, weights.cast(DType::F32)?];
        match bias.filter(|bias| !is_nothing(bias)).map(|bias| bias.cast(DType::F32)).transpose()? {
            Some(bias) if bias.rank() != 1 || bias.is_dynamic() || bias.count() == 1 => {
                self.b.op(Op::Filter(filter), &operands)?.add(bias)?
            }
            bias => {
                operands.extend(bias);
                self.b.op(Op::Filter(filter), &operands)?
            }
        }
        .cast(dtype)
    }

    /// `filter` is `[outputs, kernel.., inputs / groups]`. If transposed, its first axis is split by group.
    pub fn convolve(self, filter: Self, bias: Option<Self>, settings: Convolution) -> Result<Self> {
        let Convolution { mut windows, groups, extra } = settings;
        let (shape, leading) = (filter.bounds(), 1 + usize::from(extra.is_some()));
        let count = self.rank().saturating_sub(2);
        let fits = shape.len() == leading + count + 1 && !shape.contains(&0) && !filter.is_dynamic();
        ensure!(fits, InvalidFile, "a filter of {:?} does not fit {:?}", filter.dims(), self.dims());
        windows.kernel = shape[leading..][..count].into();
        windows.check(self)?;
        ensure!(
            extra.as_ref().is_none_or(|extra| extra.len() == count),
            InvalidFile,
            "its settings do not fit its input"
        );
        let (outputs, inputs) =
            (shape[..leading].iter().product(), shape[leading + count].saturating_mul(groups));

        // The operator's kernel, which takes filters that are computed, pads both ends alike.
        let is_called = count == 3 || !self.b.graph.borrow()[filter.id].is_settled;
        if is_called && extra.is_none() && windows.before != windows.after {
            let amounts = windows.before.iter().zip(&windows.after).flat_map(|(&a, &b)| [a, b]).chain([0, 0]);
            let padded = self
                .pad(&Vec::from_iter(amounts.map(Int::from)), Edge::Fill(pteron_runtime::Scalar::Int(0)))?;
            (windows.before, windows.after) = (vec![0; count], vec![0; count]);
            return padded.convolve(filter, bias, Convolution { windows, groups, extra });
        }
        if count == 3 {
            return self.convolve_volume(filter, bias, &windows, [groups, inputs, outputs], extra.as_deref());
        }
        let conv = ConvShape { window: windows.last_two(), groups, inputs, outputs };
        let form = match extra.as_deref() {
            Some(&[across]) => Form::Transposed(conv, [0, across]),
            Some(&[down, across]) => Form::Transposed(conv, [down, across]),
            _ => Form::Conv(conv),
        };
        let op = Filter { form, is_dynamic: false };
        if count == 2 {
            return self.filter(op, filter, bias);
        }
        // A line is an image of height 1.
        self.unsqueeze(&[1])?.filter(op, filter.unsqueeze(&[leading as i64])?, bias)?.squeeze(&[1])
    }

    fn convolve_volume(
        self,
        filter: Self,
        bias: Option<Self>,
        windows: &Windows,
        [groups, inputs, outputs]: [usize; 3],
        extra: Option<&[usize]>,
    ) -> Result<Self> {
        ensure!(
            windows.before == windows.after,
            Unsupported,
            "its padding differs between the ends of an axis"
        );
        let (x, mut dims) = (self.float()?.move_axis(-1, 1)?, self.dims());
        for axis in 0..3 {
            let (window, dim) = (windows.along(axis), &mut dims[1 + axis]);
            let size = match extra {
                Some(extra) => window.transposed_size([1, dim.bound], [0, extra[axis]]),
                None => window.output_size([1, dim.bound]),
            };
            let Some([_, size]) = size else {
                bail!(InvalidFile, "its filter does not fit {:?}", self.dims())
            };
            *dim = dim.becomes(size);
        }
        dims[4] = Dim::fixed(outputs);
        dims[1..].rotate_right(1);
        let filter = match extra {
            Some(_) => {
                let shape = [&[inputs, outputs / groups.max(1)], &windows.kernel[..]].concat();
                filter.move_axis(-1, 1)?.reshape_to(&shape)?
            }
            None => filter.move_axis(-1, 1)?,
        };
        let Windows { stride, before, dilation, .. } = windows;
        let (is_transposed, extra) = (extra.is_some(), extra.unwrap_or(&[0; 3]));
        let settings =
            items![filter, bias, &stride[..], &before[..], &dilation[..], is_transposed, extra, groups];
        x.map_to("convolution.out", &settings, dims)?.move_axis(1, -1)
    }
}
