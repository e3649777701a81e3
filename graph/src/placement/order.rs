//! Moves what would only interrupt a target to the start of the region.

use pteron_runtime::DType;

use super::Home;
use crate::{Graph, Node, Op};

/// No layer looks further back for its weights.
const MAX_DEPTH: usize = 8;

/// For each value, whether a node makes it by widening, dequantising or rearranging constants.
///
/// Such a node has no home. Each part that needs the value gets a copy of the node, so that weights never cross
/// between processors, and are never widened on the way.
pub fn recipes(graph: &Graph) -> Vec<bool> {
    let mut depths: Vec<Option<usize>> =
        graph.value_ids().map(|id| graph[id].constant.as_deref().map(|_| 0)).collect();
    for node in &graph.nodes {
        let is_kind = match node.op {
            Op::Dequantize | Op::Lookup | Op::Permute(_) | Op::Reshape(_) => node.op.is_pure(),
            Op::Cast(DType::F32) => graph[node.inputs[0]].is_narrow(),
            _ => false,
        };
        if is_kind && !graph[node.outputs[0]].dynamic {
            let deepest = node.inputs.iter().try_fold(0, |depth, input| Some(depths[input.0]?.max(depth)));
            depths[node.outputs[0].0] = deepest.map(|depth| depth + 1).filter(|&depth| depth <= MAX_DEPTH);
        }
    }
    depths.into_iter().map(|depth| depth.is_some_and(|depth| depth > 0)).collect()
}

pub(super) fn is_recipe(node: &Node, recipes: &[bool]) -> bool {
    node.outputs.first().is_some_and(|output| recipes[output.0])
}

/// Puts the recipes first, and with them what only the host can run and could run at once, such as a model's masks.
///
/// `choices` has the first target that supports each node, and is returned in the new order.
pub(super) fn hoist(graph: &mut Graph, recipes: &[bool], choices: Vec<Home>) -> Vec<Home> {
    let mut is_early: Vec<bool> = graph.value_ids().map(|id| graph[id].producer.is_none()).collect();
    let (mut early, mut late) = (Vec::new(), Vec::new());
    for (node, choice) in std::mem::take(&mut graph.nodes).into_iter().zip(choices) {
        let is_free = node.op.is_pure() && node.inputs.iter().all(|input| is_early[input.0]);
        let is_moved = is_recipe(&node, recipes) || (is_free && choice.is_none());
        node.outputs.iter().for_each(|output| is_early[output.0] = is_moved);
        if is_moved { early.push((node, choice)) } else { late.push((node, choice)) }
    }
    let (nodes, choices): (Vec<Node>, _) = early.into_iter().chain(late).unzip();
    nodes.into_iter().for_each(|node| graph.push(node));
    choices
}
