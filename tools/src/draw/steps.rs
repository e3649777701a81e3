//! Adds what a run shows: which step does each row, and how long it took. Every step names its own rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use pteron::{Event, Method, Result, Tracer, Value, error};
use pteron_runtime::plan::NodeOrigin;

use super::{Drawing, tidy};

/// Loops repeat their steps, and later turns show nothing new.
const MAX_STEPS: usize = 1 << 20;

#[derive(Default)]
pub struct Run {
    pub step_count: usize,
    steps: Vec<Step>,
    /// One for each row.
    parts: Vec<Part>,
}

/// A step of the loaded method.
struct Step {
    name: String,
    /// The instructions of the delegates around it, then its own.
    path: Vec<usize>,
    /// The row that its time belongs to.
    main: usize,
    /// If it does several rows, its position among such steps, which picks its colour.
    rank: Option<usize>,
}

/// The part that a row has in a run.
#[derive(Clone, Default)]
struct Part {
    /// The step that does it.
    step: Option<usize>,
    /// The names of the other steps that are timed on it, such as conversions of its operands.
    others: BTreeSet<String>,
}

/// What the page and the `.dot` file say of a row's part in the run.
#[derive(Default)]
pub struct Fate {
    pub text: String,
    /// Whether it has no step.
    pub is_idle: bool,
    /// If its step does other rows too: that step's rank, and the row with its time.
    pub fusion: Option<(usize, usize)>,
}

#[derive(Default)]
struct Recorder {
    numbered: HashMap<Vec<usize>, usize>,
    /// The instruction of each step that has been entered, and whether it has had steps inside it.
    open: Vec<(usize, bool)>,
    fused_count: usize,
    run: Run,
}

/// The row with this number, or else that of the closed delegate that it is in.
fn row_at(numbered: &HashMap<Vec<usize>, usize>, path: &[usize]) -> Option<usize> {
    (1..=path.len()).rev().find_map(|len| numbered.get(&path[..len]).copied())
}

impl Tracer for Recorder {
    fn enter(&mut self, instruction: usize) {
        self.open.last_mut().into_iter().for_each(|outer| outer.1 = true);
        self.open.push((instruction, false));
    }

    fn exit(&mut self, event: &Event) {
        let path: Vec<usize> = self.open.iter().map(|step| step.0).collect();
        if self.open.pop().is_none_or(|(_, has_inner)| has_inner) {
            return;
        }
        let Run { step_count, steps, parts } = &mut self.run;
        *step_count += 1;
        if *step_count > MAX_STEPS {
            return;
        }
        let row_of = |NodeOrigin { instruction, node }| {
            row_at(&self.numbered, &[&path[..path.len() - 1], &[instruction], node.as_slice()].concat())
        };
        let (lineage, name) = (event.lineage(), tidy(event.name()));
        let Some(main) = row_of(lineage.main) else { return };
        let mut rows = 0;
        for row in lineage.covers.into_iter().filter_map(row_of) {
            rows += usize::from(parts[row].step.is_none());
            parts[row].step.get_or_insert(steps.len());
        }
        // A later turn of a loop is not another step.
        if parts[main].step.and_then(|step| steps.get(step)).is_some_and(|step| step.name != name)
            || parts[main].step.is_none()
        {
            parts[main].others.insert(name.clone());
        }
        steps.push(Step { name, path, main, rank: (rows > 1).then_some(self.fused_count) });
        self.fused_count += usize::from(rows > 1);
    }
}

impl Drawing {
    /// Runs the loaded method once, and notes the step that does each row.
    pub fn trace(&mut self, method: &mut Method, inputs: &[Value]) -> Result<()> {
        let run = Run { parts: vec![Part::default(); self.rows.len()], ..Run::default() };
        let mut recorder = Recorder { numbered: self.numbered.clone(), run, ..Recorder::default() };
        method.run_traced(inputs, &mut recorder)?;
        self.run = Some(recorder.run);
        Ok(())
    }

    pub(super) fn fate(&self, index: usize) -> Fate {
        let (Some(run), row) = (&self.run, &self.rows[index]) else { return Fate::default() };
        let Part { step, others } = &run.parts[index];
        let step = step.map(|step| &run.steps[step]);
        let others = others.iter().map(|name| format!("+ {name}"));
        let names = Vec::from_iter(step.map(|step| step.name.clone()).into_iter().chain(others));
        let text = match names[..] {
            [] if row.number.is_empty() || row.is_heading => String::new(),
            // With other inputs it might have one.
            [] if row.may_be_skipped || run.step_count > MAX_STEPS => "no step in this run".into(),
            [] => "free".into(),
            _ => names.join(" "),
        };
        Fate { text, is_idle: names.is_empty(), fusion: step.and_then(|step| Some((step.rank?, step.main))) }
    }

    /// Adds the times in the output of `pteron profile --json`.
    ///
    /// Older profiles name only each step's instruction. Where a [`trace`](Self::trace) has found as many steps of
    /// that name there, the times go to those in order. The rest go to the instruction's own row.
    pub fn add_profile(&mut self, json: &str) -> Result<()> {
        let foreign = || error!(InvalidInput, "it is not the output of `pteron profile --json`");
        let profile: serde_json::Value = serde_json::from_str(json).map_err(|_| foreign())?;
        let row_of = |path: &[usize]| {
            row_at(&self.numbered, path)
                .ok_or_else(|| error!(InvalidInput, "it times instruction {path:?}, so is of another method"))
        };
        let (mut timed, mut unplaced) = (Vec::new(), BTreeMap::<_, Vec<f64>>::new());
        for step in profile["steps"].as_array().ok_or_else(foreign)? {
            let path = |key: &str| {
                let numbers = step[key].as_array()?.iter().take(16);
                numbers.map(|number| number.as_u64()?.try_into().ok()).collect::<Option<Vec<usize>>>()
            };
            let time = step["min_ms"].as_f64().ok_or_else(foreign)?.max(0.0);
            if let Some(origin) = path("origin") {
                timed.push((row_of(&origin)?, time));
            } else {
                let name = tidy(step["name"].as_str().unwrap_or_default());
                unplaced.entry((path("instruction").ok_or_else(foreign)?, name)).or_default().push(time);
            }
        }
        let mut traced: HashMap<(&[usize], &str), Vec<usize>> = HashMap::new();
        for step in self.run.iter().flat_map(|run| &run.steps) {
            traced.entry((&step.path, &step.name)).or_default().push(step.main);
        }
        for ((path, name), times) in &unplaced {
            let rows = match traced.get(&(&path[..], &**name)) {
                Some(rows) if rows.len() == times.len() => rows.clone(),
                _ => vec![row_of(path)?; times.len()],
            };
            timed.extend(rows.into_iter().zip(times.iter().copied()));
        }
        timed.into_iter().for_each(|(row, time)| *self.rows[row].milliseconds.get_or_insert(0.0) += time);
        Ok(())
    }
}
