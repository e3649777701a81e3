//! Makes a method of a graph alone.

use pteron_runtime::plan::{Operand, Plan, Region, Slot};
use pteron_runtime::{DimOrder, Method, Result, TensorInfo};

use crate::{Graph, Loading, Part, ValueId};

/// A method with the graph's inputs and outputs, which the host runs node by node. The graph must have no state, and
/// must not refer to a plan's scalars.
pub fn standalone(graph: Graph, cx: &Loading) -> Result<Method> {
    let mut plan = Plan::default();
    let [ends, workspace] = [(); 2].map(|()| plan.add_region(Region::Arena(0)));
    let mut slots = |values: &[ValueId]| -> Result<Vec<usize>> {
        let slot = |&id: &ValueId| {
            let value = &graph[id];
            let info = TensorInfo::new(value.dtype, value.bounds(), DimOrder::CONTIGUOUS, value.dynamic)?;
            let place = plan.extend_arena(ends, info.max_bytes());
            Ok(plan.add_slot(Slot::new(info, place)))
        };
        values.iter().map(slot).collect()
    };
    let (inputs, outputs) = (slots(&graph.inputs)?, slots(&graph.outputs)?);
    [plan.inputs, plan.outputs] =
        [&inputs, &outputs].map(|slots| slots.iter().copied().map(Operand::Tensor).collect());
    plan.steps = Part { graph, inputs, outputs, workspace }.run_on(cx.host, &mut plan, &cx.aside())?;
    plan.link(cx.options)
}
