//! Makes a method of a graph alone.

use pteron_runtime::plan::{Operand, Plan, Region, Slot};
use pteron_runtime::{DimOrder, Method, Options, Result, TensorInfo};

use super::Lowering;
use crate::graph::{Graph, ValueId};

/// A method with the graph's inputs and outputs. The graph must not refer to a plan's scalars.
pub(crate) fn standalone(graph: Graph, options: &Options) -> Result<Method> {
    let mut plan = Plan::default();
    let arena = plan.add_region(Region::Arena(0));
    let mut slots = |values: &[ValueId]| -> Result<Vec<usize>> {
        let slot = |&id: &ValueId| {
            let value = &graph[id];
            let info = TensorInfo::new(value.dtype, value.bounds(), DimOrder::CONTIGUOUS, value.dynamic)?;
            let place = plan.extend_arena(arena, info.max_bytes());
            Ok(plan.add_slot(Slot::new(info, place)))
        };
        values.iter().map(slot).collect()
    };
    let (inputs, outputs) = (slots(&graph.inputs)?, slots(&graph.outputs)?);
    plan.steps = Lowering::new(&mut plan, options).lower(graph, &mut plan, &inputs, &outputs)?;
    [plan.inputs, plan.outputs] =
        [inputs, outputs].map(|slots| slots.into_iter().map(Operand::Tensor).collect());
    plan.link(options)
}
