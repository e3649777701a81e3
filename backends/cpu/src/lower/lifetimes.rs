//! Which values share bytes, how long those bytes are needed, and which can be the program's own.

use pteron_runtime::Result;
use pteron_runtime::plan::{Place, Plan};
use pteron_runtime::ranges::RangeMap;

use super::is_addressable;
use super::joins::{self, Inside};
use pteron_graph::{Graph, Node, Op, ValueId};

/// If the node's result is a run of its operand's elements, the first of them. It then needs no copy.
pub(super) fn alias_offset(node: &Node) -> Option<usize> {
    match &node.op {
        Op::Reshape(_) => Some(0),
        Op::Strided(view) if view.is_contiguous() && view.count() > 0 => Some(view.offset),
        _ => None,
    }
}

/// Each field has an entry for each value.
pub(super) struct Lifetimes {
    /// The value whose bytes this one lies in.
    pub root: Vec<ValueId>,
    /// For a root, the last node that needs its bytes. `usize::MAX` if an output does.
    pub last_use: Vec<usize>,
    /// For a root that is computed right where an output belongs, that output's slot.
    pub direct: Vec<Option<usize>>,
    pub is_output: Vec<bool>,
    /// For a part of a concatenation that is computed in place, the element of its root where it starts.
    pub starts: Vec<Option<usize>>,
}

impl Lifetimes {
    /// `inputs` and `outputs` are the slots behind the graph's.
    pub fn new(graph: &mut Graph, plan: &Plan, inputs: &[usize], outputs: &[usize]) -> Result<Self> {
        // Storing one output may overwrite an input or a state, so none may still lie in one by then.
        let root = roots(graph, &Inside::new());
        for position in 0..graph.outputs.len() {
            let output = graph.outputs[position];
            if graph.made_by(root[output.index()]).is_none() || graph[root[output.index()]].state.is_some() {
                graph.outputs[position] = graph.add(Op::Copy, &[output])?;
            }
        }
        let inside = joins::write_in_place(graph)?;
        let root = roots(graph, &inside);
        let (mut born, mut last_use, mut starts) =
            (vec![None; root.len()], vec![0; root.len()], vec![None; root.len()]);
        inside.iter().for_each(|&(part, _, start)| starts[part.index()] = Some(start));
        for (index, node) in graph.nodes.iter().enumerate() {
            node.outputs
                .iter()
                .for_each(|output| _ = born[root[output.index()].index()].get_or_insert(index));
            node.inputs
                .iter()
                .chain(&node.outputs)
                .for_each(|value| last_use[root[value.index()].index()] = index);
        }

        // In a valid file an output may overlap an input, or an earlier output that is needed in part.
        let states = graph.nodes.iter().filter_map(|node| match node.op {
            Op::Read(state) => Some((&node.outputs[0], &graph.states[state].slot)),
            _ => None,
        });
        let mut by_last_use: Vec<_> =
            graph.inputs.iter().zip(inputs).filter(|(v, _)| graph[**v].uses() > 0).chain(states).collect();
        pteron_runtime::sort(&mut by_last_use, |(a, _), (b, _)| last_use[a.index()] < last_use[b.index()]);
        let mut read_until = RangeMap::default();
        for (value, &slot) in by_last_use {
            read_until.insert(plan.slots[slot].place, last_use[value.index()]);
        }
        let places: Vec<Place> = outputs.iter().map(|&slot| plan.slots[slot].place).collect();
        let (mut direct, mut is_output) = (vec![None; root.len()], vec![false; root.len()]);
        for ((&value, &slot), shared) in graph.outputs.iter().zip(outputs).zip(overlapping(&places)) {
            let (root, place) = (root[value.index()], plan.slots[slot].place);
            (last_use[root.index()], is_output[value.index()]) = (usize::MAX, true);
            if !shared
                && is_addressable(&plan.slots[slot])
                && (graph[value].count() == graph[root].count() && graph[root].max_bytes() <= place.len)
                && read_until.overlapping(place).all(|(_, last)| Some(last) < born[root.index()])
            {
                direct[root.index()].get_or_insert(slot);
            }
        }
        Ok(Self { root, last_use, direct, is_output, starts })
    }
}

fn roots(graph: &Graph, inside: &Inside) -> Vec<ValueId> {
    let mut root: Vec<ValueId> = graph.value_ids().collect();
    inside.iter().for_each(|&(part, whole, _)| root[part.index()] = whole);
    for node in &graph.nodes {
        let alias = alias_offset(node).map(|_| (node.inputs[0], node.outputs[0]));
        for (base, value) in alias.into_iter().chain(node.updates()) {
            root[value.index()] = root[base.index()];
        }
    }
    root
}

/// For each place, whether it shares a byte with another.
fn overlapping(places: &[Place]) -> Vec<bool> {
    let (mut shared, mut owners) = (vec![false; places.len()], RangeMap::default());
    for (index, &place) in places.iter().enumerate() {
        for (_, other) in owners.overlapping(place) {
            (shared[index], shared[other]) = (true, true);
        }
        owners.insert(place, index);
    }
    shared
}
