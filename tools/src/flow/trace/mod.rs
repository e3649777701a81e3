//! Walks a method's instructions, and binds each value to a buffer.

mod buffers;

use std::collections::HashMap;

use pteron::{DType, Result, ensure};
use pteron_runtime::ledger::Ledger;

use super::access::{Access, VIEW, accesses, operator_of, scalar_result};
use super::{Def, Flow, Origin, Step, Use};
use crate::model::{Data, Instruction, Method, Value};
use crate::payload;

pub fn follow(method: &Method) -> Result<Flow> {
    let lists = |value: usize| method.values.get(value).map_or(0, |value| value.items().len());
    let operands = method.instructions.iter().flat_map(Instruction::operands);
    let expanded = operands.fold(0usize, |sum, value| sum.saturating_add(lists(value)));
    let stored: usize = method.values.iter().map(|value| 1 + value.items().len()).sum();
    let allowed = 64 * (stored + method.instructions.len());
    ensure!(expanded <= allowed, Limit, "`{}` names the same long lists too many times", method.name);

    let input_counts = payload::input_counts(&method.delegates);
    let all: Vec<_> = method.instructions.iter().map(|step| accesses(method, step, &input_counts)).collect();
    let (steps, defs, buffers, outputs) = Default::default();
    let flow = Flow { steps, defs, buffers, buffer_of: vec![None; method.values.len()], outputs };
    let mut walk = Walk { method, flow, places: Ledger::default(), views: HashMap::new() };
    walk.bind_what_exists_at_the_start();
    let mut varies = vec![false; method.values.len()];
    for &(value, _) in all.iter().flatten().filter(|(_, access)| *access == Access::Write) {
        varies.get_mut(value).into_iter().for_each(|flag| *flag = true);
    }
    let is_tracked = |walk: &Walk, value: usize| match method.values.get(value) {
        Some(Value::Tensor(_)) => true,
        Some(Value::Int(_) | Value::Bool(_) | Value::Double(_)) => varies[value],
        Some(Value::None) => walk.flow.buffer_of[value].is_some(),
        _ => false,
    };
    for (at, mut accesses) in all.into_iter().enumerate() {
        accesses.retain(|(value, _)| is_tracked(&walk, *value));
        let step = walk.step(at, accesses);
        walk.flow.steps.push(step);
    }
    for &value in &method.outputs {
        let output = is_tracked(&walk, value).then(|| walk.read(value, Access::Read));
        walk.flow.outputs.push(output);
    }
    Ok(walk.flow)
}

struct Walk<'a> {
    method: &'a Method,
    flow: Flow,
    /// Which buffer was last given each byte of the arenas.
    places: Ledger<usize>,
    views: HashMap<usize, View>,
}

/// The result of an `et_view`.
#[derive(Clone, Copy)]
struct View {
    def: usize,
    /// The buffer's latest def when the view was made.
    version: usize,
    /// The first instruction of the chain of views that leads to it.
    root: usize,
}

