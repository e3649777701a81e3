//! Builds the stages.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use pteron::{Bytes, Result};
use pteron_partition::{Component, Node};
use pteron_schema::RANDOM_STREAM_KEY;

use super::order::Tagged;
use super::{SharedState, Split, Stage};
use crate::assemble::Assembler;
use crate::flow::{Flow, Origin, Use};
use crate::model::{Method, Program};
use crate::payload;

pub fn split(program: &Program, method: &Method, order: &[&str], tags: &[Option<&str>]) -> Result<Split> {
    let (flow, tagged) = (&Flow::of(method)?, Tagged { method, order, tags });
    let stage_of = tagged.stages()?;
    // Each output is one more reader: in the stage that makes it, or else in the last.
    let outputs = flow.outputs.iter().map(|output| {
        let maker = output.and_then(|output| flow.defs[output.def].maker);
        (maker.map_or(order.len() - 1, |maker| stage_of[maker]), output.as_slice())
    });
    let steps = flow.steps.iter().zip(&stage_of).map(|(step, &stage)| (stage, &step.reads[..]));
    let readers: Vec<(usize, &[Use])> = steps.chain(outputs).collect();
    let nodes = readers.iter().enumerate().map(|(at, (stage, reads))| {
        let writes = flow.steps.get(at).map(|step| step.writes.clone()).unwrap_or_default();
        Node::new(Some(*stage), reads.iter().map(|read| read.def).collect(), writes)
    });
    let shared = shared_state(flow, &readers);
    let results: Vec<usize> = shared.iter().map(|&buffer| flow.buffers[buffer].latest).collect();
    let components =
        pteron_partition::split_by_tags(&Vec::from_iter(0..order.len()), &Vec::from_iter(nodes), &results)
            .map_err(|error| tagged.explain(error))?;
    tagged.check_mutation(flow, &readers)?;

    let named = program.named_data.iter().enumerate().map(|(position, (key, _))| (key.as_str(), position));
    let cutter = Cutter { program, method, flow, shared: &shared, named: named.collect() };
    let mut outputs = vec![String::new(); method.outputs.len()];
    let stages = components.iter().map(|part| cutter.stage(order[part.tag], part, &mut outputs)).collect();
    let state = shared.iter().map(|&buffer| &flow.buffers[buffer]).filter_map(|buffer| {
        let tensor = method.tensor(buffer.value)?.clone();
        Some(SharedState { name: cutter.name(buffer.first), next: cutter.name(buffer.latest), tensor })
    });
    Ok(Split {
        stages,
        inputs: (0..method.inputs.len()).map(|position| format!("input.{position}")).collect(),
        outputs,
        state: state.collect(),
        method: method.name.clone(),
        input_values: method.inputs.iter().map(|&value| method.values[value].clone()).collect(),
    })
}

/// The state buffers that change, and that more than one stage uses.
fn shared_state(flow: &Flow, readers: &[(usize, &[Use])]) -> BTreeSet<usize> {
    let mut owners = HashMap::new();
    let uses = readers
        .iter()
        .flat_map(|(stage, reads)| reads.iter().map(|read| (*stage, flow.defs[read.def].buffer)));
    let shared = uses.filter(|&(stage, buffer)| {
        let is_state = flow.buffers[buffer].origin == Origin::Earlier && flow.buffers[buffer].is_mutated();
        is_state && *owners.entry(buffer).or_insert(stage) != stage
    });
    shared.map(|(_, buffer)| buffer).collect()
}

struct Cutter<'a> {
    program: &'a Program,
    method: &'a Method,
    flow: &'a Flow,
    shared: &'a BTreeSet<usize>,
    /// The position of each key among the program's named data.
    named: HashMap<&'a str, usize>,
}

