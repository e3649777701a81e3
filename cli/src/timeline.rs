//! Times each step of a method over many runs.

use std::fmt::Write;
use std::time::{Duration, Instant};

use pteron::{Event, Tensor, Tracer};

/// A loop could otherwise fill the memory with its steps.
pub const MAX_STEPS: usize = 1 << 20;

/// One step at one position of a run. Each turn of a loop is a step of its own.
pub struct Step {
    /// The instructions of the enclosing delegates, then the step's own.
    pub path: Vec<usize>,
    /// The work that its time belongs to, as `pteron graph` numbers its rows: a path, then perhaps a payload's node.
    pub origin: Vec<usize>,
    pub name: String,
    pub inputs: Vec<Vec<usize>>,
    pub outputs: Vec<Vec<usize>>,
    pub flops: u64,
    /// `cpu` or `gpu`.
    pub device: &'static str,
    /// On a GPU: how many dispatches it took, and the bytes of tensors that it moved there or back.
    pub dispatches: usize,
    pub moved_bytes: usize,
    /// Milliseconds in each run that took the step, less those of the steps inside it.
    pub samples: Vec<f64>,
}

impl Step {
    fn matches(&self, event: &Event) -> bool {
        fn same<'a>(shapes: &[Vec<usize>], mut tensors: impl Iterator<Item = Tensor<'a>>) -> bool {
            shapes.iter().all(|shape| tensors.next().is_some_and(|tensor| tensor.shape() == shape))
        }
        let has_shapes = match shapes_on_device(event) {
            Some([inputs, outputs]) => self.inputs == inputs && self.outputs == outputs,
            None => {
                same(&self.inputs, event.inputs())
                    && same(&self.outputs, event.outputs().map(|(tensor, _)| tensor))
            }
        };
        self.path.last() == Some(&event.instruction()) && self.name == event.name() && has_shapes
    }

    /// Such as `[1,8] [8,4] -> [1,4]`.
    pub fn shapes(&self) -> String {
        let side = |shapes: &[Vec<usize>]| {
            let mut text = String::new();
            shapes
                .iter()
                .take(4)
                .for_each(|shape| _ = write!(text, "{} ", format!("{shape:?}").replace(' ', "")));
            text + if shapes.len() > 4 { "... " } else { "" }
        };
        format!("{}-> {}", side(&self.inputs), side(&self.outputs)).trim_end().into()
    }
}

/// The shapes of a step's operands and results, if those are on a GPU.
fn shapes_on_device<'a>(event: &Event<'a>) -> Option<[&'a [Vec<usize>]; 2]> {
    let work = event.device_work().filter(|work| work.inputs.len() + work.outputs.len() > 0)?;
    Some([&work.inputs, &work.outputs])
}

/// When a step ran, on a clock that stops while the timeline does its own work.
#[derive(Clone)]
pub struct Span {
    /// Indices into [`Timeline::positions`] and the list there.
    pub step: (usize, usize),
    pub start: Duration,
    pub duration: Duration,
}

struct Open {
    position: usize,
    instruction: usize,
    start: Duration,
    inner: Duration,
}

pub struct Timeline {
    /// For each position in a run, the steps seen there: several if state changes the path or the shapes.
    pub positions: Vec<Vec<Step>>,
    pub runs: usize,
    /// The spans of the fastest run, and its time.
    pub fastest: Option<(Vec<Span>, Duration)>,
    pub overflowed: bool,
    spans: Vec<Span>,
    open: Vec<Open>,
    next: usize,
    clock: Duration,
    resumed: Instant,
}

impl Timeline {
    pub fn new() -> Self {
        Self {
            positions: Vec::new(),
            runs: 0,
            fastest: None,
            overflowed: false,
            spans: Vec::new(),
            open: Vec::new(),
            next: 0,
            clock: Duration::ZERO,
            resumed: Instant::now(),
        }
    }

    pub fn start_run(&mut self) {
        self.spans.clear();
        (self.next, self.clock, self.resumed) = (0, Duration::ZERO, Instant::now());
    }

    pub fn end_run(&mut self) {
        self.runs += 1;
        if self.fastest.as_ref().is_none_or(|(_, time)| self.clock < *time) {
            self.fastest = Some((self.spans.clone(), self.clock));
        }
    }

    fn record(&mut self, open: &Open, duration: Duration, event: &Event) {
        if self.positions.len() <= open.position {
            self.positions.resize_with(open.position + 1, Vec::new);
        }
        let steps = &mut self.positions[open.position];
        let index = steps.iter().position(|step| step.matches(event)).unwrap_or_else(|| {
            let (scope, main) = (self.open.iter().map(|outer| outer.instruction), event.lineage().main);
            let [inputs, outputs] =
                shapes_on_device(event).map(|sides| sides.map(Vec::from)).unwrap_or_else(|| {
                    let outputs = event.outputs().map(|(tensor, _)| tensor.shape().into());
                    [event.inputs().map(|tensor| tensor.shape().into()).collect(), outputs.collect()]
                });
            let work = event.device_work();
            steps.push(Step {
                path: scope.clone().chain([event.instruction()]).collect(),
                origin: scope.chain([main.instruction]).chain(main.node).collect(),
                name: event.name().into(),
                inputs,
                outputs,
                flops: event.flops(),
                device: work.and_then(|work| work.device).unwrap_or("cpu"),
                dispatches: work.map_or(0, |work| work.dispatches),
                moved_bytes: work.map_or(0, |work| work.moved_bytes),
                samples: Vec::new(),
            });
            steps.len() - 1
        });
        steps[index].samples.push((duration - open.inner).as_secs_f64() * 1e3);
        self.spans.push(Span { step: (open.position, index), start: open.start, duration });
    }
}

impl Tracer for Timeline {
    fn enter(&mut self, instruction: usize) {
        self.clock += self.resumed.elapsed();
        self.open.push(Open { position: self.next, instruction, start: self.clock, inner: Duration::ZERO });
        self.next += 1;
        self.resumed = Instant::now();
    }

    fn exit(&mut self, event: &Event) {
        self.clock += self.resumed.elapsed();
        let Some(open) = self.open.pop() else { return };
        // The host's time for a step on a GPU is mostly that of waiting for it alone, which a plain run does not do.
        if let Some(time) = event.device_work().and_then(|work| work.time) {
            self.clock = open.start + time;
        }
        let duration = self.clock - open.start;
        if let Some(outer) = self.open.last_mut() {
            outer.inner += duration;
        }
        self.overflowed |= open.position >= MAX_STEPS;
        if !self.overflowed {
            self.record(&open, duration, event);
        }
        self.resumed = Instant::now();
    }
}
