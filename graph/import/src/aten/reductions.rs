//! Reductions over neighbouring axes.

use pteron_graph::{Op, Reduction, ValueId};

use super::Instruction;

impl Instruction<'_> {
    /// No list of axes, or an empty one, means them all.
    pub(super) fn reduce(
        &mut self,
        kind: Reduction,
        x: ValueId,
        axes: Option<&[i64]>,
        keep: bool,
    ) -> Option<ValueId> {
        let rank = self.graph[x].rank();
        let mut axes: Vec<usize> = match axes {
            None | Some([]) => (0..rank).collect(),
            Some(axes) => axes.iter().map(|&axis| self.axis(x, axis)).collect::<Option<_>>()?,
        };
        pteron_runtime::sort(&mut axes, usize::lt);
        let run = *axes.first()?..axes.last()? + 1;
        let result = run.clone().eq(axes).then(|| self.add(Op::Reduce(kind, run.clone()), &[x]))??;
        if keep {
            return Some(result);
        }
        self.graph.regroup(result, (0..rank).filter(|axis| !run.contains(axis)).map(Some)).ok()
    }
}
