//! Makes a step of a body.

use pteron_compute::{Binary, Isa};
use pteron_graph::{Conv, Dim, Op, Shapes, Value};
use pteron_runtime::plan::Routine;
use pteron_runtime::{Args, Context, Event, MAX_RANK, Result, Shape, TensorMut};

use super::{Body, Operands};
use crate::blocks::{Block, after_residual};
use crate::cache::Cached;
use crate::quant::Quant;

/// Checks the operands' shapes whenever they change, and sizes the output, before it runs a body.
pub(super) struct Checked {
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
    /// Whether the operands' shapes cannot change.
    is_static: bool,
}

impl Checked {
    pub fn new(op: Op, body: Body, isa: Isa, values: &[&Value]) -> Self {
        let operands = values.iter().map(|value| Vec::with_capacity(value.rank())).collect();
        let is_static = values.iter().all(|value| !value.dynamic);
        Self {
            op,
            body,
            isa,
            operands,
            result: Vec::with_capacity(MAX_RANK),
            shape: None,
            bare: None,
            is_static,
        }
    }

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
        let doubtful = if self.is_static && self.shape.is_some() { &mut [] } else { &mut self.operands[..] };
        for (index, known) in doubtful.iter_mut().enumerate() {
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
            // What watches a cache must see every run.
            _ if shape.contains(&0) && self.op.private::<Cached>().is_none() => Ok(()),
            None => (self.body)(cx, &Operands { args, count, is_bare: false }, &mut output),
            Some(bare) => self.add_apart(cx, args, bare, &mut output),
        }
    }

    fn flops(&self, _: &Event) -> u64 {
        products(&self.op, &&self.operands[..], &self.result).saturating_mul(2)
    }
}

/// The multiplications that an operation stands for, if it is a product or a layer.
pub(crate) fn products(op: &Op, operands: &dyn Shapes, result: &[Dim]) -> u64 {
    let count = |shape: &[Dim]| shape.iter().map(|dim| dim.bound as u64).product::<u64>();
    let last = |shape: &[Dim]| shape.last().map_or(1, |dim| dim.bound as u64);
    let size = |conv: &Conv| conv.weights.shape().iter().map(|&size| size as u64).product::<u64>();
    let (input, pixels) =
        (operands.get(0).unwrap_or_default(), |shape: &[Dim]| count(shape) / last(shape).max(1));
    let inner = op.private().and_then(Quant::float_op).or(op.private().map(|Cached(op)| op));
    match (inner.unwrap_or(op), op.private(), input.try_into()) {
        (Op::MatMul | Op::Linear(_), ..) => count(result).saturating_mul(last(input)),
        (Op::Conv(conv), ..) => pixels(result).saturating_mul(size(conv)),
        (Op::ConvTranspose(conv, _), ..) => pixels(input).saturating_mul(size(conv)),
        (Op::Attention(op), ..) => {
            let keys = operands.get(1).and_then(|keys| op.layouts[1].shape(keys, op.shared_heads));
            let [.., depth, keys] = keys.unwrap_or([Dim::ONE; 4]).map(|dim| dim.bound as u64);
            pixels(result).saturating_mul(keys.saturating_mul(depth + last(result)))
        }
        (_, Some(Block::Layers(layers)), Ok(mut shape)) => {
            let mut all = 0u64;
            layers.visit(&mut shape, &mut |conv, image| {
                all = all.saturating_add(pixels(image).saturating_mul(size(conv)))
            });
            all
        }
        _ => 0,
    }
}
