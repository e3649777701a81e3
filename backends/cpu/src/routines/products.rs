//! Matrix products.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use pteron_compute::{self as compute, Binary, Element, Epilogue, Isa, MatMul, Strided};
use pteron_runtime::{Bytes, Context, Parallel, Result, Scratch, Shape, Tensor};

use super::movement::repeating_strides;
use super::{Body, pairs};
use crate::compressed::Source;
use crate::constants::unscaled;
use crate::packed::{Packed, Packer};
use pteron_graph::{Linear, Node, Op, Value, Weights};

/// Shorter rows of weights are faster packed, even for a single input row.
const SHORT_ROW: usize = 64;
/// With up to this many rows, a layer's time is that of reading its weights.
const FEW_ROWS: usize = 4;
/// More weights than this do not stay in any core's own cache.
const CACHED_WEIGHTS: usize = 1 << 20;

/// For the weights of each linear layer, how many layers have them, and how many of those have been prepared.
pub(crate) struct Turns(RefCell<HashMap<usize, [usize; 2]>>);

impl Turns {
    pub fn new(nodes: &[Node]) -> Self {
        let mut counts = HashMap::<_, [usize; 2]>::new();
        for node in nodes {
            if let Op::Linear(layer) = &node.op {
                counts.entry(Self::key(&layer.weights)).or_default()[0] += 1;
            }
        }
        Self(counts.into())
    }

    fn key(weights: &Weights) -> usize {
        weights.parts()[0].reach().as_ptr().addr()
    }

    /// How many layers before this one had the same weights, if they recur as in an unrolled loop, and can stay in cache.
    fn next(&self, weights: &Weights) -> Option<usize> {
        let mut counts = self.0.borrow_mut();
        let [all, seen] = counts.get_mut(&Self::key(weights))?;
        *seen += 1;
        (*all > 2 && weights.shape().iter().product::<usize>() <= CACHED_WEIGHTS).then_some(*seen - 1)
    }
}

/// A linear layer, ready to run.
enum Kernel {
    Packed(Arc<Packed<compute::Linear>>),
    /// For one row. It starts with the weights that the layer before, which had the same, left in the cache.
    Backwards(Arc<Packed<compute::Linear>>),
    /// For one row at a time, which gains nothing from a packed copy.
    InPlace {
        isa: Isa,
        weights: Bytes,
        element: Element,
        bias: Option<Vec<f32>>,
    },
}

impl Kernel {
    /// A layer that `is_decoding` mostly gets one row, whatever the most.
    fn new(layer: &Linear, most_rows: usize, is_decoding: bool, packer: &Packer) -> Result<Self> {
        let (weights, shape) = (&layer.weights, layer.weights.shape());
        let turn = packer.turns.next(weights).filter(|_| most_rows == 1);
        let packed = if turn.is_some_and(|turn| turn % 2 == 1) { Self::Backwards } else { Self::Packed };
        let reads_once = most_rows <= FEW_ROWS || is_decoding;
        let source =
            Source::of(weights).or_else(|| reads_once.then(|| Source::narrowed(weights, packer.isa))?);
        if let Some((only, element)) = unscaled(weights)
            && (most_rows == 1 && shape[1] >= SHORT_ROW && turn.is_none())
            && if element == Element::F32 { source.is_none() } else { shape[1].is_multiple_of(16) }
            && let Some(bytes) = only.contiguous()
        {
            return Ok(Self::InPlace {
                isa: packer.isa,
                weights: bytes,
                element,
                bias: weights.bias().map(Vec::from),
            });
        }
        if let Some(source) = source {
            let kernel = packer.compressed(format_args!("linear"), &source, |filter, packing| {
                compute::Linear::compressed(packer.isa, filter, [shape[0], shape[1]], weights.bias(), packing)
            });
            return kernel.map(packed);
        }
        let kernel = packer.floats(format_args!("linear"), weights, |data, strides, packing| {
            let filter = Strided { data, strides: [strides[0], strides[1]] };
            compute::Linear::new(packer.isa, filter, [shape[0], shape[1]], weights.bias(), packing)
        });
        kernel.map(packed)
    }

    fn scratch<'a>(&self, cx: &Context<'a>, rows: usize) -> Result<Scratch<'a, f32>> {
        cx.scratch(match self {
            Self::Packed(kernel) | Self::Backwards(kernel) => {
                kernel.scratch_len(rows, cx.threads().threads())
            }
            Self::InPlace { .. } => 0,
        })
    }

    fn run(
        &self,
        x: &[f32],
        epilogue: Epilogue,
        out: &mut [f32],
        scratch: &mut [f32],
        threads: &dyn Parallel,
    ) {
        match self {
            Self::Backwards(kernel) if x.len() == kernel.inputs() => {
                kernel.run_backwards(x, epilogue, out, threads)
            }
            Self::Packed(kernel) | Self::Backwards(kernel) => {
                kernel.run(x, x.len() / kernel.inputs(), epilogue, out, scratch, threads)
            }
            Self::InPlace { .. } if out.is_empty() => {}
            Self::InPlace { isa, weights, element, bias } => {
                compute::matrix_vector(*isa, (weights, *element), bias.as_deref(), x, epilogue, out, threads)
            }
        }
    }
}

