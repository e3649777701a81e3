//! Takes up a node so that its one user can be fused into it.

use crate::graph::{Dim, Graph, Op, ValueId};

/// A copy of the node behind a value. A reshape between the two does not matter if it keeps the channels.
pub(super) struct Layer {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    /// The node's own result.
    pub result: ValueId,
    reshape: Option<Vec<Dim>>,
}

impl Layer {
    pub fn behind(graph: &Graph, value: ValueId, accepts: impl Fn(&Op) -> bool) -> Option<Self> {
        let (result, reshape) = match graph.made_only_for(value)? {
            (Op::Reshape(shape), &[x]) if graph[x].shape.last()?.is(*graph[value].shape.last()?) => {
                (x, Some(shape))
            }
            _ => (value, None),
        };
        let (op, inputs) = graph.made_only_for(result).filter(|(op, _)| accepts(op))?;
        Some(Self { op: op.clone(), inputs: inputs.into(), result, reshape: reshape.cloned() })
    }

    /// `value`, which has the shape that the user sees, in the shape of the node's own result.
    pub fn align(&self, graph: &mut Graph, value: ValueId) -> Option<ValueId> {
        match self.reshape {
            Some(_) => graph.add(Op::Reshape(graph[self.result].shape.clone()), &[value]).ok(),
            None => Some(value),
        }
    }

    /// Appends the changed node.
    pub fn append(self, graph: &mut Graph) -> Option<ValueId> {
        let result = graph.add(self.op, &self.inputs).ok()?;
        self.reshape.map_or(Some(result), |shape| graph.add(Op::Reshape(shape), &[result]).ok())
    }
}

pub(super) fn has_weights(op: &Op) -> bool {
    matches!(op, Op::Linear(_) | Op::Conv(_) | Op::ConvTranspose(..))
}
