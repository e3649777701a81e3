//! Writes ETDump files, the profiles that ExecuTorch's Inspector opens. Times are in nanoseconds.

use std::collections::HashMap;
use std::time::Instant;

use pteron::{Event, Method, Result, Tracer, Value};
use pteron_schema::flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};

/// A long loop could otherwise fill the memory. Later steps are left out.
const MAX_SPANS: usize = 1 << 20;

/// Records runs.
pub struct EtDump {
    epoch: Instant,
    runs: Vec<Vec<Span>>,
    /// The steps of the run in progress, each as it ends.
    steps: Vec<Span>,
    recorded: usize,
    /// The instruction and start of each step that has been entered.
    open: Vec<(usize, u64)>,
}

#[derive(Clone)]
struct Span {
    name: String,
    instruction: Option<usize>,
    /// Whether it is a step inside a delegate.
    is_inner: bool,
    start: u64,
    end: u64,
}

impl Default for EtDump {
    fn default() -> Self {
        Self::new()
    }
}

impl EtDump {
    /// A dump with no runs.
    pub fn new() -> Self {
        let (runs, steps, open) = Default::default();
        Self { epoch: Instant::now(), runs, steps, recorded: 0, open }
    }

    /// Runs a method, and records the time of each step as one run.
    pub fn run<'m>(&mut self, method: &'m mut Method, inputs: &[Value]) -> Result<&'m [Value<'m>]> {
        let backends =
            Vec::from_iter(method.meta().delegates().iter().map(|delegate| delegate.backend.clone()));
        (self.steps, self.open) = Default::default();
        let start = self.now();
        let outputs = method.run_traced(inputs, self)?;
        let whole = Span {
            name: "Method::execute".into(),
            instruction: None,
            is_inner: false,
            start,
            end: self.now(),
        };
        let (mut spans, mut counts) = (Vec::new(), HashMap::<_, usize>::new());
        // The Inspector goes by ExecuTorch's names, and merges the events of an instruction that share one.
        let mut add = |span: &Span, name: &str| {
            let count = counts
                .entry((span.instruction, name.to_owned()))
                .and_modify(|count| *count += 1)
                .or_insert(1);
            spans.push(Span {
                name: if *count > 1 { format!("{name} #{count}") } else { name.into() },
                ..span.clone()
            });
        };
        let is_delegated = |step: &Span| step.is_inner || backends.contains(&step.name);
        for steps in
            self.steps.chunk_by(|a, b| (a.instruction, is_delegated(a)) == (b.instruction, is_delegated(b)))
        {
            for step in steps {
                match step.name.rsplit("::").next() {
                    Some(name) if !is_delegated(step) => add(step, &format!("native_call_{name}")),
                    _ if step.is_inner => add(step, &step.name),
                    _ => {}
                }
            }
            let (start, end) = steps
                .iter()
                .fold((u64::MAX, 0), |(start, end), step| (start.min(step.start), end.max(step.end)));
            let call = Span { is_inner: false, start, end, ..steps[0].clone() };
            add(&call, if is_delegated(&steps[0]) { "DELEGATE_CALL" } else { "OPERATOR_CALL" });
        }
        if self.recorded < MAX_SPANS || !spans.is_empty() {
            spans.push(whole);
            self.runs.push(spans);
            self.recorded += 1;
        }
        Ok(outputs)
    }

    /// The file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let fbb = &mut FlatBufferBuilder::new();
        let runs: Vec<_> = self.runs.iter().map(|spans| write_run(fbb, spans)).collect();
        let runs = fbb.create_vector(&runs);
        let root = fbb.start_table();
        fbb.push_slot_always(slot(1), runs);
        let root = fbb.end_table(root);
        fbb.finish_size_prefixed(root, Some("ED00"));
        fbb.finished_data().into()
    }

    fn now(&self) -> u64 {
        self.epoch.elapsed().as_nanos() as u64
    }
}

impl Tracer for EtDump {
    fn enter(&mut self, instruction: usize) {
        self.open.push((instruction, self.now()));
    }

    fn exit(&mut self, event: &Event) {
        let end = self.now();
        let Some((own, start)) = self.open.pop() else { return };
        if self.recorded < MAX_SPANS {
            let (outer, main) = (self.open.first().map(|outer| outer.0), event.lineage().main);
            let node = main.node.map(|node| format!(" (node {node})")).unwrap_or_default();
            let instruction = outer.or(main.node.map(|_| main.instruction)).or(Some(own));
            let (name, is_inner) = (format!("{:.200}{node}", event.name()), outer.or(main.node).is_some());
            self.steps.push(Span { name, instruction, is_inner, start, end });
            self.recorded += 1;
        }
    }
}

/// Where a table's field of this number is listed.
fn slot(field: u16) -> u16 {
    4 + 2 * field
}

/// A run has a name, a bundled input, allocators and events.
fn write_run(fbb: &mut FlatBufferBuilder, spans: &[Span]) -> WIPOffset<TableFinishedWIPOffset> {
    let events: Vec<_> = spans.iter().map(|span| write_event(fbb, span)).collect();
    let (name, events) = (fbb.create_string("Execute"), fbb.create_vector(&events));
    let run = fbb.start_table();
    fbb.push_slot_always(slot(0), name);
    fbb.push_slot_always(slot(3), events);
    fbb.end_table(run)
}

/// A profile event has a name, a chain, an instruction, a delegate's number, name and metadata, a start and an end.
fn write_event(fbb: &mut FlatBufferBuilder, span: &Span) -> WIPOffset<TableFinishedWIPOffset> {
    let name = fbb.create_string(&span.name);
    let profile = fbb.start_table();
    fbb.push_slot_always(slot(if span.is_inner { 4 } else { 0 }), name);
    fbb.push_slot_always::<i32>(slot(1), span.instruction.map_or(-1, |_| 0));
    fbb.push_slot_always::<i32>(slot(2), span.instruction.map_or(-1, |at| at as i32));
    fbb.push_slot_always(slot(6), span.start);
    fbb.push_slot_always(slot(7), span.end);
    let profile = fbb.end_table(profile);
    let event = fbb.start_table();
    fbb.push_slot_always(slot(0), profile);
    fbb.end_table(event)
}
