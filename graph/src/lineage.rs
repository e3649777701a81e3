//! Remembers, through every rewrite, which of the file's values a value is, and which of its work a node does.
//!
//! Traces and the graph page show these, so they are recorded where they are known, and never guessed afterwards.

use pteron_runtime::plan::{Lineage, NodeOrigin};
use pteron_runtime::{DimOrder, Origin};

use crate::{Graph, Node, Op, Role, ValueId, inverse};

/// How far a list is searched. No pattern has more nodes, and a long chain in a file must not take quadratic time.
const NEAR: usize = 32;

/// One piece of the file's work, as a node holds it.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    origin: NodeOrigin,
    /// Whether it has been part of a function of one operand. A layer takes that in, and a gate takes it out again.
    is_activation: bool,
}

/// The work of a node that a rewrite has made needless.
pub(crate) struct Estate {
    role: Role,
    /// How many died before it. The node that was replaced is the first.
    position: usize,
    name: &'static str,
    covers: Vec<Work>,
}

impl Node {
    pub(crate) fn take_estate(&mut self) -> Option<Estate> {
        let mut covers = Some(std::mem::take(&mut self.covers)).filter(|covers| !covers.is_empty())?;
        covers.iter_mut().take(NEAR).for_each(|work| work.is_activation |= matches!(self.op, Op::Unary(_)));
        Some(Estate { role: self.op.role(), position: 0, name: self.op.name(), covers })
    }

    /// Says that it does this work too.
    pub fn cover(&mut self, origin: NodeOrigin) {
        self.covers.push(Work { origin, is_activation: false });
    }

    /// What to tell of the step that does this node.
    pub fn lineage(&self) -> Lineage {
        let covers = Vec::from_iter(self.covers.iter().map(|work| work.origin));
        Lineage { main: covers.first().copied().unwrap_or(self.origin), covers }
    }
}

impl Graph {
    /// Says that `value` is number `id` inside the payload of the present instruction.
    pub fn label_inside(&mut self, value: ValueId, id: usize) {
        self.label(value, Origin::new(id, Some(self.origin.instruction)));
    }

    /// Records which of the file's values this one equals. What it is a permutation of learns it too.
    pub fn label(&mut self, value: ValueId, origin: Origin) {
        self.values[value.0].origin.get_or_insert(origin);
        if let Some((Op::Permute(axes), &[source])) = self.made_by(value) {
            let outer: Vec<usize> = origin.axes.axes(axes.len()).collect();
            let mut inner = origin;
            inner.axes =
                DimOrder::new(inverse(axes).into_iter().map(|axis| outer[axis])).unwrap_or(origin.axes);
            self.values[source.0].origin.get_or_insert(inner);
        }
    }

    /// Says that the nodes from position `start` on are the translation of the present origin.
    ///
    /// Only the heaviest stands for it: the permutations around a convolution may end up far away, or cancel.
    pub fn credit(&mut self, start: usize) {
        if let Some(main) = self.heaviest(start) {
            self.nodes[main].cover(self.origin);
        }
    }

    /// Of the nodes from `start` on, the last of those with the highest role. What folds away comes after the rest.
    pub fn heaviest(&self, start: usize) -> Option<usize> {
        let runs = |node: &Node| node.outputs.first().is_none_or(|&output| !self[output].is_settled);
        let live = (start..self.nodes.len()).filter(|&index| self.is_made(&self.nodes[index]));
        live.max_by_key(|&index| (runs(&self.nodes[index]), self.nodes[index].op.role()))
    }

    fn is_made(&self, node: &Node) -> bool {
        node.outputs.first().is_none_or(|&output| self[output].producer.is_some())
    }

    /// Hands the work of dead nodes to those from `start` on, which a rule has added to make `result`.
    pub(crate) fn bequeath(&mut self, estates: &mut Vec<Estate>, start: usize, result: Option<ValueId>) {
        if estates.is_empty() {
            return;
        }
        // A step's time is shown on the first work that it covers.
        estates.iter_mut().enumerate().for_each(|(position, estate)| estate.position = position);
        pteron_runtime::sort(estates, |a, b| (b.role, a.position) < (a.role, b.position));
        let gate = (start..self.nodes.len()).rfind(|&index| matches!(self.nodes[index].op, Op::Gate(_)));
        let (mut gated, heaviest) = (Vec::new(), self.heaviest(start));
        for mut estate in estates.drain(..) {
            if gate.is_some() {
                let is_product = estate.role == Role::Computes;
                gated.extend(estate.covers.extract_if(.., |work| is_product || work.is_activation));
            }
            let is_alike = |&index: &usize| {
                self.nodes[index].op.name() == estate.name && self.is_made(&self.nodes[index])
            };
            // Arithmetic is never done by a node that only moves elements. If the rule added no other, it found the
            // result in an earlier node of the same kind, or it found that there was nothing to do.
            let can_do =
                |&index: &usize| estate.role <= Role::Moves || self.nodes[index].op.role() > Role::Moves;
            let heir = (start..self.nodes.len())
                .rev()
                .take(NEAR)
                .find(is_alike)
                .or_else(|| heaviest.filter(can_do))
                .or_else(|| self.behind_moves(result?).filter(is_alike));
            if let Some(heir) = heir.map(|index| &mut self.nodes[index].covers) {
                join(heir, estate.covers);
            }
        }
        if let Some(gate) = gate {
            self.nodes[gate].covers.extend(gated.into_iter().rev());
        }
    }

    /// The node that makes `value`, or what that is a slice of.
    fn behind_moves(&self, value: ValueId) -> Option<usize> {
        match self.made_by(value)? {
            (Op::Slice(_), &[whole]) if self[whole].producer.is_some() => self[whole].producer,
            _ => self[value].producer,
        }
    }
}

/// Adds `more` to `covers`, whose first stays the first. Only the shorter of the two is copied.
fn join(covers: &mut Vec<Work>, mut more: Vec<Work>) {
    let main = if covers.is_empty() || more.len() <= covers.len() { 0 } else { more.len() };
    if more.len() > covers.len() {
        std::mem::swap(covers, &mut more);
    }
    covers.append(&mut more);
    covers.swap(0, main);
}
