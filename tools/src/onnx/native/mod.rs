//! The translation of each of the graph's own operations, whichever importer wrote it.

mod elementwise;
mod layers;
mod movement;

use std::ops::Deref;

use pteron::{DType, Result, bail};
use pteron_graph::{Node, Op, Value, ValueId};

use super::call::Operand;
use super::graph::Wire;
use super::held::Held;

/// A node that is being translated. Its operands have passed the graph's rules of type and shape.
pub struct Native<'g, 'a> {
    pub source: &'a pteron_graph::Graph,
    pub node: &'a Node,
    /// Its operands, without the empty parts of a concatenation.
    pub inputs: Vec<Input<'g, 'a>>,
    pub out: &'a Value,
    /// Gives any earlier value.
    pub find: &'a dyn Fn(ValueId) -> Result<Held<'g>>,
    /// Gives a scalar of the plan.
    pub scalar: &'a dyn Fn(usize) -> Result<Wire<'g>>,
}

pub struct Input<'g, 'a> {
    pub held: Held<'g>,
    pub value: &'a Value,
    pub id: ValueId,
}

impl<'g> Deref for Input<'g, '_> {
    type Target = Held<'g>;

    fn deref(&self) -> &Held<'g> {
        &self.held
    }
}

impl Input<'_, '_> {
    fn operand(&self) -> Operand<'_> {
        Operand { wire: self.materialized(), shape: &self.value.shape }
    }
}

impl<'g> Native<'g, '_> {
    pub fn translate(&self) -> Result<Held<'g>> {
        let result = self.operation()?;
        // A payload's 16-bit values stay in f32 until a cast rounds them.
        let stays_wide = self.node.may_widen
            && (self.out.dtype, result.wire.dtype) == (DType::F16, DType::F32)
            && !matches!(self.node.op, Op::Cast(_));
        Ok(if stays_wide { result } else { result.with(result.wire.cast(self.out.dtype)) })
    }

    fn operation(&self) -> Result<Held<'g>> {
        let Some(x) = self.inputs.first() else { bail!("it has no operand") };
        Ok(match &self.node.op {
            op if op.is_elementwise() => self.elementwise()?,
            Op::Copy => x.held.clone(),
            Op::Permute(axes) => x.permuted(axes),
            Op::Reshape(sizes) => self.reshape(x, sizes)?,
            Op::Broadcast(sizes) => self.broadcast(x, sizes)?,
            Op::Fill(fill, dtype) => {
                x.with(x.wire.graph.scalar(*fill, *dtype).binary("Expand", x.wire.shape()))
            }
            Op::Slice(slice) => movement::slice(x, slice),
            Op::Pad(pad) => x.with(x.wire.pad(&x.for_wire(&pad.sizes), pad.fill.to_f64())?),
            Op::Concat(axis) => self.concat(*axis),
            Op::Take(axis) => self.plain(x.materialized().gather(*axis, self.inputs[1].materialized())),
            Op::Gather(axis) => self.gather(*axis),
            Op::Scatter { axis, adds: false } => self.scatter(*axis),
            Op::Scatter { .. } => bail!("opset 10 has no scatter that adds"),
            Op::Reduce(reduction, axes) => layers::reduce(x, *reduction, &x.axes[axes.clone()]),
            Op::Pool(kind, window, None) => layers::pool(x, *kind, window)?,
            Op::MatMul => self.plain(x.materialized().widen().binary("MatMul", self.wide(1))),
            Op::Filter(filter) => self.filter(*filter)?,
            Op::Resize(size, aligns_corners) => layers::resize(x, *size, *aligns_corners)?,
            Op::Softmax => self.plain(self.wide(0).softmax("Softmax", self.out.rank() - 1, self.out.rank())),
            Op::Norm(norm) => self.norm(norm)?,
            // `ArgMaxPool`, and what only passes and targets make.
            _ => bail!("there is no rule for it"),
        })
    }

    /// The result that a tensor stands for as it is.
    fn plain(&self, wire: Wire<'g>) -> Held<'g> {
        Held::plain(wire, self.out.rank())
    }

    /// An operand, in the type to compute in.
    fn wide(&self, index: usize) -> Wire<'g> {
        self.inputs[index].materialized().widen()
    }

    /// The operand whose order of axes the others take. Constants are rearranged for free, so they never lead.
    fn lead(&self) -> &Held<'g> {
        let cost = |input: &&Input| {
            (input.value.rank() < self.out.rank(), input.value.is_settled, !input.axes.is_sorted())
        };
        self.inputs.iter().min_by_key(cost).unwrap_or(&self.inputs[0])
    }
}
