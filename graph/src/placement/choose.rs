//! Decides where each node runs.

use std::sync::Arc;

use super::Home;
use super::order::{hoist, is_recipe};
use crate::{Graph, Node, Op, Target};

/// The home of each node, after some have been [moved to the front](hoist).
///
/// Every node starts on the first target that supports it, and can then only fall back to the host. That keeps the
/// time linear, and it takes in all the light nodes around a heavy one without a search.
pub(super) fn homes(graph: &mut Graph, recipes: &[bool], targets: &[Arc<dyn Target>]) -> Vec<Home> {
    let first_choice = |node: &Node| {
        targets.iter().position(|target| !is_recipe(node, recipes) && target.supports(graph, node))
    };
    let choices = graph.nodes.iter().map(first_choice).collect();
    let (mut homes, graph) = (hoist(graph, recipes, choices), &*graph);
    gather_states(graph, &mut homes);
    let mut start = 0;
    for stretch in homes.chunk_by_mut(|a, b| a == b) {
        let nodes = &graph.nodes[start..start + stretch.len()];
        start += stretch.len();
        // A stretch that uses state stays however small it is: otherwise the whole state would have to follow it.
        let is_free = nodes.iter().all(|node| states_of(graph, node).next().is_none());
        if is_free && stretch[0].is_some_and(|position| !targets[position].pays(graph, nodes)) {
            stretch.fill(None);
        }
    }
    homes
}

pub(super) fn states_of<'a>(graph: &'a Graph, node: &'a Node) -> impl Iterator<Item = usize> + 'a {
    let read = if let Op::Read(state) = node.op { Some(state) } else { None };
    node.inputs.iter().filter_map(|&input| graph[input].state).chain(read)
}

/// Gives each state one home, beside all its readers and writers. Otherwise a whole cache would cross in every run.
fn gather_states(graph: &Graph, homes: &mut [Home]) {
    let mut users = vec![Vec::new(); graph.states.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        states_of(graph, node).for_each(|state| users[state].push(index));
    }
    let can_leave = |state: usize| {
        let mut places = users[state].iter().map(|&user| homes[user]);
        let first = places.next().flatten();
        graph.states[state].first.is_some() && first.is_some() && places.all(|home| home == first)
    };
    let mut staying: Vec<usize> = (0..users.len()).filter(|&state| !can_leave(state)).collect();
    // A node that comes back brings its other states with it, as attention does the values with the keys.
    while let Some(state) = staying.pop() {
        for user in std::mem::take(&mut users[state]) {
            if homes[user].take().is_some() {
                staying.extend(states_of(graph, &graph.nodes[user]));
            }
        }
    }
}
