//! Lists a method's rows.

use std::collections::HashMap;

use pteron::{Limits, Result, ensure};
use pteron_schema::{XnnpackPayload, xnn};

use super::{Drawing, Row, memory, tidy};
use crate::flow::{Flow, Origin};
use crate::model::{Dynamism, Instruction, Method};
use crate::payload::{self, INPUT_FLAG, Node, OUTPUT_FLAG};

/// Delegates are left closed once the drawing has looked at this many values inside them.
const MAX_OPENED: usize = 500_000;
const MAX_ROWS: usize = 1 << 20;
/// The most results or weights that a row lists.
const MAX_LISTED: usize = 4;

/// Where the rows that are being added are.
#[derive(Clone, Default)]
struct Scope {
    path: Vec<usize>,
    delegate: Option<(usize, String)>,
}

impl Scope {
    fn row(&self, position: usize, name: &str) -> Row {
        let numbers: Vec<String> = self.path.iter().chain([&position]).map(usize::to_string).collect();
        Row { number: numbers.join("/"), name: tidy(name), delegate: self.delegate.clone(), ..Row::default() }
    }

    fn inside(&self, at: usize, backend: &str) -> Self {
        let delegate = self.delegate.clone().or_else(|| Some((at, tidy(backend))));
        Self { path: [&self.path[..], &[at]].concat(), delegate }
    }
}

impl Drawing {
    pub(super) fn add_top_level(&mut self, method: &Method) -> Result<()> {
        let flow = &Flow::of(method)?;
        let end = |side: &str, position: usize, value: usize, source: Option<usize>| {
            let (name, results) = (format!("{side} {position}"), describe(method, value));
            Row { name, results, sources: source.into_iter().collect(), ..Row::default() }
        };
        let inputs =
            method.inputs.iter().zip(0..).map(|(&value, at)| Some(self.push(end("input", at, value, None))));
        let inputs = Vec::from_iter(inputs);
        let outputs = self.add_method(method, flow, &Scope::default(), &inputs, &mut 0)?;
        for (position, (source, &value)) in outputs.into_iter().zip(&method.outputs).enumerate() {
            self.push(end("output", position, value, source));
        }
        self.arenas = memory::arenas(method, flow, |at| self.starts.get(&vec![at]).copied());
        Ok(())
    }

    /// Takes the rows that make the inputs, and returns those that make the outputs.
    fn add_method(
        &mut self,
        method: &Method,
        flow: &Flow,
        scope: &Scope,
        inputs: &[Option<usize>],
        opened: &mut usize,
    ) -> Result<Vec<Option<usize>>> {
        let mut maker = vec![None; flow.defs.len()];
        for buffer in &flow.buffers {
            if let Origin::Input(position) = buffer.origin {
                maker[buffer.first] = inputs.get(position).copied().flatten();
            }
        }
        for (at, (instruction, step)) in method.instructions.iter().zip(&flow.steps).enumerate() {
            ensure!(self.rows.len() < MAX_ROWS, Limit, "`{}` is too large to draw", method.name);
            self.starts.insert([&scope.path[..], &[at]].concat(), self.rows.len());
            let mut row = scope.row(at, &label(method, instruction));
            let mut made = Vec::new();
            if let Instruction::Delegate { delegate, args, .. } = instruction {
                let (delegate, mut opening) = (&method.delegates[*delegate], None);
                let inner = scope.inside(at, &delegate.backend);
                let sources =
                    HashMap::<_, _>::from_iter(step.reads.iter().map(|read| (read.value, maker[read.def])));
                let sources = Vec::from_iter(args.iter().map(|arg| sources.get(arg).copied().flatten()));
                if *opened < MAX_OPENED && inner.path.len() <= Limits::default().max_nesting {
                    opening = self.open(delegate, &inner, &sources, opened)?;
                }
                (made, row.delegate) = (opening.unwrap_or_default(), inner.delegate);
            }
            if made.is_empty() {
                let unmade = step.reads.iter().filter(|read| maker[read.def].is_none());
                row.weights = list(
                    unmade.filter(|r| method.tensor(r.value).is_some()).map(|r| describe(method, r.value)),
                );
                row.results = list(step.writes.iter().map(|&def| describe(method, flow.defs[def].value)));
                row.sources = step.reads.iter().filter_map(|read| maker[read.def]).collect();
                made = vec![Some(self.push(row)); step.writes.len()];
            }
            step.writes.iter().zip(made).for_each(|(&def, row)| maker[def] = row);
            let written = step.writes.iter().map(|&def| (flow.defs[def].value, def));
            // A static view is another name for the same result.
            for (value, def) in written.chain(step.reads.iter().map(|read| (read.value, read.def))) {
                if let Some(row) = maker[def] {
                    self.makers.entry((scope.path.clone(), value)).or_insert(row);
                }
            }
        }
        Ok(flow.outputs.iter().map(|output| output.and_then(|output| maker[output.def])).collect())
    }

