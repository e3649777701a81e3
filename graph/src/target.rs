//! The seam between the graph and a processor.

use std::any::Any;

use pteron_runtime::plan::{Action, Plan, Slot, Step};
use pteron_runtime::{Delegate, Result, error};

use crate::{Graph, Loading, Node};

/// A processor that parts of a graph can run on.
///
/// Its steps read and write the plan's slots, which are host memory. One that keeps state of its own runs as a
/// [`Delegate`], through [`delegate_of`], and so takes part in resets and snapshots.
pub trait Target: Send + Sync {
    /// What the log calls it.
    fn name(&self) -> &str;

    /// Whether it can run this node. The host is never asked, since it has to run them all.
    fn supports(&self, graph: &Graph, node: &Node) -> bool;

    /// Why it cannot run this node, if it cannot.
    fn objection(&self, graph: &Graph, node: &Node) -> Option<String> {
        (!self.supports(graph, node)).then(|| format!("the {} has no kernel for it", self.name()))
    }

    /// Whether a stretch of nodes that it supports gains more than moving their operands and results costs.
    fn pays(&self, graph: &Graph, nodes: &[Node]) -> bool {
        let _ = (graph, nodes);
        true
    }

    /// Rewrites a part into what it runs best, perhaps with [`Private`](crate::Private) operations.
    fn legalise(&self, part: &mut Graph, cx: &Loading) -> Result<()>;

    /// The steps that do a part which it has legalised.
    fn compile(&self, part: Part, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>>;
}

/// A graph, and where it meets the plan.
///
/// Only the host is given slots that are not row-major, or outputs that overlap each other.
pub struct Part {
    pub graph: Graph,
    /// The slot behind each of the graph's inputs, whose axes are in the slot's memory order.
    pub inputs: Vec<usize>,
    /// The slot that each of its outputs belongs in. They are stored in this order.
    pub outputs: Vec<usize>,
    /// An arena of the plan that no other part needs while this one runs. A target lengthens it as it likes.
    pub workspace: usize,
}

impl Part {
    /// The steps that do it on one target.
    pub fn run_on(mut self, target: &dyn Target, plan: &mut Plan, cx: &Loading) -> Result<Vec<Step>> {
        target.legalise(&mut self.graph, cx)?;
        target.compile(self, plan, cx)
    }
}

/// A target's own delegate in a method, and the action that calls it. The first part to ask for it adds it.
///
/// All the parts of a method must find a state in one place, and the method already resets, saves and restores its
/// delegates. So a target keeps what it has of a method in one, and its steps say which part to run.
pub fn delegate_of<'p, T: Delegate + Default>(plan: &'p mut Plan, name: &str) -> Result<(&'p mut T, Action)> {
    let is_own =
        |(id, delegate): &(String, Box<dyn Delegate>)| id == name && (&**delegate as &dyn Any).is::<T>();
    let index = plan.delegates.iter().rposition(is_own).unwrap_or_else(|| {
        plan.delegates.push((name.into(), Box::new(T::default())));
        plan.delegates.len() - 1
    });
    let delegate = (&mut *plan.delegates[index].1 as &mut dyn Any).downcast_mut();
    Ok((
        delegate.ok_or_else(|| error!("the delegate of {name} is of another type"))?,
        Action::Delegate(index),
    ))
}

/// A slot's bounds, in the order that its axes lie in memory.
pub fn memory_bounds(slot: &Slot) -> Vec<usize> {
    slot.order().axes(slot.bounds().len()).map(|axis| slot.bounds()[axis]).collect()
}