impl Walk<'_> {
    fn bind_what_exists_at_the_start(&mut self) {
        for value in 0..self.method.values.len() {
            let is_initialised = |tensor: &crate::model::Tensor| !matches!(tensor.data, Data::None);
            if self.place(value).is_some() && self.method.tensor(value).is_some_and(is_initialised) {
                self.bind(value, Access::Read);
            }
        }
        for (position, &value) in self.method.inputs.iter().enumerate() {
            if matches!(self.method.values.get(value), Some(Value::Tensor(_) | Value::None)) {
                self.add_buffer(value, Origin::Input(position), None);
            }
        }
    }

    fn step(&mut self, at: usize, mut accesses: Vec<(usize, Access)>) -> Step {
        let instruction = &self.method.instructions[at];
        self.settle_unknown(&mut accesses);
        let mut step = Step::default();
        for &(value, access) in &accesses {
            if access != Access::Write {
                step.reads.push(self.read(value, access));
            }
        }
        for (value, access) in accesses.into_iter().filter(|(_, access)| *access != Access::Read) {
            let are_tensors =
                |base: &&Use| [base.value, value].iter().all(|&v| self.method.tensor(v).is_some());
            let base =
                step.reads.first().filter(|_| operator_of(instruction) == Some(VIEW)).filter(are_tensors);
            let def = if let Some(&base) = base {
                self.add_view(value, base, at)
            } else if let Some(buffer) = self.flow.buffer_of[value].or_else(|| self.state_at(value)) {
                self.flow.buffer_of[value] = Some(buffer);
                if access == Access::Write {
                    step.reads.push(self.read(value, Access::Update));
                }
                self.flow.buffers[buffer].latest = self.add_def(value, buffer, Some(at));
                self.flow.buffers[buffer].latest
            } else {
                let buffer = self.add_buffer(value, Origin::Instruction, Some(at));
                self.flow.buffers[buffer].first
            };
            if self.flow.defs[def].scalar.is_some() {
                self.flow.defs[def].scalar = Some(self.scalar_type(instruction, &step.reads));
            }
            step.writes.push(def);
        }
        step
    }

    /// A delegate's outputs are the fresh tensors at the end of its arguments. One that may also be a view of a
    /// live tensor counts as both read and written, which is safe either way.
    fn settle_unknown(&self, accesses: &mut [(usize, Access)]) {
        let mut in_outputs = true;
        for (value, access) in accesses.iter_mut().rev().filter(|(_, access)| *access == Access::Unknown) {
            let tensor = self.method.tensor(*value);
            in_outputs &= self.flow.buffer_of[*value].is_none() && tensor.is_some_and(|t| !t.is_constant());
            *access = match self.viewed(*value) {
                _ if !in_outputs => Access::Read,
                Some(base) if !self.same_shape(*value, base) => Access::Update,
                _ => Access::Write,
            };
        }
    }

    fn scalar_type(&self, instruction: &Instruction, reads: &[Use]) -> DType {
        let literals = instruction.operands().filter(|&value| self.flow.buffer_of.get(value) == Some(&None));
        let types = reads.iter().filter_map(|read| self.flow.defs[read.def].scalar);
        let types: Vec<DType> =
            types.chain(literals.filter_map(|v| stored_type(&self.method.values[v]))).collect();
        scalar_result(self.method, instruction).unwrap_or(match types[..] {
            _ if types.contains(&DType::F64) => DType::F64,
            [DType::Bool, ..] if operator_of(instruction).is_none() => DType::Bool,
            [DType::Bool, DType::Bool, DType::Bool] => DType::Bool,
            _ => DType::I64,
        })
    }

    fn read(&mut self, value: usize, access: Access) -> Use {
        let buffer = self.bind(value, access);
        let version = self.flow.buffers[buffer].latest;
        match self.views.get(&value) {
            Some(view) if view.version == version && access == Access::Read => {
                Use { value, def: view.def, version, live_view: None }
            }
            view => Use { value, def: version, version, live_view: view.map(|view| view.root) },
        }
    }

    fn add_view(&mut self, value: usize, base: Use, at: usize) -> usize {
        let buffer = self.flow.defs[base.def].buffer;
        let def = self.add_def(value, buffer, Some(at));
        (self.flow.defs[def].is_view, self.flow.buffer_of[value]) = (true, Some(buffer));
        let root = self.views.get(&base.value).map_or(at, |view| view.root);
        self.views.insert(value, View { def, version: base.version, root });
        def
    }

    fn add_def(&mut self, value: usize, buffer: usize, maker: Option<usize>) -> usize {
        let scalar = stored_type(&self.method.values[value]);
        self.flow.defs.push(Def { value, buffer, maker, is_view: false, scalar });
        self.flow.defs.len() - 1
    }
}

fn stored_type(value: &Value) -> Option<DType> {
    match value {
        Value::Int(_) => Some(DType::I64),
        Value::Bool(_) => Some(DType::Bool),
        Value::Double(_) => Some(DType::F64),
        _ => None,
    }
}
