//! Runs operations on the kernels of `pteron-compute`.

mod attention;
mod convolution;
mod images;
mod movement;
mod pointwise;
mod products;
mod transformer;

use pteron_compute::{Binary, Epilogue, Isa, Unary};
use pteron_runtime::plan::{Action, Routine};
use pteron_runtime::{Args, Context, DType, Event, MAX_RANK, Result, Shape, TensorMut, bail};

use crate::blocks::{Block, after_residual};
use crate::packed::Packer;
use crate::quant::{self, Quant};
use crate::rows::Rows;
pub(crate) use movement::{broadcast_to, relabel};
use pteron_graph::{Conv, Dim, Op, Reduction, Value};

/// Writes an output that is not empty and has its shape, from operands that [`Op::infer`] has accepted.
pub(crate) type Body = Box<dyn Fn(&Context, &Operands, &mut TensorMut) -> Result<()> + Send>;

/// A step's inputs.
pub(crate) struct Operands<'a, 'b> {
    pub args: &'b Args<'a>,
    pub count: usize,
    /// Whether a layer must leave its residual and its activation to the caller.
    is_bare: bool,
}

impl<'a> Operands<'a, '_> {
    pub fn floats(&self, index: usize) -> Result<&'a [f32]> {
        self.args.tensor(index)?.cast()
    }

    /// The shape of an operand that is known to have `N` axes.
    pub fn shape<const N: usize>(&self, index: usize) -> Result<[usize; N]> {
        let tensor = self.args.tensor(index)?;
        tensor.shape().try_into().map_err(|_| pteron_runtime::error!("operand {index} must have {N} axes"))
    }

    /// What a layer ends with. Its second operand, if it has one, is the residual.
    pub fn epilogue(&self, activation: Option<Unary>) -> Result<Epilogue<'a>> {
        if self.is_bare {
            return Ok(Epilogue::default());
        }
        Ok(Epilogue { residual: (self.count > 1).then(|| self.floats(1)).transpose()?, activation })
    }
}

/// Whether [`prepare`] can run an operation whose first operand has this type.
pub(crate) fn exists_for(op: &Op, dtype: DType) -> bool {
    match op {
        Op::Unary(_) | Op::Binary(..) | Op::Reduce(Reduction::Mean, _) => dtype == DType::F32,
        Op::Cast(to) => pointwise::can_cast(dtype, *to),
        Op::Math(_) | Op::Compare(_) | Op::Select | Op::Quantize(..) | Op::Dequantize | Op::Broadcast(_) => {
            false
        }
        Op::Fill(..) | Op::Take(_) | Op::Gather(_) | Op::Scatter { .. } | Op::Reduce(..) | Op::Write(_) => {
            false
        }
        _ => true,
    }
}

/// Packs what `op` needs, and makes the action that runs it on tensors like `operands`.
pub(crate) fn prepare(op: Op, operands: &[&Value], packer: &Packer) -> Result<Action> {
    let (isa, x) = (packer.isa, operands[0]);
    let body = match &op {
        Op::Copy => movement::copy(),
        Op::Permute(axes) => movement::permute(isa, axes.clone()),
        Op::Slice(slice) => movement::slice(isa, *slice),
        Op::Strided(view) => movement::gather(isa, view.clone()),
        Op::Pad(pad) => movement::pad(pad, x.dtype)?,
        Op::Concat(axis) => movement::concat(*axis),
        Op::Cast(_) => pointwise::cast(isa),
        Op::Unary(function) => pointwise::unary(isa, *function),
        Op::Binary(function, then) => pointwise::binary(isa, *function, *then),
        Op::Reduce(Reduction::Mean, axes) => pointwise::mean(isa, axes.clone()),
        Op::Softmax => pointwise::softmax(isa),
        Op::Norm(norm) => pointwise::norm(isa, norm.clone()),
        Op::Gate(function) => transformer::gate(isa, *function),
        Op::Rotate(pairing) => transformer::rotate(isa, *pairing),
        Op::MatMul => products::matmul(operands, packer),
        _ if op.layer().is_some_and(|(weights, _)| weights.coding().is_dynamic()) => {
            quant::dynamic(&op, x, packer)?
        }
        Op::Linear(layer) => products::linear(layer, x, packer)?,
        Op::Conv(layer) => convolution::conv(layer, false, x, packer)?,
        Op::ConvTranspose(layer, extra) => convolution::transposed(layer, *extra, packer)?,
        Op::Attention(op) => attention::attention(op, operands, packer),
        Op::Pool(kind, window, then) => images::pool(isa, *kind, *window, *then),
        Op::ArgMaxPool(window) => images::argmax_pool(*window),
        Op::Resize(size, align_corners) => images::resize(isa, *size, *align_corners),
        _ => match (op.private(), op.private()) {
            (Some(Block::Planar(layer)), _) => convolution::conv(layer, true, x, packer)?,
            (Some(Block::InvertedResidual(layers)), _) => convolution::inverted_residual(layers, x, packer)?,
            (Some(Block::SqueezeExcite(layers)), _) => products::squeeze_excite(layers, x, packer)?,
            (_, Some(op)) => quant::prepare(op, operands, packer)?,
            _ => match op.private::<Rows>() {
                Some(rows) => rows.prepare(isa),
                None => bail!(Unsupported, "there is no kernel for this {}", op.name()),
            },
        },
    };
    Ok(Action::Routine(Box::new(Checked {
        op,
        body,
        isa,
        operands: operands.iter().map(|value| Vec::with_capacity(value.rank())).collect(),
        result: Vec::with_capacity(MAX_RANK),
        shape: None,
        bare: None,
    })))
}

