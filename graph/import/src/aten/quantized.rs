//! The `quantized_decomposed::` conversions of an undelegated model.

use pteron_graph::{Op, ValueId};
use pteron_runtime::{DType, Scalar};

use super::Instruction;
use super::arguments::Term;

impl Instruction<'_> {
    pub(super) fn convert_whole(&mut self, op: Op, x: ValueId, scale: f64, offset: i64) -> Option<ValueId> {
        let scale = self.operand(Term::Number(Scalar::Double(scale)), DType::F64)?;
        let offset = self.operand(Term::Number(Scalar::Int(offset)), DType::I32)?;
        self.add(op, &[x, scale, offset])
    }

    pub(super) fn convert_channels(
        &mut self,
        op: Op,
        x: ValueId,
        scales: ValueId,
        offsets: Option<ValueId>,
        axis: i64,
    ) -> Option<ValueId> {
        let (axis, mut operands) = (self.axis(x, axis)?, vec![x]);
        let (channels, mut shape) = (self.graph[x].shape[axis].bound, vec![1; self.graph[x].rank()]);
        shape[axis] = channels;
        // One scale would stand for any number of channels, where the operator wants exactly one. Of weights, that is known.
        if channels == 1 && !(matches!(op, Op::Dequantize) && self.graph[x].constant.is_some()) {
            return None;
        }
        for parameter in [Some(scales), offsets].into_iter().flatten() {
            let shape = (self.fixed_shape(parameter)? == [channels]).then_some(&shape)?;
            operands.push(self.graph.reshape(parameter, shape).ok()?);
        }
        self.add(op, &operands)
    }
}
