//! Joins linear layers that have one input. A target says which: it then quantises that input once, or launches once.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use crate::{Binary, Graph, Linear, Node, Op, Slice, Value, ValueId, Weights};

/// Whether a joint layer with these weights is wanted, on this input.
pub type Wanted<'a> = &'a dyn Fn(&Weights, &Value) -> bool;

/// Makes `f(gate(x)) × up(x)`, as in SwiGLU, one layer and one pass over its result.
pub fn gate(graph: &mut Graph, node: &Node, is_wanted: Wanted) -> Option<ValueId> {
    let (Op::Binary(Binary::Mul, None), &[a, b]) = (&node.op, &node.inputs[..]) else { return None };
    let layer = |value| match graph.made_only_for(value)? {
        (Op::Linear(layer), &[x]) => Some((layer, x)),
        _ => None,
    };
    let ((a, x), (b, other)) = (layer(a)?, layer(b)?);
    let (function, gate, up) = match (a.activation, b.activation) {
        (Some(function), None) => (function, &a.weights, &b.weights),
        (None, Some(function)) => (function, &b.weights, &a.weights),
        _ => return None,
    };
    let weights = (x == other && gate.outputs() == up.outputs()).then(|| Weights::join(&[gate, up]))?;
    let weights = weights.filter(|weights| is_wanted(weights, &graph[x]))?;
    let both = graph.add(Op::Linear(Linear { weights, activation: None }), &[x]).ok()?;
    graph.add(Op::Gate(function), &[both]).ok()
}

/// Makes the bare layers on each input, such as those for queries, keys and values, slices of one.
pub fn merge(graph: &mut Graph, is_wanted: Wanted) {
    let mut families: HashMap<ValueId, Vec<(ValueId, &Weights)>> = HashMap::new();
    // A gate's layer stays whole, so that a target can do the two at once.
    let gates = graph.nodes.iter().filter(|node| matches!(node.op, Op::Gate(_)));
    let gated: HashSet<ValueId> = gates.map(|node| node.inputs[0]).collect();
    for node in &graph.nodes {
        if let (Op::Linear(Linear { weights, activation: None }), &[x]) = (&node.op, &node.inputs[..])
            && !gated.contains(&node.outputs[0])
            && is_wanted(weights, &graph[x])
        {
            families.entry(x).or_default().push((node.outputs[0], weights));
        }
    }
    // Each member's joint layer, and its first column there.
    let (mut joint, mut members) = (Vec::new(), HashMap::new());
    for (x, family) in families.into_iter().filter(|(_, family)| family.len() > 1) {
        let weights = Weights::join(&family.iter().map(|member| member.1).collect::<Vec<_>>());
        let Some(weights) = weights.filter(|weights| is_wanted(weights, &graph[x])) else { continue };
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
