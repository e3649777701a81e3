//! Reductions and layers, for the graph's own operations and for calls alike. Images are NCHW.

use pteron::{DType, Result, ensure};
use pteron_graph::{Reduction, Window};

use super::graph::{Attributes, Wire, attributes};

/// How a filter or a pool moves, with an entry for each spatial axis.
pub struct Windows {
    pub kernel: Vec<usize>,
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub before: Vec<usize>,
    pub after: Vec<usize>,
}

impl From<&Window> for Windows {
    fn from(window: &Window) -> Self {
        let [kernel, strides, dilations, before, after] =
            [window.kernel, window.stride, window.dilation, window.pad_before, window.pad_after]
                .map(Vec::from);
        Self { kernel, strides, dilations, before, after }
    }
}

impl Windows {
    /// Whether some padding is as wide as the kernel, which ONNX's pools do not allow.
    pub fn overhangs(&self) -> bool {
        [&self.before, &self.after]
            .iter()
            .any(|pads| pads.iter().zip(&self.kernel).any(|(pad, taps)| pad >= taps))
    }

    fn attributes(&self) -> Attributes {
        attributes![
            kernel_shape = &*self.kernel,
            strides = &*self.strides,
            pads = [&*self.before, &self.after].concat()
        ]
    }

    pub fn dilated_attributes(&self) -> Attributes {
        self.attributes().into_iter().chain(attributes![dilations = &*self.dilations]).collect()
    }
}

impl Wire<'_> {
    /// With `extra`, which is added to the result's size, the convolution is transposed.
    pub fn convolve(
        self,
        weight: Self,
        bias: Option<Self>,
        windows: &Windows,
        groups: usize,
        extra: Option<Vec<usize>>,
    ) -> Result<Self> {
        let parameters = Vec::from_iter([weight].into_iter().chain(bias).map(|p| p.cast(self.dtype)));
        let mut attributes = windows.dilated_attributes();
        attributes.extend(attributes![group = groups]);
        let Some(extra) = extra else { return Ok(self.op("Conv", &parameters, attributes)) };
        let fits = extra.iter().zip(&windows.strides).all(|(extra, stride)| extra < stride);
        ensure!(fits, "its output padding is not below its stride");
        attributes.extend(attributes![output_padding = extra]);
        Ok(self.op("ConvTranspose", &parameters, attributes))
    }

    pub fn average_pool(self, windows: &Windows, counts_padding: bool) -> Self {
        let mut attributes = windows.attributes();
        attributes.extend(attributes![count_include_pad = counts_padding]);
        self.op("AveragePool", &[], attributes)
    }

    /// `Softmax` and `LogSoftmax` flatten everything from their axis on, so they are right only for the last.
    pub fn softmax(self, op: &str, axis: usize, rank: usize) -> Self {
        let mut axes = Vec::from_iter(0..rank);
        axes.swap(axis, rank - 1);
        self.transpose(&axes).op(op, &[], attributes![axis = rank - 1]).transpose(&axes)
    }

    /// The normalised tensor, its mean, and the reciprocal of its deviation.
    pub fn normalize(self, axes: &[usize], epsilon: f64) -> [Self; 3] {
        let mean = self.reduce("ReduceMean", axes, true);
        // The mean is rounded. Left in a flat row, that error would be scaled up to about 1.
        let rough = self - mean;
        let centred = rough - rough.reduce("ReduceMean", axes, true);
        let deviation = ((centred * centred).reduce("ReduceMean", axes, true) + epsilon).unary("Sqrt");
        [centred / deviation, mean, deviation.unary("Reciprocal")]
    }

    pub fn affine(self, factor: Option<Self>, term: Option<Self>) -> Self {
        let scaled = factor.map_or(self, |factor| self * factor);
        term.map_or(scaled, |term| scaled + term)
    }

    /// With no axes, all are reduced. The two positions are found along the first axis.
    pub fn reduction(self, reduction: Reduction, axes: &[usize], keep: bool) -> Self {
        let (x, axis) = (self.widen(), axes.first().copied().unwrap_or(0));
        let find =
            |x, op| self.graph.node(op, &[x], attributes![axis = axis, keepdims = keep], [DType::I64])[0];
        // Runtimes differ on whether a NaN wins, as it does in PyTorch.
        let unless_nan = |plain: Self, with_nan: &dyn Fn(Self) -> Self| {
            if !x.dtype.is_float() {
                return plain;
            }
            let nans = x.test("IsNaN", &[]).cast(DType::I32);
            nans.reduce("ReduceMax", axes, keep).cast(DType::Bool).choose(with_nan(nans), plain)
        };
        match reduction {
            Reduction::Sum => x.reduce("ReduceSum", axes, keep),
            Reduction::Mean => x.reduce("ReduceMean", axes, keep),
            Reduction::Product => x.reduce("ReduceProd", axes, keep),
            Reduction::Any => self.cast(DType::Bool).cast(DType::I32).reduce("ReduceMax", axes, keep),
            Reduction::Max => unless_nan(x.reduce("ReduceMax", axes, keep), &|_| x.like(f64::NAN)),
            Reduction::Min => unless_nan(x.reduce("ReduceMin", axes, keep), &|_| x.like(f64::NAN)),
            Reduction::ArgMax => unless_nan(find(x, "ArgMax"), &|nans| find(nans, "ArgMax")),
            Reduction::ArgMin => unless_nan(find(x, "ArgMin"), &|nans| find(nans, "ArgMax")),
        }
    }

    /// With no axes, all are reduced.
    pub fn reduce(self, op: &str, axes: &[usize], keep: bool) -> Self {
        let mut attributes = attributes![keepdims = keep];
        attributes.extend((!axes.is_empty()).then(|| ("axes", axes.into())));
        self.op(op, &[], attributes)
    }
}