/// Checks the operands' shapes whenever they change, and sizes the output, before it runs a body.
struct Checked {
    op: Op,
    body: Body,
    isa: Isa,
    /// The shapes of the last run, and the result's.
    operands: Vec<Vec<Dim>>,
    result: Vec<Dim>,
    /// `result` as sizes, if `operands` were accepted.
    shape: Option<Shape>,
    /// A layer's own shape, if its residual has another, so that one of them is broadcast.
    bare: Option<Shape>,
}

impl Checked {
    fn infer(&mut self, operands: usize) -> Result<Shape> {
        self.op.infer(&&self.operands[..operands], &mut self.result)?;
        let mut shape = Shape::default();
        self.result.iter().try_for_each(|dim| shape.push(dim.bound))?;
        Ok(shape)
    }

    #[cold]
    fn settle(&mut self) -> Result<()> {
        self.bare = None;
        if self.operands.len() == 2 && after_residual(&self.op).is_some() {
            self.bare = Some(self.infer(1)?).filter(|_| self.result != self.operands[1]);
        }
        self.shape = Some(self.infer(self.operands.len())?);
        Ok(())
    }

    /// Runs a layer in its own shape, and then broadcasts the sum with its residual.
    #[cold]
    fn add_apart(&self, cx: &Context, args: &Args, bare: &Shape, output: &mut TensorMut) -> Result<()> {
        let (shape, residual) = (Shape::new(output.shape())?, args.tensor(1)?);
        output.resize(bare)?;
        (self.body)(cx, &Operands { args, count: 2, is_bare: true }, output)?;
        let mut own = cx.scratch::<f32>(bare.iter().product())?;
        own.copy_from_slice(output.cast_mut()?);
        output.resize(&shape)?;
        let (terms, then) = ((residual.cast()?, residual.shape()), after_residual(&self.op).flatten());
        pteron_compute::binary(
            self.isa,
            Binary::Add,
            (&own, bare),
            terms,
            then,
            output.cast_mut()?,
            cx.threads(),
        );
        Ok(())
    }
}

impl Routine for Checked {
    fn name(&self) -> &str {
        self.op.name()
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        for (index, known) in self.operands.iter_mut().enumerate() {
            let tensor = args.tensor(index)?;
            if !known.iter().map(|dim| &dim.bound).eq(tensor.shape()) {
                self.shape = None;
                known.clear();
                known.extend(tensor.shape().iter().map(|&size| Dim::fixed(size)));
            }
        }
        if self.shape.is_none() {
            self.settle()?;
        }
        let (count, shape) = (self.operands.len(), self.shape.as_deref().unwrap_or_default());
        let mut output = args.output(count)?;
        output.resize(shape)?;
        match &self.bare {
            _ if shape.contains(&0) => Ok(()),
            None => (self.body)(cx, &Operands { args, count, is_bare: false }, &mut output),
            Some(bare) => self.add_apart(cx, args, bare, &mut output),
        }
    }

    fn flops(&self, _: &Event) -> u64 {
        let count = |shape: &[Dim]| shape.iter().map(|dim| dim.bound as u64).product::<u64>();
        let last = |shape: &[Dim]| shape.last().map_or(1, |dim| dim.bound as u64);
        let size = |conv: &Conv| conv.weights.shape().iter().map(|&size| size as u64).product::<u64>();
        let (input, results) = (&self.operands[0], count(&self.result));
        let pixels = |shape: &[Dim]| count(shape) / last(shape).max(1);
        let products = match self.op.private().and_then(Quant::float_op).unwrap_or(&self.op) {
            Op::MatMul | Op::Linear(_) => results.saturating_mul(last(input)),
            Op::Conv(conv) => pixels(&self.result).saturating_mul(size(conv)),
            Op::ConvTranspose(conv, _) => pixels(input).saturating_mul(size(conv)),
            Op::Private(_) => {
                let layers = self.op.private().map_or(&[][..], Block::convolutions);
                let before = layers.iter().position(Conv::is_depthwise).unwrap_or(0);
                let each = layers.iter().enumerate();
                each.map(|(i, conv)| pixels(if i < before { input } else { &self.result }) * size(conv)).sum()
            }
            Op::Attention(op) => {
                let [.., depth, keys] =
                    op.layouts[1].shape(&self.operands[1], op.heads).unwrap_or([Dim::ONE; 4]);
                let [depth, keys] = [depth, keys].map(|dim| dim.bound as u64);
                pixels(&self.result).saturating_mul(keys * (depth + last(&self.result)))
            }
            _ => 0,
        };
        products.saturating_mul(2)
    }
}