impl Cutter<'_> {
    /// Also names the method's outputs that the stage gives.
    fn stage(&self, tag: &str, component: &Component<usize>, method_outputs: &mut [String]) -> Stage {
        let Self { method, flow, .. } = self;
        let mut part = Assembler::new("forward", method, flow);
        part.borrowed_state = Cow::Borrowed(self.shared);
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for &def in component.inputs.iter().filter(|&&def| self.is_passed(def)) {
            let index = match flow.defs[def].scalar {
                Some(dtype) => {
                    let wrapper = part.wrapper(dtype);
                    part.unwrap(wrapper, self.carrier(def));
                    wrapper
                }
                None if flow.defs[def].is_view => part.detach(self.carrier(def)),
                None => part.import(self.carrier(def)),
            };
            part.draft.method.inputs.push(index);
            inputs.push(self.name(def));
        }
        let count = method.instructions.len();
        let (own, results) = component.nodes.split_at(component.nodes.partition_point(|&at| at < count));
        let instructions = own.iter().map(|&at| (at, part.copy(at))).collect();

        let mut names = HashMap::new();
        for &def in &component.outputs {
            let index = match flow.defs[def].scalar {
                Some(dtype) => part.wrap(self.carrier(def), dtype),
                None => part.export(self.carrier(def)),
            };
            part.draft.method.outputs.push(index);
            outputs.push(self.name(def));
            names.insert(index, self.name(def));
        }
        for position in results.iter().map(|at| at - count) {
            let index = part.export(method.outputs[position]);
            let name = names.entry(index).or_insert_with(|| {
                part.draft.method.outputs.push(index);
                outputs.push(format!("output.{position}"));
                format!("output.{position}")
            });
            method_outputs[position].clone_from(name);
        }
        let (values, forward) = (part.values.into_iter().collect(), part.draft.finish());
        let mut program = Program::default();
        program.named_data = self.named_data(&forward);
        program.named_data.retain(|(key, _)| key != RANDOM_STREAM_KEY);
        program.named_data.push(self.random_stream(component.tag));
        program.methods.push(forward);
        Stage { tag: tag.into(), program, inputs, outputs, instructions, values }
    }

    /// Whether a def that a stage uses and does not make comes in as an input. Otherwise the stage holds it.
    fn is_passed(&self, def: usize) -> bool {
        self.flow.defs[def].maker.is_some()
            || matches!(self.flow.buffer(def).origin, Origin::Input(_))
            || self.shared.contains(&self.flow.defs[def].buffer)
    }

    /// The value in whose shape a def travels. Static views of it are made again in each stage.
    fn carrier(&self, def: usize) -> usize {
        if self.flow.defs[def].is_view { self.flow.defs[def].value } else { self.flow.buffer(def).value }
    }

    fn name(&self, def: usize) -> String {
        let value = self.carrier(def);
        match (self.flow.defs[def].maker, self.flow.buffer(def).origin) {
            (None, Origin::Input(position)) => format!("input.{position}"),
            (None, _) => format!("state.{value}"),
            (Some(maker), _) if self.flow.is_update(def) => format!("value.{value}.after.{maker}"),
            (Some(_), _) => format!("value.{value}"),
        }
    }

    /// Stages that are run apart with one seed must not draw the same numbers, nor must the stages of a stage.
    fn random_stream(&self, stage: usize) -> (String, Bytes) {
        let inherited =
            self.named.get(RANDOM_STREAM_KEY).and_then(|&at| self.program.named_data[at].1.first_chunk());
        let inherited = inherited.map_or(0, |&bytes| u64::from_le_bytes(bytes));
        let stream = inherited.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(stage as u64 + 1);
        (RANDOM_STREAM_KEY.into(), stream.to_le_bytes().to_vec().into())
    }

    /// The named data that a stage's delegates ask for. What an unknown payload asks for cannot be told.
    fn named_data(&self, stage: &Method) -> Vec<(String, Bytes)> {
        let (positions, mut seen) = (RefCell::new(BTreeSet::new()), HashSet::new());
        let find = |key: &str| {
            let position = self.named.get(key).copied();
            positions.borrow_mut().extend(position);
            Ok(position.map(|position| self.program.named_data[position].1.clone()))
        };
        for delegate in stage.delegates.iter().filter(|delegate| seen.insert(payload::identity(delegate))) {
            if !matches!(payload::imported(delegate, &find), Some(Ok(_))) {
                return self.program.named_data.clone();
            }
        }
        positions.into_inner().into_iter().map(|position| self.program.named_data[position].clone()).collect()
    }
}