    /// Adds the rows inside a delegate, if its payload can be read, and returns those that make its outputs.
    fn open(
        &mut self,
        delegate: &crate::model::Delegate,
        scope: &Scope,
        args: &[Option<usize>],
        opened: &mut usize,
    ) -> Result<Option<Vec<Option<usize>>>> {
        if let Some(payload) = payload::xnnpack(delegate) {
            *opened += 1 + payload.graph().values().unwrap_or_default().len();
            return Ok(Some(self.add_xnnpack(&payload, scope, args)));
        }
        let Some(nested) = payload::nested(delegate) else { return Ok(None) };
        let Ok(forward) = nested.method("forward") else { return Ok(None) };
        *opened += 1 + forward.values.len();
        Flow::of(forward).ok().map(|flow| self.add_method(forward, &flow, scope, args, opened)).transpose()
    }

    fn add_xnnpack(
        &mut self,
        payload: &XnnpackPayload<pteron::Bytes>,
        scope: &Scope,
        args: &[Option<usize>],
    ) -> Vec<Option<usize>> {
        let values = || payload::values(payload.graph()).map(|(value, _)| value);
        let declared = HashMap::<_, _>::from_iter(values().map(|value| (value.id(), value)));
        let inputs = values().filter(|value| value.flags() & INPUT_FLAG != 0);
        let inputs = inputs.filter_map(|value| Some((value.id(), (*args.get(value.argument() as usize)?)?)));
        let mut maker: HashMap<u32, usize> = inputs.collect();
        for (position, source) in payload.graph().nodes().unwrap_or_default().iter().enumerate() {
            let Some((inputs, output)) = Node::of(source).map(Node::ends) else { continue };
            let clamp = source.clamp().filter(|bounds| bounds.min().is_finite() || bounds.max().is_finite());
            let clamp =
                clamp.map(|bounds| format!(" [{}, {}]", bounds.min(), bounds.max())).unwrap_or_default();
            let mut row = scope
                .row(position, &format!("{}{clamp}", source.op_type().variant_name().unwrap_or_default()));
            row.weights = list(
                inputs
                    .iter()
                    .filter(|id| !maker.contains_key(id))
                    .filter_map(|id| declared.get(id))
                    .map(dims),
            );
            row.results = declared.get(&output).map(dims).unwrap_or_default();
            row.sources = inputs.iter().filter_map(|id| maker.get(id).copied()).collect();
            let row = self.push(row);
            maker.insert(output, row);
            self.makers.insert((scope.path.clone(), output as usize), row);
        }
        let mut outputs = Vec::from_iter(values().filter(|value| value.flags() & OUTPUT_FLAG != 0));
        outputs.sort_by_key(|value| value.argument());
        outputs.iter().map(|value| maker.get(&value.id()).copied()).collect()
    }

    fn push(&mut self, mut row: Row) -> usize {
        row.sources.sort_unstable();
        row.sources.dedup();
        self.rows.push(row);
        self.rows.len() - 1
    }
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

/// Such as `float32[1,3]`, or `float32≤[1,3]` if those are bounds.
pub fn describe(method: &Method, value: usize) -> String {
    let Some(tensor) = method.tensor(value) else { return "scalar".into() };
    let bound = if tensor.dynamism == Dynamism::Static { "" } else { "≤" };
    format!("{}{bound}{:?}", tensor.dtype, tensor.shape).replace(' ', "")
}

fn dims(value: &xnn::Dense) -> String {
    const NAMES: [&str; 11] =
        ["", "float32", "float16", "int8", "uint8", "int32", "int8", "int32", "int4", "int8", "int4"];
    let sizes = Vec::from_iter(value.dims().unwrap_or_default().iter().take(pteron::MAX_RANK));
    format!("{}{sizes:?}", NAMES.get(value.datatype() as usize).unwrap_or(&"")).replace(' ', "")
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items = Vec::from_iter(items.take(MAX_LISTED + 1));
    items.iter_mut().skip(MAX_LISTED).for_each(|item| *item = "…".into());
    items.join(" ")
}
