//! The rules that every dialect has.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};

use pteron_runtime::ranges::RangeMap;

use super::{Dialect, Subject};
use crate::flow::structure::{self, Fault, place_of};
use crate::flow::{Flow, Origin, Use};
use crate::model::{Data, Instruction, Method, Program, Value};

/// The bytes that any method updates outside arena 1. Methods may share those as state.
pub fn shared_writes(program: &Program) -> RangeMap<()> {
    let mut written = RangeMap::default();
    for method in program.methods.iter().filter(|method| method.arena_sizes.len() > 2) {
        let buffers = Flow::of_unchecked(method).map(|flow| flow.buffers).unwrap_or_default();
        let places =
            buffers.iter().filter(|b| b.is_mutated()).filter_map(|b| place_of(method.tensor(b.value)?));
        places.filter(|place| place.region > 1).for_each(|place| written.insert(place, ()));
    }
    written
}

pub fn check(subject: &mut Subject, dialect: &dyn Dialect, shared: &RangeMap<()>) {
    let method = subject.method();
    let mut faults = structure::faults(method);
    let mut add = |instruction, rule, message| faults.push(Fault { instruction, rule, message });
    inputs(method, &mut add);
    calls(method, dialect, &mut add);
    if let Some(flow) = &subject.flow {
        reads(method, flow, shared, &mut add);
    }
    faults.into_iter().for_each(|fault| subject.report(fault.instruction, fault.rule, fault.message));
}

fn inputs(method: &Method, add: &mut impl FnMut(Option<usize>, &'static str, String)) {
    let (mut places, mut seen) = (RangeMap::default(), HashSet::new());
    for (position, &value) in method.inputs.iter().enumerate() {
        let mut fault = |why: &str| add(None, "signature", format!("input {position} {why}"));
        match method.values.get(value) {
            Some(Value::Tensor(tensor)) if tensor.is_constant() => fault("is a constant"),
            Some(Value::Tensor(tensor)) if !matches!(tensor.data, Data::None) => fault("is also state"),
            Some(Value::Tensor(_)) if !seen.insert(value) => fault("is the same tensor as an earlier input"),
            Some(Value::Tensor(tensor)) => {
                let Some(place) = place_of(tensor) else { continue };
                if let Some((_, other)) = places.overlapping(place).next() {
                    fault(&format!("shares bytes with input {other}"));
                }
                places.insert(place, position);
            }
            Some(Value::None | Value::Int(_) | Value::Bool(_) | Value::Double(_) | Value::Text(_)) | None => {
            }
            Some(_) => fault("is a list"),
        }
    }
}

fn calls(method: &Method, dialect: &dyn Dialect, add: &mut impl FnMut(Option<usize>, &'static str, String)) {
    let refusal = |what: String| format!("{what} is not allowed in dialect `{}`", dialect.name());
    let mut first_call = vec![None; method.delegates.len()];
    for (at, instruction) in method.instructions.iter().enumerate() {
        match instruction {
            Instruction::Kernel { operator, .. } if !dialect.allows_operator(operator) => {
                add(Some(at), "operator", refusal(format!("operator {operator:.200}")));
            }
            Instruction::Delegate { delegate, .. } if *delegate < first_call.len() => {
                first_call[*delegate].get_or_insert(at);
                let backend = &method.delegates[*delegate].backend;
                if !dialect.allows_backend(backend) {
                    add(Some(at), "backend", refusal(format!("backend \"{backend:.200}\"")));
                }
            }
            _ => {}
        }
    }
    for (index, (delegate, call)) in method.delegates.iter().zip(first_call).enumerate() {
        let parts = [
            ("backend id", delegate.backend.is_empty()),
            ("processed bytes", delegate.processed.as_ref().is_none_or(|bytes| bytes.is_empty())),
            ("list of compile specs", delegate.specs.is_none()),
        ];
        for (part, _) in parts.iter().filter(|(_, is_missing)| *is_missing) {
            add(call, "lowered-module", format!("delegate {index} has no {part}"));
        }
        // It is initialised at load all the same.
        if call.is_none() && !dialect.allows_backend(&delegate.backend) {
            add(None, "backend", refusal(format!("backend \"{}\" of delegate {index}", delegate.backend)));
        }
    }
}

/// Nothing is read before it is written, except state, which must have its bytes to itself.
fn reads(
    method: &Method,
    flow: &Flow,
    shared: &RangeMap<()>,
    add: &mut impl FnMut(Option<usize>, &'static str, String),
) {
    let rejoins = rejoins(method);
    let mut check = |at: usize, read: &Use, reader: &str| {
        let (buffer, value) = (flow.buffer(read.def), read.value);
        let Some(tensor) = method.tensor(buffer.value) else { return };
        let instruction = Some(at).filter(|&at| at < flow.steps.len());
        let mut fault =
            |why: String| add(instruction, "read-before-write", format!("{reader} value {value}, {why}"));
        if let Some(maker) =
            flow.defs[read.def].maker.filter(|&maker| !buffer.is_mutated() && rejoins[maker] <= at)
        {
            return fault(format!("but instruction {maker}, which writes it, can be skipped"));
        } else if buffer.origin != Origin::Earlier || buffer.is_filled || read.def != buffer.first {
            return;
        }
        let is_shared = place_of(tensor).is_some_and(|place| shared.covers(place));
        // A named buffer is the caller's to fill.
        let is_provided = is_shared || tensor.name.is_some() || !matches!(tensor.data, Data::None);
        match buffer.clash {
            _ if !is_provided && !buffer.is_mutated() => fault("which nothing writes".into()),
            _ if !is_provided && tensor.allocation.is_none() => fault("which is only written later".into()),
            Some(other) => fault(format!(
                "which is not written yet, and cannot be state: value {other} shares its bytes"
            )),
            None => {}
        }
    };
    for (at, step) in flow.steps.iter().enumerate() {
        step.reads.iter().for_each(|read| check(at, read, "it reads"));
    }
    for (position, output) in flow.outputs.iter().enumerate() {
        output.iter().for_each(|read| check(flow.steps.len(), read, &format!("output {position} is")));
    }
}

/// For each instruction, the nearest place that a jump over it lands at.
fn rejoins(method: &Method) -> Vec<usize> {
    let mut open = BinaryHeap::new();
    let each = method.instructions.iter().enumerate().map(|(at, instruction)| {
        while open.peek().is_some_and(|&Reverse(landing)| landing <= at) {
            open.pop();
        }
        let nearest = open.peek().map_or(usize::MAX, |landing| landing.0);
        if let Instruction::JumpFalse { destination, .. } = instruction {
            open.push(Reverse(*destination));
        }
        nearest
    });
    each.collect()
}
