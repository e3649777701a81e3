//! Joins dynamically quantised layers that have one input, so that it is quantised once and the threads meet once.

use std::cell::RefCell;
use std::collections::HashMap;

use pteron_graph::{Binary, Graph, Linear, Node, Op, Slice, ValueId, Weights};

/// Makes `f(gate(x)) × up(x)`, as in SwiGLU, one layer and one pass over its result.
pub(crate) fn gate(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Binary(Binary::Mul, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let layer = |value| match graph.made_only_for(value)? {
        (Op::Linear(layer), &[x]) if layer.weights.coding().is_dynamic() => Some((layer, x)),
        _ => None,
    };
    let ((a, x), (b, other)) = (layer(a)?, layer(b)?);
    let (function, gate, up) = match (a.activation, b.activation) {
        (Some(function), None) => (function, &a.weights, &b.weights),
        (None, Some(function)) => (function, &b.weights, &a.weights),
        _ => return None,
    };
    let weights = Weights::join(&[gate, up]).filter(|_| x == other && gate.outputs() == up.outputs())?;
    let both = graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()?;
    graph.add(Op::Gate(function), &[both]).ok()
}

/// Makes the bare layers on each input, such as those for queries, keys and values, slices of one.
pub(crate) fn merge(graph: &mut Graph) {
    let mut families: HashMap<ValueId, Vec<(ValueId, &Weights)>> = HashMap::new();
    for node in &graph.nodes {
        if let (Op::Linear(Linear { weights, activation: None }), &[x]) = (&node.op, &node.inputs[..])
            && weights.coding().is_dynamic()
        {
            families.entry(x).or_default().push((node.outputs[0], weights));
        }
    }
    // Each member's joint layer, and its first column there.
    let (mut joint, mut members) = (Vec::new(), HashMap::new());
    for family in families.into_values().filter(|family| family.len() > 1) {
        let Some(weights) = Weights::join(&family.iter().map(|member| member.1).collect::<Vec<_>>()) else {
            continue;
        };
        family.iter().fold(0, |column, (output, weights)| {
            members.insert(*output, (joint.len(), column));
            column + weights.outputs() as i64
        });
        joint.push(weights);
    }
    if joint.is_empty() {
        return;
    }
    let made = RefCell::new(HashMap::new());
    graph.rewrite(&[&|graph: &mut Graph, node: &Node| {
        let &(family, start) = members.get(node.outputs.first()?)?;
        let known = made.borrow().get(&family).copied().filter(|&all| graph.made_by(all).is_some());
        let layer = || Op::Linear(Linear { weights: joint[family].clone(), activation: None });
        let all = known.or_else(|| graph.add(layer(), &node.inputs).ok())?;
        made.borrow_mut().insert(family, all);
        let (axis, len) = (graph[all].rank() - 1, graph[node.outputs[0]].shape.last()?.bound as i64);
        graph.add(Op::Slice(Slice { axis, start, end: start + len, step: 1 }), &[all]).ok()
    }]);
}
