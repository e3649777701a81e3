//! Operators that read or write by a tensor of indices.

use pteron_graph::{Op, ValueId};

use super::Instruction;
use super::arguments::Term;

impl Instruction<'_> {
    pub(super) fn embedding(&mut self, rows: ValueId, indices: ValueId) -> Option<ValueId> {
        (self.graph[rows].rank() == 2).then(|| self.add(Op::Take(0), &[rows, indices]))?
    }

    pub(super) fn index_select(&mut self, x: ValueId, axis: i64, indices: ValueId) -> Option<ValueId> {
        let axis = self.axis(x, axis).filter(|_| self.graph[indices].rank() == 1)?;
        self.add(Op::Take(axis), &[x, indices])
    }

    pub(super) fn scatter(
        &mut self,
        x: ValueId,
        axis: i64,
        indices: ValueId,
        source: Term,
        adds: bool,
    ) -> Option<ValueId> {
        let source = match source {
            // In the graph, a source without axes would be repeated.
            Term::Tensor(source) => Some(source).filter(|&source| self.graph[source].rank() > 0)?,
            number => self.operand(number, self.graph[x].dtype)?,
        };
        self.add(Op::Scatter { axis: self.axis(x, axis)?, adds }, &[x, indices, source])
    }
}
