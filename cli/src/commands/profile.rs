//! `pteron profile`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use pteron::{Result, ensure};
use serde_json::{Value, json};

use super::bench::goes_on;
use crate::files;
use crate::formats::json::write_list;
use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::saving::{OutputFile, save};
use crate::text::{count, median, table};
use crate::timeline::{MAX_STEPS, Span, Step, Timeline};

#[derive(clap::Args)]
pub struct Profile {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// How many runs to time, after one to warm up [default: for about a second]
    #[arg(long, value_name = "K")]
    iterations: Option<NonZeroUsize>,
    /// Time only this call of --calls; the others are still made
    #[arg(long, value_name = "C", requires = "calls")]
    call: Option<usize>,
    /// How many of the slowest steps to list
    #[arg(long, value_name = "N", default_value_t = 25)]
    top: usize,
    /// List every step, in the order of execution
    #[arg(long, conflicts_with = "top")]
    all: bool,
    /// Print one JSON object, with every step
    #[arg(long)]
    json: bool,
    /// Save the fastest run as a trace for ui.perfetto.dev
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

/// What a step, or several, cost in an average run.
#[derive(Clone, Copy, Default)]
struct Cost {
    min_ms: f64,
    median_ms: f64,
    flops: f64,
    steps: usize,
}

impl Cost {
    fn of(step: &Step, runs: usize) -> Self {
        let (mut samples, frequency) = (step.samples.clone(), step.samples.len() as f64 / runs as f64);
        let median_ms = median(&mut samples) * frequency;
        Self { min_ms: samples[0] * frequency, median_ms, flops: step.flops as f64 * frequency, steps: 1 }
    }

    fn add(&mut self, other: &Self) {
        self.min_ms += other.min_ms;
        self.median_ms += other.median_ms;
        self.flops += other.flops;
        self.steps += other.steps;
    }

    fn share(&self, total: &Self) -> f64 {
        if total.min_ms > 0.0 { self.min_ms / total.min_ms } else { 0.0 }
    }

    fn gflops(&self) -> Option<f64> {
        (self.flops > 0.0 && self.min_ms > 0.0).then(|| self.flops / self.min_ms / 1e6)
    }

    /// The four numeric columns that both tables start with.
    fn cells(&self, total: &Self) -> [String; 4] {
        let share = format!("{:.1}%", 100.0 * self.share(total));
        let gflops = self.gflops().map(|rate| format!("{rate:.1}")).unwrap_or_default();
        [format!("{:.4}", self.min_ms), format!("{:.4}", self.median_ms), share, gflops]
    }

    fn json(&self, total: &Self, mut object: Value) -> Value {
        object["min_ms"] = self.min_ms.into();
        object["median_ms"] = self.median_ms.into();
        object["share"] = self.share(total).into();
        object["gflops"] = self.gflops().into();
        object
    }
}

struct Report<'a> {
    steps: Vec<(&'a Step, Cost)>,
    /// Slowest first.
    operators: Vec<(&'a str, Cost)>,
    total: Cost,
    runs: usize,
}

impl Profile {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.inputs.claim()?;
        let trace_file = self.trace.as_ref().map(|path| OutputFile::claim("--trace", path)).transpose()?;
        let timeline = self.measure()?;
        if let Some(file) = &trace_file {
            save(file, |out| trace(&timeline, out))?;
        }
        let mut report = Report::new(&timeline);
        if self.json {
            return files::print_with(|out| report.json(out)).map(drop);
        }
        if !self.all {
            report.steps.sort_by(|a, b| b.1.min_ms.total_cmp(&a.1.min_ms));
            report.steps.truncate(self.top);
        }
        files::print(report.text())
    }

    fn measure(&self) -> Result<Timeline> {
        let mut method = self.model.load()?;
        let (meta, calls) = (method.meta().clone(), self.inputs.read(&self.model)?);
        let calls = calls.iter().map(|call| call.values(&meta)).collect::<Result<Vec<_>>>()?;
        let last = calls.len() - 1;
        ensure!(self.call.is_none_or(|call| call <= last), InvalidInput, "--call may be at most {last}");
        calls.iter().try_for_each(|inputs| method.run(inputs).map(drop))?;

        let (mut timeline, start) = (Timeline::new(), Instant::now());
        while goes_on(self.iterations, timeline.runs, start, 1.0) {
            for (index, inputs) in calls.iter().enumerate() {
                if index == self.call.unwrap_or(0) {
                    timeline.start_run();
                }
                match self.call.is_none_or(|call| call == index) {
                    true => method.run_traced(inputs, &mut timeline)?,
                    false => method.run(inputs)?,
                };
            }
            timeline.end_run();
            ensure!(!timeline.overflowed, Limit, "a run takes over {MAX_STEPS} steps; use smaller inputs");
        }
        Ok(timeline)
    }
}

impl<'a> Report<'a> {
    fn new(timeline: &'a Timeline) -> Self {
        let runs = timeline.runs;
        let steps: Vec<_> =
            timeline.positions.iter().flatten().map(|step| (step, Cost::of(step, runs))).collect();
        let (mut total, mut operators) = (Cost::default(), BTreeMap::<&str, Cost>::new());
        for (step, cost) in &steps {
            total.add(cost);
            operators.entry(&step.name).or_default().add(cost);
        }
        let mut operators = Vec::from_iter(operators);
        operators.sort_by(|a, b| b.1.min_ms.total_cmp(&a.1.min_ms));
        Self { steps, operators, total, runs }
    }

