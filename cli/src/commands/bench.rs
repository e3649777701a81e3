//! `pteron bench`

use std::fmt::Write;
use std::hint::black_box;
use std::num::NonZeroUsize;
use std::time::Instant;

use pteron::Result;
use serde_json::json;

use crate::input::InputArgs;
use crate::model::MethodArgs;
use crate::text::{json_line, median};
use crate::{files, memory};

#[derive(clap::Args)]
pub struct Bench {
    #[command(flatten)]
    model: MethodArgs,
    #[command(flatten)]
    inputs: InputArgs,
    /// How many times to make the calls, the first included [default: for about two seconds]
    #[arg(long, value_name = "K")]
    iterations: Option<NonZeroUsize>,
    /// Print one JSON object, with the time of every call
    #[arg(long)]
    json: bool,
}

/// Whether to start another iteration. Without a count: at least 3, then for `seconds`, and at most 10,000.
pub fn goes_on(iterations: Option<NonZeroUsize>, done: usize, start: Instant, seconds: f64) -> bool {
    match iterations {
        Some(count) => done < count.get(),
        None => done < 3 || (done < 10_000 && start.elapsed().as_secs_f64() < seconds),
    }
}

impl Bench {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        self.inputs.claim()?;
        let calls = self.inputs.read(&self.model)?;
        // Restarts the peak, which decoding the inputs may have raised.
        _ = std::fs::write("/proc/self/clear_refs", "5");
        let resident_before = memory_mb("VmRSS:");
        let start = Instant::now();
        let mut method = self.model.load()?;
        let load_ms = milliseconds(start);

        let meta = method.meta().clone();
        let calls = calls.iter().map(|call| call.values(&meta)).collect::<Result<Vec<_>>>()?;
        let (mut runs_ms, start) = (Vec::new(), Instant::now());
        while goes_on(self.iterations, runs_ms.len(), start, 2.0) {
            let times = calls.iter().map(|inputs| {
                let start = Instant::now();
                black_box(method.run(inputs)?);
                Ok(milliseconds(start))
            });
            runs_ms.push(times.collect::<Result<Vec<f64>>>()?);
        }
        let memory_mb =
            memory_mb("VmHWM:").zip(resident_before).map(|(peak, before)| (peak - before).max(0.0));

        if self.json {
            let report = json!({ "method": meta.name(), "load_ms": load_ms, "memory_mb": memory_mb, "runs_ms": runs_ms });
            return files::print(json_line(report));
        }
        files::print(summary(load_ms, memory_mb, &runs_ms))
    }
}

fn summary(load_ms: f64, memory_mb: Option<f64>, runs_ms: &[Vec<f64>]) -> String {
    let mut totals: Vec<f64> = runs_ms.iter().map(|calls| calls.iter().sum()).collect();
    let mut text = format!("load       {load_ms:10.3} ms\nfirst run  {:10.3} ms\n", totals[0]);
    if let later @ [_, ..] = &mut totals[1..] {
        let (middle, count) = (median(later), later.len());
        let (fastest, slowest) = (later[0], later[count - 1]);
        _ = writeln!(text, "later runs {middle:10.3} ms (median of {count}; {fastest:.3} to {slowest:.3})");
    }
    if let Some(memory_mb) = memory_mb {
        _ = writeln!(text, "memory     {memory_mb:10.1} MB (peak resident, without the inputs)");
    }
    text
}

fn milliseconds(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn memory_mb(field: &str) -> Option<f64> {
    Some(memory::in_use(field)? as f64 / f64::from(1 << 20))
}
