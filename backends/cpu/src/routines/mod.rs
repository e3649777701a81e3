//! Runs operations on the kernels of `pteron-compute`.

mod attention;
mod checked;
mod convolution;
mod images;
mod movement;
mod pairs;
mod pointwise;
mod products;
mod transformer;

use pteron_compute::{Epilogue, Unary};
use pteron_graph::{Op, Reduction, Value};
use pteron_runtime::plan::Action;
use pteron_runtime::{Args, Context, DType, Result, TensorMut, bail};

pub(crate) use self::checked::products;
pub(crate) use self::movement::{broadcast_to, relabel};
pub(crate) use self::products::Turns;
use crate::blocks::{Block, Layers};
use crate::cache::Cached;
use crate::chains::Fused;
use crate::copies::{Join, Remap};
use crate::mixes::Mixed;
use crate::packed::Packer;
use crate::quant;
use crate::rows::Rows;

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
    let body = body(&op, operands, packer)?;
    Ok(Action::Routine(Box::new(checked::Checked::new(op, body, packer.isa, operands))))
}

fn body(op: &Op, operands: &[&Value], packer: &Packer) -> Result<Body> {
    let (isa, x) = (packer.isa, operands[0]);
    Ok(match op {
        Op::Copy => movement::copy(),
        Op::Permute(axes) => movement::permute(isa, axes.clone()),
        Op::Slice(slice) => movement::slice(isa, *slice),
        Op::Strided(view) => movement::gather(isa, view.clone()),
        Op::Pad(pad) => movement::pad(pad, x.dtype)?,
        Op::Concat(axis) => movement::concat(isa, *axis),
        Op::Cast(_) => pointwise::cast(isa),
        Op::Unary(function) => pointwise::unary(isa, *function),
        Op::Binary(function, then) => pointwise::binary(isa, *function, *then),
        Op::Reduce(Reduction::Mean, axes) => pointwise::mean(isa, axes.clone()),
        Op::Softmax => pointwise::softmax(isa),
        Op::Norm(norm) => pointwise::norm(isa, norm.clone()),
        Op::GroupNorm(norm) => pointwise::group_norm(isa, (**norm).clone(), x),
        Op::Gate(function) => transformer::gate(isa, *function),
        Op::Rotate(pairing) => transformer::rotate(isa, *pairing),
        Op::MatMul => products::matmul(operands, packer),
        _ if op.layer().is_some_and(|(weights, _)| weights.coding().is_dynamic()) => {
            quant::dynamic(op, x, packer)?
        }
        Op::Linear(layer) => products::linear(layer, x, packer)?,
        Op::Conv(layer) => convolution::layers(&Layers::new(vec![layer.clone()]), x, packer)?,
        Op::ConvTranspose(layer, extra) => convolution::transposed(layer, *extra, packer)?,
        Op::Attention(op) => attention::attention(op, operands, packer),
        Op::Pool(kind, window, then) => images::pool(isa, *kind, *window, *then),
        Op::ArgMaxPool(window) => images::argmax_pool(*window),
        Op::Resize(size, align_corners) => images::resize(isa, *size, *align_corners),
        _ => private(op, operands, packer)?,
    })
}

fn private(op: &Op, operands: &[&Value], packer: &Packer) -> Result<Body> {
    if let Some(block) = op.private() {
        match block {
            Block::Layers(layers) => convolution::layers(layers, operands[0], packer),
            Block::SqueezeExcite(layers) => products::squeeze_excite(layers, operands[0], packer),
        }
    } else if let Some(op) = op.private() {
        quant::prepare(op, operands, packer)
    } else if let Some(Cached(op)) = op.private() {
        body(op, operands, packer)
    } else if let Some(chain) = op.private::<Fused>() {
        chain.prepare(packer.isa)
    } else if let Some(join) = op.private::<Join>() {
        Ok(join.prepare(packer.isa))
    } else if let Some(remap) = op.private::<Remap>() {
        Ok(remap.prepare(packer.isa))
    } else if let Some(mixed) = op.private::<Mixed>() {
        Ok(mixed.prepare(packer.isa))
    } else if let Some(rows) = op.private::<Rows>() {
        Ok(rows.prepare(packer.isa))
    } else {
        bail!(Unsupported, "there is no kernel for this {}", op.name())
    }
}
