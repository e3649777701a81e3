//! Says which steps can share a graph.

use pteron_runtime::plan::{Access, Action, Operand, Plan, Step};

use super::flow::{Flow, Source};
use crate::delegate::subgraph_of;

/// A run of steps, named by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tag {
    Interpreter(usize),
    Engine(usize),
}

/// Tags each step. Tags never return once they are left, so their order is that of first use.
pub(super) fn assign(plan: &Plan, flow: &Flow) -> Vec<Tag> {
    let settled = single_assignments(plan);
    let mut tags: Vec<Tag> = Vec::with_capacity(plan.steps.len());
    for (position, (step, uses)) in plan.steps.iter().zip(&flow.steps).enumerate() {
        // A graph has whole values. Part of one, or pieces of several, can be read only from memory.
        let tears = |start: usize, source: &Source| {
            !source.exact && source.newest.is_some_and(|newest| flow.definitions[newest].step >= Some(start))
        };
        tags.push(match (is_payload(step, plan) || (settled[position] && is_claimable(step)), tags.last()) {
            (true, Some(&Tag::Engine(start)))
                if !uses.starts_block && !uses.sources.iter().any(|source| tears(start, source)) =>
            {
                Tag::Engine(start)
            }
            (true, _) => Tag::Engine(position),
            (false, Some(&Tag::Interpreter(start))) if !uses.starts_block => Tag::Interpreter(start),
            (false, _) => Tag::Interpreter(position),
        });
    }
    tags
}

/// Whether the step calls a delegate that only the engine can run.
pub(super) fn is_payload(step: &Step, plan: &Plan) -> bool {
    matches!(step.action, Action::Delegate(index) if subgraph_of(&*plan.delegates[index].1).is_some())
}

fn is_claimable(step: &Step) -> bool {
    match &step.action {
        Action::View => true,
        // `as_strided` depends on how its operand is stored.
        Action::Kernel(kernel) => {
            kernel.is_standard()
                && !kernel.name().contains("as_strided")
                && step.args.iter().all(|arg| arg.access != Access::Update)
        }
        _ => false,
    }
}

/// For each step, whether it writes only scalars that nothing has used before.
///
/// Scalars stay outside the graph, so passes may move a read of one later only if it cannot change meanwhile.
fn single_assignments(plan: &Plan) -> Vec<bool> {
    let mut used = vec![false; plan.scalars.len()];
    let settle = |step: &Step| {
        let mut settled = true;
        for is_write in [false, true] {
            for arg in step.args.iter().filter(|arg| (arg.access != Access::Read) == is_write) {
                let scalars = match &arg.operand {
                    Operand::Scalar(scalar) => std::slice::from_ref(scalar),
                    Operand::Ints(list) => &plan.int_lists[*list],
                    _ => &[],
                };
                for &scalar in scalars {
                    settled &= !(std::mem::replace(&mut used[scalar], true) && is_write);
                }
            }
        }
        settled
    };
    plan.steps.iter().map(settle).collect()
}
