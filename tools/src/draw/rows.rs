//! Lists a method's rows.

use std::collections::{BTreeSet, HashMap};

use pteron::{Limits, Result, bail, ensure};

use super::payloads::Payloads;
use super::weights::Weight;
use super::{Drawing, Row, list, memory, tidy, typed};
use crate::flow::{Flow, Origin};
use crate::model::{Delegate, Dynamism, Instruction, Method, Program};
use crate::payload::{self, EXECUTOR};

const MAX_ROWS: usize = 1 << 20;

/// The rows that make some values. A constant has none.
pub(super) type Makers = Vec<Option<usize>>;

/// Where the rows that are being added are.
#[derive(Clone, Default)]
pub(super) struct Scope {
    path: Vec<usize>,
    delegate: Option<(usize, String)>,
    has_jumps: bool,
}

impl Scope {
    fn inside(&self, at: usize, backend: &str) -> Self {
        let delegate = self.delegate.clone().or_else(|| Some((at, tidy(backend))));
        Self { path: [&self.path[..], &[at]].concat(), delegate, ..*self }
    }
}

/// One call of a delegate.
pub(super) struct Call<'a> {
    pub method: &'a Method,
    pub delegate: &'a Delegate,
    pub args: &'a [usize],
    /// One for each argument.
    pub sources: Makers,
    /// That of the delegate's contents.
    pub scope: Scope,
}

impl Drawing {
    pub(super) fn add_top_level(&mut self, program: &Program, method: &Method) -> Result<()> {
        let flow = &Flow::of(method)?;
        let end = |side: &str, position: usize, value: usize, source: Option<usize>| {
            let (name, results) = (format!("{side} {position}"), describe(method, value));
            Row { name, results, sources: source.into_iter().collect(), ..Row::default() }
        };
        let inputs =
            method.inputs.iter().zip(0..).map(|(&value, at)| Some(self.push(end("input", at, value, None))));
        let inputs = Vec::from_iter(inputs);
        let makers = self.add_method(method, flow, Scope::default(), &inputs, &mut Payloads::new(program))?;
        for (position, (source, &value)) in outputs(flow, &makers).zip(&method.outputs).enumerate() {
            self.push(end("output", position, value, source));
        }
        self.arenas = memory::arenas(method, flow, &makers);
        Ok(())
    }

    /// Takes the rows that make the inputs, and returns the one that makes each def.
    fn add_method(
        &mut self,
        method: &Method,
        flow: &Flow,
        mut scope: Scope,
        inputs: &[Option<usize>],
        payloads: &mut Payloads,
    ) -> Result<Makers> {
        scope.has_jumps |=
            method.instructions.iter().any(|step| matches!(step, Instruction::JumpFalse { .. }));
        self.weights.add_method(method);
        let mut makers = vec![None; flow.defs.len()];
        for buffer in &flow.buffers {
            if let Origin::Input(position) = buffer.origin {
                makers[buffer.first] = inputs.get(position).copied().flatten();
            }
        }
        for (at, (instruction, step)) in method.instructions.iter().zip(&flow.steps).enumerate() {
            ensure!(self.rows.len() < MAX_ROWS, Limit, "`{}` is too large to draw", method.name);
            let own =
                self.add_numbered(&scope, at, Row { name: label(method, instruction), ..Row::default() });
            if let Instruction::Delegate { delegate, args, .. } = instruction {
                let delegate = &method.delegates[*delegate];
                let read =
                    HashMap::<_, _>::from_iter(step.reads.iter().map(|read| (read.value, makers[read.def])));
                let sources = args.iter().map(|arg| read.get(arg).copied().flatten()).collect();
                let call =
                    Call { method, delegate, args, sources, scope: scope.inside(at, &delegate.backend) };
                self.rows[own].delegate.clone_from(&call.scope.delegate);
                match self.open(call, payloads) {
                    Ok(made) => {
                        step.writes.iter().zip(made).for_each(|(&def, row)| makers[def] = row);
                        self.rows[own].is_heading = true;
                        continue;
                    }
                    // Nothing fails once a payload has a row, unless there are too many.
                    Err(error) if self.rows.len() > own + 1 => return Err(error),
                    Err(error) => self.rows[own].closed = Some(tidy(&error.to_string())),
                }
            }
            let unmade = step.reads.iter().filter(|read| makers[read.def].is_none());
            let tensors = unmade.filter_map(|read| Some((read.value, method.tensor(read.value)?)));
            let constants = tensors.clone().filter(|(_, tensor)| tensor.is_constant());
            let row = &mut self.rows[own];
            row.largest = constants.map(|(_, tensor)| Weight::of_tensor(tensor)).max();
            row.weights = list(tensors.map(|(value, _)| describe(method, value)));
            row.results = list(step.writes.iter().map(|&def| describe(method, flow.defs[def].value)));
            row.sources = distinct(step.reads.iter().filter_map(|read| makers[read.def]));
            step.writes.iter().for_each(|&def| makers[def] = Some(own));
        }
        Ok(makers)
    }

    /// Adds the rows inside a delegate, and returns those that make its outputs.
    fn open(&mut self, call: Call, payloads: &mut Payloads) -> Result<Makers> {
        ensure!(call.scope.path.len() <= Limits::default().max_nesting, Limit, "it is nested too deeply");
        payloads.spend(1)?;
        match &*call.delegate.backend {
            EXECUTOR => {
                let Some(nested) = payload::nested(call.delegate) else {
                    bail!(InvalidFile, "its payload is no program");
                };
                let forward = nested.method("forward")?;
                payloads.spend(forward.values.len() + forward.instructions.len())?;
                let flow = Flow::of(forward)?;
                let makers = self.add_method(forward, &flow, call.scope, &call.sources, payloads)?;
                Ok(outputs(&flow, &makers).collect())
            }
            _ => self.add_imported(&call, payloads),
        }
    }

    /// Adds the row of the instruction or node at this position.
    pub(super) fn add_numbered(&mut self, scope: &Scope, position: usize, row: Row) -> usize {
        let path = [&scope.path[..], &[position]].concat();
        let number = Vec::from_iter(path.iter().map(usize::to_string)).join("/");
        self.numbered.insert(path, self.rows.len());
        self.push(Row { number, delegate: scope.delegate.clone(), may_be_skipped: scope.has_jumps, ..row })
    }

    fn push(&mut self, row: Row) -> usize {
        self.rows.push(row);
        self.rows.len() - 1
    }
}

fn outputs(flow: &Flow, makers: &Makers) -> impl Iterator<Item = Option<usize>> {
    flow.outputs.iter().map(|output| output.and_then(|output| makers[output.def]))
}

pub(super) fn distinct(rows: impl Iterator<Item = usize>) -> Vec<usize> {
    BTreeSet::from_iter(rows).into_iter().collect()
}

fn label(method: &Method, instruction: &Instruction) -> String {
    match instruction {
        Instruction::Kernel { operator, .. } => tidy(operator),
        Instruction::Delegate { delegate, .. } => tidy(&method.delegates[*delegate].backend),
        Instruction::JumpFalse { destination, .. } => format!("if false, go to {destination}"),
        Instruction::Move { .. } => "move".into(),
        _ => "free".into(),
    }
}

pub fn describe(method: &Method, value: usize) -> String {
    let Some(tensor) = method.tensor(value) else { return "scalar".into() };
    typed(tensor.dtype, &tensor.shape, tensor.dynamism != Dynamism::Static)
}
