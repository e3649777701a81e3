//! Gives each node to a target, and cuts the graph into one part for each stretch of nodes that have the same.
//!
//! Nodes with effects keep their order: random draws, the writes of scalars, and updates.

mod choose;
mod cut;
mod order;
mod report;

use std::sync::Arc;

use pteron_runtime::Result;
use pteron_runtime::plan::{Plan, Step};

pub use self::order::recipes;
pub use self::report::Stretch;
use crate::{Loading, Op, Part, Target};

/// Which target a node runs on: a position in the list of targets, or `None` for the host.
type Home = Option<usize>;

/// The steps that do a whole region. `targets` are in order of preference, and the host takes what they leave.
///
/// `report` is told of each stretch.
pub fn place(
    mut whole: Part,
    targets: &[Arc<dyn Target>],
    plan: &mut Plan,
    cx: &Loading,
    report: Option<&mut Vec<Stretch>>,
) -> Result<Vec<Step>> {
    // After this, only a state's present version is ever read, and only by nodes. So each part can read it afresh
    // where it lives, and no version crosses between parts.
    let graph = &mut whole.graph;
    graph.save_old_versions(|_| false)?;
    for position in 0..graph.outputs.len() {
        let output = graph.outputs[position];
        if graph[output].state.is_some() {
            graph.outputs[position] = graph.add(Op::Copy, &[output])?;
        }
    }
    graph.sweep();
    let recipes = recipes(graph);
    let homes = choose::homes(graph, &recipes, targets);
    if let Some(report) = report {
        report.extend(report::describe(graph, &homes, &recipes, targets, cx.host));
    }
    // The host's target takes a state with a first value for its own, which a shared one is not.
    let on_host = graph.nodes.iter().zip(&homes).filter(|(_, home)| home.is_none());
    for state in Vec::from_iter(on_host.flat_map(|(node, _)| choose::states_of(graph, node))) {
        let state = &mut graph.states[state];
        state.first.take_if(|_| plan.shared_place(state.slot).is_some());
    }
    if homes.iter().all(Option::is_none) {
        return whole.run_on(cx.host, plan, cx);
    }
    let mut steps = Vec::new();
    for (home, part) in cut::parts(&whole, &homes, &recipes, plan)? {
        let target = home.map_or(cx.host, |position| &*targets[position]);
        log::debug!("{} nodes of `{}` run on {}", part.graph.nodes.len(), plan.name, target.name());
        steps.extend(part.run_on(target, plan, cx)?);
    }
    Ok(steps)
}
