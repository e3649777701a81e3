//! Whether a stretch of nodes is worth a trip to the GPU.
//!
//! The unit is one multiply-add of a CPU core. The figures are orders of magnitude, and have not been measured on a GPU.

use std::collections::HashMap;

use pteron_graph::{Graph, Node, Op, Role, Value};

/// A submission and the wait for it: about a tenth of a millisecond.
const TRIP: u64 = 4 << 20;
/// A byte that crosses.
const BYTE: u64 = 8;
/// A number that the CPU reads from memory for one use.
const ELEMENT: u64 = 8;

pub(crate) fn pays(graph: &Graph, nodes: &[Node]) -> bool {
    // How often each value is used inside, and whether it is made there.
    let mut values = HashMap::<_, (usize, bool)>::new();
    for node in nodes {
        node.inputs.iter().for_each(|&input| values.entry(input).or_default().0 += 1);
        node.outputs.iter().for_each(|&output| values.entry(output).or_default().1 = true);
    }
    let crosses = |value: &Value, (uses, is_made): (usize, bool)| {
        !value.is_settled && (!is_made || uses < value.uses())
    };
    let crossing = values
        .into_iter()
        .map(|(id, inside)| (&graph[id], inside))
        .filter(|&(value, inside)| crosses(value, inside));
    let bytes = crossing.map(|(value, _)| value.max_bytes() as u64).fold(0, u64::saturating_add);
    let gain = nodes.iter().map(|node| work(graph, node)).fold(0, u64::saturating_add);
    gain > bytes.saturating_mul(BYTE).saturating_add(TRIP)
}

fn work(graph: &Graph, node: &Node) -> u64 {
    let Some(result) = node.outputs.last().map(|&output| &graph[output]) else { return 0 };
    let (count, operand) = (result.count() as u64, |index: usize| &graph[node.inputs[index]]);
    let last = |value: &Value| value.shape.last().map_or(1, |dim| dim.bound.max(1) as u64);
    let layer = |weights: u64| (count / last(result)).max(ELEMENT).saturating_mul(weights);
    match (&node.op, node.op.layer()) {
        (_, Some((weights, _))) => layer(weights.shape().iter().product::<usize>() as u64),
        (Op::Filter(_), _) => layer(operand(1).count() as u64),
        (Op::MatMul, _) => count.saturating_mul(last(operand(0))),
        (op, _) if op.role() == Role::Renames => 0,
        (op, _) => {
            let is_heavy = op.role() == Role::Heavy;
            let read = node.inputs.iter().map(|&input| graph[input].count() as u64).filter(|_| is_heavy);
            read.fold(count, u64::saturating_add).saturating_mul(ELEMENT)
        }
    }
}
