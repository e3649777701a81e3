//! Fusions of float layers that pay on a processor with small caches, as private operations.

mod inverted_residual;
mod squeeze_excite;
mod stem;

use std::sync::Arc;

use pteron_graph::{Conv, Dim, Graph, Linear, Op, Private, Role, Shapes, Unary, ValueId};
use pteron_runtime::DType;

pub(crate) use self::inverted_residual::fuse as inverted_residual;
pub(crate) use self::squeeze_excite::recognise as squeeze_excite;
pub(crate) use self::stem::read_planes;

pub(crate) enum Block {
    /// A convolution whose operand is `[batch, channels, height, width]`. Like any, it may have a residual.
    Planar(Conv),
    /// A depthwise convolution with a 1×1 convolution before it, after it or both, and perhaps a residual.
    InvertedResidual(Vec<Conv>),
    /// Multiplies an image by the two layers' function of its mean pixel.
    SqueezeExcite([Linear; 2]),
}

/// The convolution that an operation is, unless that quantises its input.
fn float_conv(op: &Op) -> Option<&Conv> {
    let Op::Conv(conv) = op else { return None };
    Some(conv).filter(|conv| !conv.weights.coding().is_dynamic())
}

impl Block {
    fn add(self, graph: &mut Graph, inputs: &[ValueId]) -> Option<ValueId> {
        graph.add(Op::Private(Arc::new(self)), inputs).ok()
    }

    pub fn convolutions(&self) -> &[Conv] {
        match self {
            Self::Planar(conv) => std::slice::from_ref(conv),
            Self::InvertedResidual(layers) => layers,
            Self::SqueezeExcite(_) => &[],
        }
    }
}

/// If an operation is a layer that can take a residual, the function that it applies after that.
pub(crate) fn after_residual(op: &Op) -> Option<Option<Unary>> {
    match op.private::<Block>() {
        Some(block) => Some(block.convolutions().last()?.activation),
        None => Some(op.layer()?.1),
    }
}

impl Private for Block {
    fn name(&self) -> &'static str {
        match self {
            Self::Planar(_) => "conv",
            Self::InvertedResidual(_) => "inverted_residual",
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
        let [_, _, _, channels] = &mut out[..] else { return None };
        match self {
            Self::SqueezeExcite([reduce, expand]) => {
                let &[hidden, inputs] = reduce.weights.shape() else { return None };
                *channels = channels.meet(Dim::fixed(inputs))?;
                return (operands.count() == 1 && expand.weights.shape() == [inputs, hidden]).then_some(());
            }
            Self::Planar(_) => out[1..].rotate_left(1),
            Self::InvertedResidual(_) => {}
        }
        self.convolutions().iter().try_for_each(|conv| conv.infer(out))?;
        pteron_graph::add_residual(operands, out)
    }

    fn made_bytes(&self) -> usize {
        match self {
            Self::SqueezeExcite(layers) => layers.iter().map(|layer| layer.weights.made_bytes()).sum(),
            _ => self.convolutions().iter().map(|conv| conv.weights.made_bytes()).sum(),
        }
    }
}
