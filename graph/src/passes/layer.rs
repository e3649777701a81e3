//! Takes up a node so that its one user can be fused into it.

use crate::{Dim, Graph, Op, ValueId};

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

    /// Adds `residual`, which has the bounds that the user sees, to the node's result.
    pub fn add_residual(&mut self, graph: &mut Graph, mut residual: ValueId) -> Option<()> {
        let is_static = !graph[self.result].dynamic && !graph[residual].dynamic;
        match (self.reshape.take(), &self.op) {
            (None, _) => {}
            (Some(shape), _) if is_static => {
                residual = graph.reshape(residual, &graph[self.result].bounds()).ok()?;
                self.reshape = Some(shape);
            }
            // The two broadcast along the axes that the user sees, so the layer must have those.
            (Some(mut shape), Op::Linear(layer)) => {
                *shape.last_mut()? = Dim::fixed(layer.weights.shape()[1]);
                self.inputs[0] = graph.add(Op::Reshape(shape), &self.inputs).ok()?;
            }
            _ => return None,
        }
        self.inputs.push(residual);
        Some(())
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
