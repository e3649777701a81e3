//! Finds the parts of a method that a backend takes, and replaces them.

use std::collections::HashSet;

use pteron::{Bytes, Result, error};
use pteron_partition::{Component, Node, split_by_tags};

use super::{Grouping, Lowering};
use crate::assemble::{Assembler, delegate_of};
use crate::flow::{Flow, Use};
use crate::model::{Instruction, Method};

/// Returns how many instructions each new delegate call replaces.
pub fn replace(method: &mut Method, backend: &dyn Lowering, specs: &[(String, Bytes)]) -> Result<Vec<usize>> {
    let flow = &Flow::of(method)?;
    let lowerer = Lowerer { method, flow, backend, specs };
    let mut outer = Assembler::new(&method.name, method, flow);
    outer.keeps_unplanned = true;
    outer.draft.method.nesting = method.nesting.clone();
    outer.draft.method.inputs = method.inputs.iter().map(|&value| outer.import(value)).collect();
    let (mut moved, mut sizes) = (Vec::new(), Vec::new());
    for component in lowerer.components()? {
        let (_, is_taken) = component.tag;
        if is_taken && !component.outputs.is_empty() {
            moved.extend(component.nodes.iter().map(|_| outer.draft.method.instructions.len()));
            lowerer.call(&component, &mut outer)?;
            sizes.push(component.nodes.len());
        } else {
            moved.extend(component.nodes.iter().map(|&at| outer.copy(at)));
        }
    }
    moved.push(outer.draft.method.instructions.len());
    for instruction in &mut outer.draft.method.instructions {
        if let Instruction::JumpFalse { destination, .. } = instruction {
            *destination = moved[*destination];
        }
    }
    outer.draft.method.outputs = method.outputs.iter().map(|&value| outer.export(value)).collect();
    if !sizes.is_empty() {
        *method = outer.draft.finish();
    }
    Ok(sizes)
}

/// The first instruction of a run, and whether the backend takes the run.
type Tag = (usize, bool);

struct Lowerer<'a> {
    method: &'a Method,
    flow: &'a Flow,
    backend: &'a dyn Lowering,
    specs: &'a [(String, Bytes)],
}

impl Lowerer<'_> {
    /// Cuts the method into runs of instructions. No jump lands inside a run that the backend takes.
    fn components(&self) -> Result<Vec<Component<Tag>>> {
        let landings = self.method.instructions.iter().filter_map(|instruction| match instruction {
            Instruction::JumpFalse { destination, .. } => Some(*destination),
            _ => None,
        });
        let (landings, joins) =
            (HashSet::<usize>::from_iter(landings), self.backend.grouping() == Grouping::Region);
        let (mut order, mut nodes) = (Vec::<Tag>::new(), Vec::new());
        for (at, step) in self.flow.steps.iter().enumerate() {
            let is_taken =
                self.is_pure(at) && self.backend.supports(self.method, &self.method.instructions[at]);
            if !joins || landings.contains(&at) || order.last().is_none_or(|tag| tag.1 != is_taken) {
                order.push((at, is_taken));
            }
            let reads = step.reads.iter().map(|read| read.def).collect();
            nodes.push(Node::new(order.last().copied(), reads, step.writes.clone()));
        }
        let results: Vec<usize> = self.flow.outputs.iter().flatten().map(|output| output.def).collect();
        split_by_tags(&order, &nodes, &results)
            .map_err(|why| error!(InvalidFile, "`{}`: {why}", self.method.name))
    }

    /// Whether an instruction only makes new values, so that it may work on copies.
    fn is_pure(&self, at: usize) -> bool {
        let (flow, step) = (self.flow, &self.flow.steps[at]);
        let is_new = |&def: &usize| match flow.defs[def].is_view {
            true => !flow.buffer(def).is_mutated(),
            false => !flow.is_update(def),
        };
        let reads_scalar = || step.reads.iter().any(|read| self.method.tensor(read.value).is_none());
        matches!(self.method.instructions[at], Instruction::Kernel { .. } | Instruction::Delegate { .. })
            && step.writes.iter().all(is_new)
            && (self.backend.grouping() == Grouping::Region || !reads_scalar())
    }

    /// The values that come into a component, and the defs that leave it.
    fn ends(&self, component: &Component<Tag>) -> (Vec<Use>, Vec<usize>) {
        let steps = component.nodes.iter().map(|&at| &self.flow.steps[at]);
        let reads = steps.clone().flat_map(|step| &step.reads).copied();
        if self.backend.grouping() == Grouping::Instruction {
            return (reads.collect(), steps.flat_map(|step| &step.writes).copied().collect());
        }
        let mut seen = HashSet::new();
        let is_passed = |read: &Use| {
            component.inputs.binary_search(&read.def).is_ok() && !self.flow.is_constant(read.def)
        };
        (reads.filter(is_passed).filter(|read| seen.insert(read.value)).collect(), component.outputs.clone())
    }

    /// Builds a component, and its call in `outer`.
    fn call(&self, component: &Component<Tag>, outer: &mut Assembler) -> Result<()> {
        let (inputs, outputs) = self.ends(component);
        let (mut inner, mut args) = (Assembler::new("forward", self.method, self.flow), Vec::new());
        for Use { value, def, .. } in inputs {
            let (argument, parameter) = match self.flow.defs[def].scalar {
                Some(dtype) => {
                    let wrapper = inner.wrapper(dtype);
                    inner.unwrap(wrapper, value);
                    (outer.wrap(value, dtype), wrapper)
                }
                None => (outer.import(value), inner.detach(value)),
            };
            args.push(argument);
            inner.draft.method.inputs.push(parameter);
        }
        inner.borrowed_state.to_mut().extend(component.inputs.iter().map(|&def| self.flow.defs[def].buffer));
        component.nodes.iter().for_each(|&at| _ = inner.copy(at));

        let mut wrapped = Vec::new();
        for def in outputs.iter().map(|&def| self.flow.defs[def]) {
            let (argument, result) = match def.scalar {
                Some(dtype) => {
                    let wrapper = outer.wrapper(dtype);
                    wrapped.push((wrapper, def.value));
                    (wrapper, inner.wrap(def.value, dtype))
                }
                None if def.is_view => (outer.detach(def.value), inner.export(def.value)),
                None => (outer.import(def.value), inner.export(def.value)),
            };
            args.push(argument);
            inner.draft.method.outputs.push(result);
        }
        let processed =
            self.backend.preprocess_in_place(&inner.draft.finish(), self.specs).map_err(|error| {
                error.within(format_args!(
                    "lowering `{}` from instruction {}",
                    self.method.name, component.tag.0
                ))
            })?;
        let mut delegate = delegate_of(self.backend.id(), processed);
        delegate.specs = Some(self.specs.into());
        outer.draft.call_delegate(delegate, args);
        wrapped.into_iter().for_each(|(wrapper, value)| outer.unwrap(wrapper, value));
        Ok(())
    }
}
