//! Writes ATen instructions as operations of the graph.
//!
//! [`table`] has a row for each operator, and the other modules hold the translations that take more than a line.
//! Only the common forms are translated. Anything else, invalid arguments included, stays a call of its kernel, which
//! then gives the result or the error.

mod arguments;
mod elementwise;
mod indexing;
mod layers;
mod movement;
mod pools;
mod quantized;
mod reductions;
mod table;

use pteron_graph::{Call, Graph, Op, Value, ValueId};

pub(crate) use self::movement::planned_sizes;

/// A call that is being translated.
pub(crate) struct Instruction<'a> {
    pub graph: &'a mut Graph,
    pub call: &'a Call,
    pub inputs: &'a [ValueId],
    /// What the program planned for the results. No node makes these values.
    pub outputs: &'a [ValueId],
}

impl Instruction<'_> {
    /// Values that equal the call's first `needed` outputs or more, if the graph has the operation.
    pub fn translate(&mut self, needed: usize) -> Option<Vec<ValueId>> {
        let start = self.graph.nodes.len();
        let results =
            table::translate(self).filter(|results| (needed..=self.outputs.len()).contains(&results.len()));
        let results = results.and_then(|results| {
            results.into_iter().zip(self.outputs).map(|(value, &planned)| self.fit(value, planned)).collect()
        });
        if results.is_none() {
            self.graph.retract(start);
        }
        results
    }

    /// `value`, if it is what the program planned. If not, the kernel knows a rule that the table does not, such as a
    /// promotion, or the file is wrong.
    fn fit(&mut self, value: ValueId, planned: ValueId) -> Option<ValueId> {
        let (found, planned) = (&self.graph[value], &self.graph[planned]);
        if found.fits(planned) {
            return Some(value);
        }
        // The exporter knows which sizes vary, so it may have planned a static result of dynamic operands.
        let bounds =
            (found.dtype == planned.dtype && found.has_bounds_of(planned)).then(|| planned.bounds())?;
        self.graph.reshape(value, &bounds).ok()
    }

    /// What the program planned for the first result.
    fn planned(&self) -> Option<&Value> {
        Some(&self.graph[*self.outputs.first()?])
    }

    fn add(&mut self, op: Op, inputs: &[ValueId]) -> Option<ValueId> {
        self.graph.add(op, inputs).ok()
    }

    /// An axis of `value`, which may be counted from the end.
    fn axis(&self, value: ValueId, axis: i64) -> Option<usize> {
        position(axis, self.graph[value].rank())
    }

    /// The shape of a value, if it is static.
    fn fixed_shape(&self, value: ValueId) -> Option<Vec<usize>> {
        (!self.graph[value].dynamic).then(|| self.graph[value].bounds())
    }
}

/// One of `count` positions, which may be counted from the end.
pub(crate) fn position(index: i64, count: usize) -> Option<usize> {
    let count = i64::try_from(count).ok()?;
    (-count..count).contains(&index).then(|| index.rem_euclid(count) as usize)
}