    fn text(&self) -> String {
        let total = &self.total;
        let steps = self.steps.iter().map(|(step, cost)| {
            let [min, median, share, gflops] = cost.cells(total);
            let name = if step.device == "cpu" {
                step.name.clone()
            } else {
                format!("{} ({})", step.name, step.device)
            };
            let path: Vec<String> = step.origin.iter().map(usize::to_string).collect();
            [min, median, share, gflops, path.join("/"), name, step.shapes()]
        });
        let operators = self.operators.iter().copied().chain([("total", *total)]).map(|(name, cost)| {
            let [min, median, share, gflops] = cost.cells(total);
            [min, median, share, gflops, cost.steps.to_string(), name.to_string()]
        });
        let step_heads = ["min ms", "median", "share", "GFLOP/s", "instruction", "step", "shapes"];
        let operator_heads = ["min ms", "median", "share", "GFLOP/s", "steps", "operator"];
        format!(
            "total {:.4} ms at the least, {:.4} ms as a median\n{} of {}, over {}\n{}\nBy operator\n{}",
            total.min_ms,
            total.median_ms,
            self.steps.len(),
            count(total.steps, "step"),
            count(self.runs, "run"),
            table(4, [step_heads.map(String::from)].into_iter().chain(steps)),
            table(5, [operator_heads.map(String::from)].into_iter().chain(operators)),
        )
    }

    /// Written step by step, since a tree of them all would take a kilobyte for each.
    fn json(&self, out: &mut dyn Write) -> io::Result<()> {
        let total = &self.total;
        let steps = self.steps.iter().map(|(step, cost)| {
            let Step { path, origin, name, inputs, outputs, flops, device, dispatches, moved_bytes, .. } =
                step;
            let step = json!({
                "name": name, "instruction": path, "origin": origin,
                "inputs": inputs, "outputs": outputs, "flops": flops,
                "device": device, "dispatches": dispatches, "moved_bytes": moved_bytes,
            });
            cost.json(total, step)
        });
        let operators = self
            .operators
            .iter()
            .map(|(name, cost)| cost.json(total, json!({ "name": name, "steps": cost.steps })));
        let head = total.json(total, json!({ "runs": self.runs })).to_string();
        write!(out, "{},\"operators\":", head.trim_end_matches('}'))?;
        write_list(operators, out)?;
        write!(out, ",\"steps\":")?;
        write_list(steps, out)?;
        writeln!(out, "}}")
    }
}

/// The fastest run in the Trace Event format, whose times are microseconds.
fn trace(timeline: &Timeline, out: &mut dyn Write) -> io::Result<()> {
    let spans = timeline.fastest.iter().flat_map(|(spans, _)| spans);
    let events = spans.map(|Span { step: (position, index), start, duration }| {
        let step = &timeline.positions[*position][*index];
        json!({
            "name": step.name, "ph": "X", "pid": 1, "tid": 1,
            "ts": start.as_secs_f64() * 1e6, "dur": duration.as_secs_f64() * 1e6,
            "args": { "instruction": step.path, "origin": step.origin, "shapes": step.shapes(), "flops": step.flops },
        })
    });
    write!(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":")?;
    write_list(events, out)?;
    write!(out, "}}")
}