pub(super) fn linear(layer: &Linear, input: &Value, packer: &Packer) -> Result<Body> {
    if let Some(body) = pairs::linear(layer, input, packer)? {
        return Ok(body);
    }
    let most_rows = input.count() / layer.weights.shape()[1];
    let kernel = Kernel::new(layer, most_rows, packer.has_state && input.dynamic, packer)?;
    let (activation, inputs) = (layer.activation, layer.weights.shape()[1]);
    Ok(Box::new(move |cx, operands, out| {
        let (x, epilogue) = (operands.floats(0)?, operands.epilogue(activation)?);
        let mut scratch = kernel.scratch(cx, most_rows.max(x.len() / inputs))?;
        kernel.run(x, epilogue, out.cast_mut()?, &mut scratch, cx.threads());
        Ok(())
    }))
}

pub(super) fn squeeze_excite(layers: &[Linear; 2], input: &Value, packer: &Packer) -> Result<Body> {
    let (isa, most, narrow) = (packer.isa, input.shape[0].bound, layers[0].weights.outputs());
    let (reduce, expand) =
        (Kernel::new(&layers[0], most, false, packer)?, Kernel::new(&layers[1], most, false, packer)?);
    let epilogues = layers.each_ref().map(|layer| Epilogue { residual: None, activation: layer.activation });
    Ok(Box::new(move |cx, operands, out| {
        let (x, shape @ [batch, height, width, channels]) = (operands.floats(0)?, operands.shape(0)?);
        let mut scratch = cx.scratch::<f32>(batch.max(most).saturating_mul(channels + narrow))?;
        let (gates, hidden) = scratch.split_at_mut(batch * channels);
        let (hidden, threads) = (&mut hidden[..batch * narrow], cx.threads());
        compute::mean(isa, x, [batch, height * width, channels], gates, threads);
        reduce.run(gates, epilogues[0], hidden, &mut reduce.scratch(cx, batch.max(most))?, threads);
        expand.run(hidden, epilogues[1], gates, &mut expand.scratch(cx, batch.max(most))?, threads);
        let gates = (&*gates, &[batch, 1, 1, channels][..]);
        compute::binary(isa, Binary::Mul, (x, &shape), gates, None, out.cast_mut()?, threads);
        Ok(())
    }))
}

pub(super) fn matmul(operands: &[&Value], packer: &Packer) -> Body {
    let (isa, [a, b]) = (packer.isa, [operands[0].bounds(), operands[1].bounds()]);
    let (m, k, n) = (a[a.len() - 2], a[a.len() - 1], b[b.len() - 1]);
    let matrices: [usize; 2] = [&a, &b].map(|shape| shape[..shape.len() - 2].iter().product());
    let most =
        MatMul { batch: &[matrices[0].max(matrices[1])], m, k, n }.scratch_len(packer.threads().threads());
    Box::new(move |cx, operands, out| {
        let (a, b, shape) = (operands.args.tensor(0)?, operands.args.tensor(1)?, Shape::new(out.shape())?);
        let (batch, size) = shape.split_at(shape.len() - 2);
        let product = MatMul { batch, m: size[0], k: a.shape()[a.rank() - 1], n: size[1] };
        let mut scratch = cx.scratch(product.scratch_len(cx.threads().threads()).max(most))?;
        let strides = [matrix_strides(&a, shape)?, matrix_strides(&b, shape)?];
        let (a, b) = ((a.cast()?, &strides[0][..]), (b.cast()?, &strides[1][..]));
        product.run(isa, a, b, Epilogue::default(), out.cast_mut()?, &mut scratch, cx.threads());
        Ok(())
    })
}

/// The strides of a stack of matrices, which repeats along the leading axes of the product's `shape`.
fn matrix_strides(matrices: &Tensor, mut shape: Shape) -> Result<Shape> {
    let (rank, own) = (shape.len(), matrices.rank() - 2);
    shape[rank - 2..].copy_from_slice(&matrices.shape()[own..]);
    let mut strides = repeating_strides(matrices, &shape)?;
    // The kernels tell rows from columns by which stride is 1, even if there is only one of them.
    strides[rank - 2..].copy_from_slice(&matrices.strides()[own..]);
    Ok(strides)
}
