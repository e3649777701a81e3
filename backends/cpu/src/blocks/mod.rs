//! Fusions of float layers that pay on a processor with small caches, as private operations.

mod inverted_residual;
mod planes;
mod source;
mod squeeze_excite;

use std::sync::Arc;

use pteron_graph::{Conv, Dim, Linear, Op, Private, Role, Shapes, Unary};
use pteron_runtime::DType;

pub(crate) use self::inverted_residual::fuse as inverted_residual;
pub(crate) use self::planes::keep_planes;
pub(crate) use self::source::{Source, read_in_place};
pub(crate) use self::squeeze_excite::recognise as squeeze_excite;

pub(crate) enum Block {
    Layers(Layers),
    /// Multiplies an image by the two layers' function of its mean pixel.
    SqueezeExcite([Linear; 2]),
}

/// One convolution, or a depthwise one with a 1×1 convolution before it, after it or both. It may have a residual.
#[derive(Clone)]
pub(crate) struct Layers {
    pub convolutions: Vec<Conv>,
    pub source: Source,
    /// The distance between the result's pixels, if they lie in a wider image. The result is then all that they span.
    pub pitch: Option<usize>,
}

impl Layers {
    pub fn new(convolutions: Vec<Conv>) -> Self {
        Self { convolutions, source: Source::default(), pitch: None }
    }

    /// What an operation is, if it is convolutions in floats.
    pub fn of(op: &Op) -> Option<Self> {
        match op.private() {
            Some(Block::Layers(layers)) => Some(layers.clone()),
            _ => Some(Self::new(vec![float_conv(op)?.clone()])),
        }
    }

    pub fn into_op(self) -> Op {
        Op::Private(Arc::new(Block::Layers(self)))
    }

    /// Turns the operand's shape into that of the image that each layer makes in turn, and shows those.
    pub fn visit(&self, shape: &mut [Dim; 4], show: &mut dyn FnMut(&Conv, &[Dim; 4])) -> Option<()> {
        self.source.infer(shape, self.convolutions.first()?.shape.inputs);
        self.convolutions.iter().try_for_each(|conv| conv.infer(shape).map(|()| show(conv, shape)))
    }
}

/// The convolution that an operation is, unless that quantises its input.
fn float_conv(op: &Op) -> Option<&Conv> {
    let Op::Conv(conv) = op else { return None };
    Some(conv).filter(|conv| !conv.weights.coding().is_dynamic())
}

/// If an operation is a layer that can take a residual, the function that it applies after that.
pub(crate) fn after_residual(op: &Op) -> Option<Option<Unary>> {
    match op.private() {
        Some(Block::Layers(layers)) => Some(layers.convolutions.last()?.activation),
        _ => Some(op.layer()?.1),
    }
}

impl Private for Block {
    fn name(&self) -> &'static str {
        match self {
            Self::Layers(layers) if layers.convolutions.len() == 1 => "conv",
            Self::Layers(_) => "inverted_residual",
            Self::SqueezeExcite(_) => "squeeze_excite",
        }
    }

    fn role(&self) -> Role {
        Role::Heavy
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        operands.iter().all(|&dtype| dtype == DType::F32).then_some(DType::F32)
    }

    fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        let shape: &mut [Dim; 4] = out[..].as_mut_array()?;
        match self {
            Self::SqueezeExcite([reduce, expand]) => {
                let &[hidden, inputs] = reduce.weights.shape() else { return None };
                shape[3] = shape[3].meet(Dim::fixed(inputs))?;
                (operands.count() == 1 && expand.weights.shape() == [inputs, hidden]).then_some(())
            }
            Self::Layers(layers) => {
                layers.visit(shape, &mut |_, _| ())?;
                let (Some(pitch), [batch, height, width, channels]) =
                    (layers.pitch, shape.map(|dim| dim.bound))
                else {
                    return pteron_graph::add_residual(operands, out);
                };
                out.clear();
                out.push(Dim::fixed((batch * height * width).checked_sub(1)? * pitch + channels));
                Some(())
            }
        }
    }

    fn made_bytes(&self) -> usize {
        match self {
            Self::SqueezeExcite(layers) => layers.iter().map(|layer| layer.weights.made_bytes()).sum(),
            Self::Layers(layers) => layers.convolutions.iter().map(|conv| conv.weights.made_bytes()).sum(),
        }
    }
}
