//! Applies rules to each node in turn, and drops what they leave unused.

use super::{Graph, Node, Op, ValueId};

/// Looks at a node, and may append nodes and return a value to stand for the node's first output.
///
/// The value must have that output's type and bounds, or it is ignored. Nodes that come to nothing are dropped.
pub(crate) type Rule<'a> = &'a dyn Fn(&mut Graph, &Node) -> Option<ValueId>;

impl Graph {
    /// Offers each node to the rules, until one replaces it. Later nodes see the replacement.
    pub(crate) fn rewrite(&mut self, rules: &[Rule]) {
        self.find_signed_zeros();
        self.values.iter_mut().for_each(|value| value.producer = None);
        for mut node in std::mem::take(&mut self.nodes) {
            node.inputs.iter_mut().for_each(|input| *input = self.current(*input));
            self.instruction = node.instruction;
            _ = rules.iter().any(|rule| !self.is_needed(&node) || self.apply(rule, &node));
            if self.is_needed(&node) {
                self.push(node);
            } else {
                self.release(&node.inputs);
            }
        }
        self.outputs = self.outputs.iter().map(|&output| self.current(output)).collect();
        self.sweep();
    }

    fn apply(&mut self, rule: Rule, node: &Node) -> bool {
        let start = self.nodes.len();
        let replaced = match (rule(self, node), node.outputs.first()) {
            (Some(new), Some(&old)) => self.replace(old, new),
            _ => false,
        };
        // A rule that gave up may have appended nodes, whose uses would stand in the way of other rules.
        while self.nodes.len() > start && self.nodes.last().is_some_and(|last| !self.is_needed(last)) {
            let Some(unused) = self.nodes.pop() else { break };
            self.made_bytes[1] -= unused.op.made_bytes();
            unused.inputs.iter().for_each(|input| self.values[input.0].uses -= 1);
            unused.outputs.iter().for_each(|output| self.values[output.0].producer = None);
        }
        replaced
    }

    /// Gives the uses of `old`, an output of the node being rewritten, to `new`, if the two are of one kind.
    pub(crate) fn replace(&mut self, old: ValueId, new: ValueId) -> bool {
        let Ok([from, to]) = self.values.get_disjoint_mut([old.0, new.0]) else { return false };
        let is_alike = from.dtype == to.dtype && from.has_bounds_of(to) && (from.dynamic || !to.dynamic);
        if !is_alike || from.replacement.is_some() {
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
        node.outputs.iter().any(|&output| self[output].uses > 0)
            || matches!(&node.op, Op::Call(call) if call.has_effects())
    }

    /// Takes a use from each value, and from the operands of whatever that leaves unneeded.
    fn release(&mut self, values: &[ValueId]) {
        let mut pending = values.to_vec();
        while let Some(value) = pending.pop() {
            self.values[value.0].uses -= 1;
            if let Some(index) = self[value].producer.filter(|&index| !self.is_needed(&self.nodes[index])) {
                // Emptied, so that no rule can match it and bring it back.
                let node = &mut self.nodes[index];
                pending.append(&mut node.inputs);
                node.outputs.iter().for_each(|output| self.values[output.0].producer = None);
            }
        }
    }

    /// Drops the nodes that nothing needs, and counts the uses afresh.
    pub(crate) fn sweep(&mut self) {
        self.values.iter_mut().for_each(|value| (value.uses, value.producer) = (0, None));
        self.outputs.iter().for_each(|output| self.values[output.0].uses += 1);
        let mut kept = Vec::new();
        while let Some(node) = self.nodes.pop() {
            if self.is_needed(&node) {
                node.inputs.iter().for_each(|input| self.values[input.0].uses += 1);
                kept.push(node);
            }
        }
        self.made_bytes[1] = kept.iter().map(|node| node.op.made_bytes()).sum();
        kept.into_iter().rev().for_each(|node| self.push(node));
    }
}
