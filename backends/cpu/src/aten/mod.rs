//! Writes ATen instructions as engine operations.
//!
//! Only the common forms are claimed. Anything else, invalid arguments included, stays a call of its kernel.

mod layers;
mod movement;
mod pointwise;

use crate::graph::{Argument, Call, Constant, Graph, Node, Op, ValueId};

/// A value that equals the call's first output, if the engine has the operation.
pub(crate) fn claim(
    graph: &mut Graph,
    call: &Call,
    inputs: &[ValueId],
    outputs: &[ValueId],
) -> Option<ValueId> {
    let mut claim = Claim { graph, call, inputs, outputs };
    let value = movement::claim(&mut claim)
        .or_else(|| pointwise::claim(&mut claim))
        .or_else(|| layers::claim(&mut claim))
        .or_else(|| crate::quant::claim(graph, call, inputs, outputs))?;
    // The exporter knows which sizes vary, so it may have planned a static result of dynamic operands.
    let planned = &graph[*outputs.first()?];
    if graph[value].dynamic && !planned.dynamic && graph[value].has_bounds_of(planned) {
        return graph.reshape(value, &planned.bounds()).ok();
    }
    Some(value)
}

/// The rule for calls that could not be claimed on import: it is only now known that their weights are constant,
/// or that their other outputs are unused.
pub(crate) fn reclaim(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let Op::Call(call) = &node.op else { return None };
    let mut parts = Claim { graph, call, inputs: &node.inputs, outputs: &node.outputs };
    if let Some(parts) = movement::split(&mut parts) {
        node.outputs.iter().zip(parts).for_each(|(&old, new)| _ = graph.replace(old, new));
        return None;
    }
    let others_unused = node.outputs.iter().skip(1).all(|&output| graph[output].uses() == 0);
    others_unused.then(|| claim(graph, call, &node.inputs, &node.outputs))?
}

/// A call that is being claimed. Positions are those of the operator's schema.
struct Claim<'a> {
    graph: &'a mut Graph,
    call: &'a Call,
    inputs: &'a [ValueId],
    /// What the program planned.
    outputs: &'a [ValueId],
}

impl Claim<'_> {
    fn add(&mut self, op: Op, inputs: &[ValueId]) -> Option<ValueId> {
        self.graph.add(op, inputs).ok()
    }

    fn tensor(&self, position: usize) -> Option<ValueId> {
        match self.call.args.get(position)? {
            Argument::Input(index) => Some(self.inputs[*index]),
            _ => None,
        }
    }

    fn constant(&self, position: usize) -> Option<Constant> {
        self.graph[self.tensor(position)?].constant.clone()
    }

    /// `Some(None)` for an argument that is None, and `None` for one that `read` cannot give.
    fn optional<T>(
        &self,
        position: usize,
        read: impl FnOnce(&Self, usize) -> Option<T>,
    ) -> Option<Option<T>> {
        if self.call.is_none(position) { Some(None) } else { read(self, position).map(Some) }
    }

    /// An axis of `value`, which may be counted from the end.
    fn axis(&self, value: ValueId, axis: i64) -> Option<usize> {
        let rank = self.graph[value].rank() as i64;
        (-rank..rank).contains(&axis).then(|| axis.rem_euclid(rank) as usize)
    }
}
