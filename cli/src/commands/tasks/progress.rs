//! A progress bar on stderr, if that is a terminal and the work is long.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use pteron::Result;
use pteron_models::{Job, Model, Step};

/// Work that ends sooner shows nothing.
const PATIENCE: Duration = Duration::from_millis(700);
const STEPS: f32 = 1000.0;

pub struct Progress {
    label: &'static str,
    start: Instant,
    bar: Option<ProgressBar>,
}

impl Progress {
    pub fn new(label: &'static str) -> Self {
        Self { label, start: Instant::now(), bar: None }
    }

    /// Steps until there is something to show. The bar stays until this is dropped.
    pub fn next(&mut self, model: &mut Model, job: &mut Job) -> Result<Step> {
        loop {
            self.show(job.progress());
            match model.step(job)? {
                Step::Pending => {}
                step => return Ok(step),
            }
        }
    }

    /// Hides the bar while something is printed.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    fn show(&mut self, share: Option<f32>) {
        if self.start.elapsed() < PATIENCE {
            return;
        }
        let bar = self.bar.get_or_insert_with(|| {
            let template = if share.is_some() {
                "{msg} {wide_bar} {percent:>3}% {elapsed}"
            } else {
                "{msg} {spinner} {elapsed}"
            };
            let style =
                ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            ProgressBar::new(STEPS as u64).with_style(style).with_message(self.label)
        });
        bar.set_position((share.unwrap_or(0.0) * STEPS) as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
