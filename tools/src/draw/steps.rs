//! Adds what a run shows: which rows the optimiser fused, and how long they took.

use std::collections::{HashMap, VecDeque};

use pteron::{Event, Method, Result, Tracer, Value, error};

use super::{Drawing, tidy};

/// Loops repeat their steps, and later turns show nothing new.
const MAX_STEPS: usize = 1 << 18;

/// A step of the loaded method.
pub struct Step {
    pub name: String,
    /// How many rows it does.
    pub rows: usize,
    /// Its position among the fused steps, which picks its colour.
    pub rank: usize,
    path: Vec<usize>,
    /// The row that shows its time.
    anchor: Option<usize>,
}

struct Recorder {
    makers: HashMap<(Vec<usize>, usize), usize>,
    /// The instruction of each step that has been entered, and whether it has had steps inside it.
    open: Vec<(usize, bool)>,
    /// Each step, with the rows whose results it wrote.
    steps: Vec<(Step, Vec<usize>)>,
}

impl Tracer for Recorder {
    fn enter(&mut self, instruction: usize) {
        self.open.last_mut().into_iter().for_each(|outer| outer.1 = true);
        self.open.push((instruction, false));
    }

    fn exit(&mut self, event: &Event) {
        let path: Vec<usize> = self.open.iter().map(|step| step.0).collect();
        if self.open.pop().is_none_or(|(_, has_inner)| has_inner) || self.steps.len() >= MAX_STEPS {
            return;
        }
        let scope = &path[..path.len() - 1];
        let rows = event.outputs().filter_map(|(_, origin)| {
            let origin = origin?;
            // A payload's steps may have been merged into the method's, or may run inside their delegate call.
            let scopes = [[scope, origin.inside.as_slice()].concat(), scope.into()];
            scopes
                .into_iter()
                .take(1 + origin.inside.iter().len().min(scope.len()))
                .find_map(|scope| self.makers.get(&(scope, origin.value)).copied())
        });
        let rows: Vec<usize> = rows.collect();
        self.steps.push((
            Step { name: tidy(event.name()), rows: 0, rank: 0, anchor: rows.iter().copied().max(), path },
            rows,
        ));
    }
}

impl Drawing {
    /// Runs the loaded method once, and marks the rows that the optimiser does in one step.
    pub fn trace(&mut self, method: &mut Method, inputs: &[Value]) -> Result<()> {
        let mut recorder = Recorder { makers: self.makers.clone(), open: Vec::new(), steps: Vec::new() };
        method.run_traced(inputs, &mut recorder)?;
        self.steps.clear();
        self.rows.iter_mut().for_each(|row| row.step = None);
        for (step, rows) in recorder.steps {
            rows.into_iter().for_each(|row| _ = self.rows[row].step.get_or_insert(self.steps.len()));
            self.steps.push(step);
        }
        self.place_other_steps();
        // A row whose result no step wrote is part of the first step that needs it.
        let is_written: Vec<bool> =
            self.rows.iter().map(|row| row.step.is_some() || row.number.is_empty()).collect();
        for user in (0..self.rows.len()).rev() {
            let Some(step) = self.rows[user].step else { continue };
            self.steps[step].rows += 1;
            for source in self.rows[user].sources.clone().into_iter().filter(|&source| !is_written[source]) {
                self.rows[source].step = Some(step);
            }
        }
        self.steps.iter_mut().filter(|step| step.rows > 1).zip(0..).for_each(|(step, rank)| step.rank = rank);
        Ok(())
    }

    /// A step that wrote none of the file's tensors goes to its instruction's first row. If that is taken, it goes
    /// to the row that feeds the next step.
    fn place_other_steps(&mut self) {
        let mut next: Option<usize> = None;
        for (index, step) in self.steps.iter_mut().enumerate().rev() {
            let is_free = |&row: &usize| {
                self.rows.get(row).is_some_and(|row| row.step.is_none() && !row.number.is_empty())
            };
            let feeding = next.iter().flat_map(|&next| self.rows[next].sources.iter().rev());
            if step.anchor.is_none()
                && let Some(row) =
                    self.starts.get(&step.path).into_iter().chain(feeding).copied().find(is_free)
            {
                (step.anchor, self.rows[row].step) = (Some(row), Some(index));
            }
            next = step.anchor.or(next);
        }
    }

    /// Adds the times in the output of `pteron profile --json`. Without a [`trace`](Self::trace) first, those
    /// inside a delegate go to its first row.
    pub fn add_profile(&mut self, json: &str) -> Result<()> {
        let foreign = || error!(InvalidInput, "it is not the output of `pteron profile --json`");
        let profile: serde_json::Value = serde_json::from_str(json).map_err(|_| foreign())?;
        let mut anchors: HashMap<(&[usize], &str), VecDeque<Option<usize>>> = HashMap::new();
        for step in &self.steps {
            anchors.entry((&step.path, &step.name)).or_default().push_back(step.anchor);
        }
        let mut times = Vec::new();
        for step in profile["steps"].as_array().ok_or_else(foreign)? {
            let numbers = step["instruction"].as_array().ok_or_else(foreign)?.iter();
            let path: Vec<usize> =
                numbers.filter_map(|number| number.as_u64()?.try_into().ok()).take(16).collect();
            let (name, time) = (tidy(step["name"].as_str().unwrap_or_default()), step["min_ms"].as_f64());
            times.push((path, name, time.ok_or_else(foreign)?.max(0.0)));
        }
        for (path, name, time) in &times {
            let anchor = anchors.get_mut(&(&path[..], &**name)).and_then(VecDeque::pop_front).flatten();
            let row = anchor
                .or_else(|| (1..=path.len()).rev().find_map(|len| self.starts.get(&path[..len]).copied()));
            let row = row.ok_or_else(|| {
                error!(InvalidInput, "it times instruction {path:?}, so is of another method")
            })?;
            if let Some(row) = self.rows.get_mut(row) {
                *row.milliseconds.get_or_insert(0.0) += time;
            }
        }
        Ok(())
    }
}
