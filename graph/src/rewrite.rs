//! Applies rules to each node in turn, and drops what they leave unused.

use crate::lineage::Estate;
use crate::{Graph, Node, ValueId};

/// Looks at a node, and may append nodes and return a value to stand for the node's first output.
///
/// The value must have that output's type and bounds, or it is ignored. Nodes that come to nothing are dropped.
pub type Rule<'a> = &'a dyn Fn(&mut Graph, &Node) -> Option<ValueId>;

impl Graph {
    /// Offers each node to the rules, until one replaces it. Later nodes see the replacement.
    ///
    /// Returns whether any was replaced.
    pub fn rewrite(&mut self, rules: &[Rule]) -> bool {
        self.find_signed_zeros();
        self.values.iter_mut().for_each(|value| value.producer = None);
        let (count, mut estates, mut has_changed) = (self.nodes.len(), Vec::new(), false);
        for mut node in std::mem::replace(&mut self.nodes, Vec::with_capacity(count + count / 2)) {
            node.inputs.iter_mut().for_each(|input| *input = self.current(*input));
            self.stand_for(&node);
            let start = self.nodes.len();
            _ = rules.iter().any(|rule| !self.is_needed(&node) || self.apply(rule, &node));
            if self.is_needed(&node) {
                self.push(node);
            } else {
                has_changed = true;
                estates.extend(node.take_estate());
                self.release(node.inputs, &mut estates);
                let result = node.outputs.first().and_then(|&output| self[output].replacement);
                self.bequeath(&mut estates, start, result);
            }
        }
        self.outputs = self.outputs.iter().map(|&output| self.current(output)).collect();
        self.sweep();
        has_changed
    }

    fn apply(&mut self, rule: Rule, node: &Node) -> bool {
        let start = self.nodes.len();
        let replaced = match (rule(self, node), node.outputs.first()) {
            (Some(new), Some(&old)) => self.replace(old, new),
            _ => false,
        };
        self.retract(start);
        replaced
    }

    /// Drops the last nodes from `start` on, while nothing needs them. A rule that gave up may have appended some,
    /// whose uses would stand in the way of other rules.
    pub fn retract(&mut self, start: usize) {
        while self.nodes.len() > start && self.nodes.last().is_some_and(|last| !self.is_needed(last)) {
            let Some(unused) = self.nodes.pop() else { break };
            self.made_bytes[1] -= unused.op.made_bytes();
            unused.inputs.iter().for_each(|input| self.values[input.0].uses -= 1);
            unused.outputs.iter().for_each(|output| self.values[output.0].producer = None);
        }
    }

    /// Gives the uses of `old`, an output of the node being rewritten, to `new`, if the two are of one kind.
    pub(crate) fn replace(&mut self, old: ValueId, new: ValueId) -> bool {
        let Ok([from, to]) = self.values.get_disjoint_mut([old.0, new.0]) else { return false };
        if !to.fits(from) || from.replacement.is_some() {
            return false;
        }
        to.uses += std::mem::take(&mut from.uses);
        from.replacement = Some(new);
        if let Some(origin) = from.origin {
            self.label(new, origin);
        }
        true
    }

    fn current(&self, value: ValueId) -> ValueId {
        self[value].replacement.unwrap_or(value)
    }

    fn is_needed(&self, node: &Node) -> bool {
        node.outputs.iter().any(|&output| self[output].uses > 0) || node.op.has_effects()
    }

    /// Takes a use from each value, and from the operands of whatever that leaves unneeded.
    fn release(&mut self, mut pending: Vec<ValueId>, estates: &mut Vec<Estate>) {
        while let Some(value) = pending.pop() {
            self.values[value.0].uses -= 1;
            if let Some(index) = self[value].producer.filter(|&index| !self.is_needed(&self.nodes[index])) {
                // Emptied, so that no rule can match it and bring it back.
                let node = &mut self.nodes[index];
                pending.append(&mut node.inputs);
                estates.extend(node.take_estate());
                node.outputs.iter().for_each(|output| self.values[output.0].producer = None);
            }
        }
    }

    /// Drops the nodes that nothing needs, and counts the uses afresh.
    pub fn sweep(&mut self) {
        self.values.iter_mut().for_each(|value| (value.uses, value.producer) = (0, None));
        self.outputs.iter().for_each(|output| self.values[output.0].uses += 1);
        // From the end, since a node is needed only if a later one is. In place, since most stay.
        let mut nodes = std::mem::take(&mut self.nodes);
        for node in nodes.iter().rev() {
            if self.is_needed(node) {
                node.inputs.iter().for_each(|input| self.values[input.0].uses += 1);
            }
        }
        nodes.retain(|node| self.is_needed(node));
        self.made_bytes[1] = nodes.iter().map(|node| node.op.made_bytes()).sum();
        for (index, node) in nodes.iter().enumerate() {
            node.outputs.iter().for_each(|output| self.values[output.0].producer = Some(index));
        }
        self.nodes = nodes;
    }
}
