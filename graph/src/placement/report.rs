//! Says where the nodes of a region went, and why.

use std::sync::Arc;

use super::Home;
use super::choose::states_of;
use super::order::is_recipe;
use crate::{Graph, Node, Op, Target};

/// How many of a part's reasons for staying on the host are given.
const REASONS: usize = 3;

/// A stretch of a method's operations that run on one processor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stretch {
    /// `cpu` or `gpu`.
    pub device: String,
    /// How many operations of the optimised graph it has.
    pub operations: usize,
    /// The lowest and the highest of the instructions that they come from.
    pub instructions: [usize; 2],
    /// What it ends at, and why.
    pub end: String,
    /// For a stretch on the CPU, why it is there.
    pub reasons: Vec<String>,
}

pub(super) fn describe(
    graph: &Graph,
    homes: &[Home],
    recipes: &[bool],
    targets: &[Arc<dyn Target>],
    host: &dyn Target,
) -> Vec<Stretch> {
    let placed = graph.nodes.iter().zip(homes.iter().copied());
    let placed = placed.filter(|(node, _)| !matches!(node.op, Op::Read(_)) && !is_recipe(node, recipes));
    let placed = Vec::from_iter(placed);
    let name = |home: Home| home.map_or(host, |position| &*targets[position]).name();
    let mut chunks = placed.chunk_by(|a, b| a.1 == b.1).peekable();
    let mut stretches = Vec::new();
    while let Some(nodes) = chunks.next() {
        let mut reasons = Vec::new();
        for (node, _) in nodes.iter().filter(|(_, home)| home.is_none()) {
            if reasons.len() < REASONS {
                reasons.extend(Some(reason(graph, node, targets)).filter(|new| !reasons.contains(new)));
            }
        }
        let end = match chunks.peek().map(|next| next[0]) {
            None => "the end of its region".into(),
            Some((node, None)) => reason(graph, node, targets),
            Some((node, home)) => format!("{}: the {} takes it", node.op.name(), name(home).to_uppercase()),
        };
        let numbers = nodes.iter().map(|(node, _)| node.origin.instruction);
        let instructions = [numbers.clone().min(), numbers.max()].map(Option::unwrap_or_default);
        let device = name(nodes[0].1).into();
        stretches.push(Stretch { device, operations: nodes.len(), instructions, end, reasons });
    }
    stretches
}

/// Why a node is on the host.
fn reason(graph: &Graph, node: &Node, targets: &[Arc<dyn Target>]) -> String {
    let (name, objections) = (node.op.name(), targets.iter().map(|target| target.objection(graph, node)));
    match objections.collect::<Option<Vec<_>>>() {
        Some(all) => format!("{name}: {}", all.join("; ")),
        None if states_of(graph, node).next().is_some() => {
            format!("{name}: it uses state that the CPU needs too")
        }
        None => "work that is too small to pay for its transfers".into(),
    }
}
