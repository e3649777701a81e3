//! Writes ETDump files, the profiles that ExecuTorch's Inspector opens. Times are in nanoseconds.

use std::collections::HashSet;
use std::time::Instant;

use pteron::{Event, Method, Result, Tracer, Value};
use pteron_schema::flatbuffers::{FlatBufferBuilder, TableFinishedWIPOffset, WIPOffset};

/// A long loop could otherwise fill the memory. Later steps are left out.
const MAX_SPANS: usize = 1 << 20;

/// Records runs.
pub struct EtDump {
    epoch: Instant,
    runs: Vec<Vec<Span>>,
    spans: Vec<Span>,
    recorded: usize,
    /// The instruction and start of each step that has been entered.
    open: Vec<(usize, u64)>,
    /// How many steps inside the present instruction have ended.
    inner_steps: usize,
}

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
        let (runs, spans, open) = Default::default();
        Self { epoch: Instant::now(), runs, spans, recorded: 0, open, inner_steps: 0 }
    }

    /// Runs a method, and records the time of each step.
    pub fn run<'m>(&mut self, method: &'m mut Method, inputs: &[Value]) -> Result<&'m [Value<'m>]> {
        let backends: HashSet<String> = method.meta().delegates().iter().map(|d| d.backend.clone()).collect();
        (self.spans, self.open, self.inner_steps) = Default::default();
        let start = self.now();
        let outputs = method.run_traced(inputs, self)?;
        let whole = Span {
            name: "Method::execute".into(),
            instruction: None,
            is_inner: false,
            start,
            end: self.now(),
        };
        let mut spans = Vec::new();
        // ExecuTorch records a kernel twice, once under its own name. The Inspector goes by these names.
        for span in self.spans.drain(..) {
            let named = |name: String| Span { name, ..span };
            if span.is_inner {
                spans.push(span);
            } else if backends.contains(&span.name) {
                spans.push(named("DELEGATE_CALL".into()));
            } else {
                spans.push(named(format!(
                    "native_call_{}",
                    span.name.rsplit("::").next().unwrap_or_default()
                )));
                spans.push(named("OPERATOR_CALL".into()));
            }
        }
        spans.push(whole);
        self.runs.push(spans);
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
        let outer = self.open.first().map(|outer| outer.0);
        self.inner_steps = if outer.is_some() { self.inner_steps + 1 } else { 0 };
        if self.recorded < MAX_SPANS {
            // The Inspector merges the inner steps that share a name.
            let name =
                outer.map_or(event.name().into(), |_| format!("{:.200} #{}", event.name(), self.inner_steps));
            self.spans.push(Span {
                name,
                instruction: outer.or(Some(own)),
                is_inner: outer.is_some(),
                start,
                end,
            });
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
