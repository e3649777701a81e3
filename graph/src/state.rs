//! What a graph changes in place.
//!
//! To passes, a state is a chain of ordinary values, each a version of it. So they need no rule for it, and they may
//! move a read of one version past the update that replaces it. [`Graph::save_old_versions`] puts that right, once,
//! after the last of them.

use pteron_runtime::{DType, Result};

use crate::{Argument, Constant, Dim, Graph, Node, Op, ValueId};

/// A tensor that keeps its bytes while it is updated. Its shape is static.
#[derive(Clone, Debug)]
pub struct State {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// The slot of the plan that holds it while it is on the host.
    pub slot: usize,
    /// What it holds after loading and after a reset, if a target may keep it elsewhere.
    ///
    /// `None` if it must stay in its slot, because something outside the graph uses those bytes: another region, the
    /// caller, or another method of a group, unless the whole group is to keep it on one target.
    pub first: Option<Constant>,
}

impl Node {
    /// Each version that it replaces, with the next one.
    pub fn updates(&self) -> impl Iterator<Item = (ValueId, ValueId)> + '_ {
        let args = if let Op::Call(call) = &self.op { &call.args[..] } else { &[] };
        let called = args.iter().filter_map(|arg| match *arg {
            Argument::Updated { input, output } => Some((input, output)),
            _ => None,
        });
        let written = matches!(self.op, Op::Write(_)).then_some((0, 0));
        called.chain(written).map(|(input, output)| (self.inputs[input], self.outputs[output]))
    }
}

impl Graph {
    /// A new version of a state, which no node makes yet.
    pub fn version(&mut self, state: usize) -> Result<ValueId> {
        let State { dtype, shape, .. } = &self.states[state];
        let value = self.value(*dtype, Dim::of_bounds(shape, false), false)?;
        self.values[value.0].state = Some(state);
        Ok(value)
    }

    /// The version that a run starts with. It must be asked for before the first update.
    pub fn read_state(&mut self, state: usize) -> Result<ValueId> {
        let value = self.version(state)?;
        self.append(Op::Read(state), Vec::new(), vec![value]);
        Ok(value)
    }

    /// The version after `old`, which holds what `contents` does.
    pub fn write_state(&mut self, old: ValueId, contents: ValueId) -> Option<ValueId> {
        let state = self[old].state?;
        let new = self.add(Op::Write(state), &[old, contents]).ok()?;
        self.values[new.0].state = Some(state);
        Some(new)
    }

    /// Copies, just before each update, whatever still has to be read from the version that it replaces.
    ///
    /// `is_alias` says which nodes the target runs without a copy, so that their result lies in their first operand.
    pub fn save_old_versions(&mut self, is_alias: fn(&Node) -> bool) -> Result<()> {
        if self.states.is_empty() {
            return Ok(());
        }
        let mut last_use = vec![0; self.value_count()];
        for (index, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| last_use[input.0] = index);
        }
        self.outputs.iter().for_each(|output| last_use[output.0] = usize::MAX);

        // For each state, the values that lie in its present version; and for each value, where it lies.
        let mut inside: Vec<Vec<ValueId>> = vec![Vec::new(); self.states.len()];
        let mut homes: Vec<Option<usize>> = self.values.iter().map(|value| value.state).collect();
        let mut copies: Vec<Option<ValueId>> = vec![None; self.value_count()];
        for (index, mut node) in std::mem::take(&mut self.nodes).into_iter().enumerate() {
            self.stand_for(&node);
            let alias_of = is_alias(&node).then(|| node.inputs[0]).filter(|input| copies[input.0].is_none());
            node.inputs.iter_mut().for_each(|input| *input = copies[input.0].unwrap_or(*input));
            for state in node.updates().filter_map(|(_, new)| homes[new.0]) {
                for value in inside[state].drain(..).filter(|value| last_use[value.0] > index) {
                    copies[value.0] = Some(self.add(Op::Copy, &[value])?);
                }
            }
            for output in &node.outputs {
                homes[output.0] = homes[output.0].or(alias_of.and_then(|base| homes[base.0]));
                homes[output.0].into_iter().for_each(|state| inside[state].push(*output));
            }
            self.push(node);
        }
        self.outputs.iter_mut().for_each(|output| *output = copies[output.0].unwrap_or(*output));
        self.sweep();
        Ok(())
    }
}
