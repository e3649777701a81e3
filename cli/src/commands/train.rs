//! `pteron train`

use std::io::IsTerminal;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pteron::train::{Optimizer, Trainer};
use pteron::{Result, Tensor, Value, ensure};
use serde_json::json;

use crate::input::calls;
use crate::model::MethodArgs;
use crate::saving::{OutputFile, save};
use crate::text::{count, json_line, note};
use crate::{claims, files};

/// A long training is saved this often, at the end of an epoch, so that an interruption loses little.
const CHECKPOINT: Duration = Duration::from_secs(30);
const REDRAW: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    model: MethodArgs,
    /// A safetensors file of batches, which are taken in order: tensor `in.C.P` is input P of batch C
    #[arg(long, value_name = "FILE")]
    calls: PathBuf,
    /// How many times to go through the batches
    #[arg(long, value_name = "N", default_value = "1")]
    epochs: NonZeroUsize,
    /// The size of a step
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    learning_rate: f64,
    /// How the parameters follow their gradients
    #[arg(long, value_enum, default_value_t = Rule::Sgd)]
    optimizer: Rule,
    /// For SGD: the share of each step that the next one keeps
    #[arg(long, value_name = "M", allow_negative_numbers = true)]
    momentum: Option<f64>,
    /// [default: 0, or 0.01 for AdamW]
    #[arg(long, value_name = "D", allow_negative_numbers = true)]
    weight_decay: Option<f64>,
    /// Where to save the trained weights, with all else that the --data files hold
    #[arg(long, short, value_name = "FILE.ptd")]
    output: PathBuf,
    /// Print one JSON object, with the loss of each step
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    Sgd,
    Adamw,
}

impl Train {
    pub fn execute(&self) -> Result<()> {
        self.model.claim()?;
        claims::read(&self.calls)?;
        let file = OutputFile::claim("--output", &self.output)?;
        let optimizer = match self.optimizer {
            Rule::Sgd => Optimizer::sgd(self.learning_rate),
            Rule::Adamw => Optimizer::adamw(self.learning_rate),
        };
        let optimizer = self.momentum.into_iter().fold(optimizer, Optimizer::momentum);
        let optimizer = self.weight_decay.into_iter().fold(optimizer, Optimizer::weight_decay);
        optimizer.check()?;
        let program = self.model.program.open()?;
        let names = Vec::from_iter(program.method_names().filter(|name| !name.starts_with("__et_training_")));
        let name =
            self.model.method.as_deref().unwrap_or(if let [only] = names[..] { only } else { "forward" });
        let trainer = Trainer::new(&program, name, &self.model.options()?)?;
        let (meta, calls) = (trainer.meta().clone(), calls::read(&self.calls)?);
        let batches = calls
            .iter()
            .enumerate()
            .map(|(index, call)| call.values(&meta).map_err(|why| why.within(format_args!("batch {index}"))));
        let batches = batches.collect::<Result<Vec<_>>>()?;

        let (mut session, start) =
            (Session { trainer, optimizer, before: Vec::new(), losses: Vec::new() }, Instant::now());
        let ended = self.epochs(&mut session, &batches, &file);
        let (seconds, steps) = (start.elapsed().as_secs_f64(), session.losses.len());
        // The weights that the last step made have not shown yet that they are good.
        let last = &batches[steps.saturating_sub(1) % batches.len()];
        let is_undone = steps > 0 && session.undo_if_spoilt(last)?;
        if steps > 0 {
            save(&file, |out| session.trainer.write_to(out))?;
        }
        let (kept, path) = (steps - usize::from(is_undone), self.output.display());
        if self.json {
            files::print(json_line(json!({ "losses": session.losses, "steps": kept, "seconds": seconds })))?;
        } else if let (Some(first), Some(last), Ok(())) =
            (session.losses.first(), session.losses.last(), &ended)
        {
            files::print(format_args!(
                "{} in {seconds:.2} s took the loss from {first:.6} to {last:.6}\n",
                count(steps, "step")
            ))?;
        }
        let saved = if steps > 0 {
            format!("{path} has the weights after {}", count(kept, "step"))
        } else {
            "nothing was saved".into()
        };
        ended.map_err(|why| {
            pteron::Error::new(
                why.kind(),
                format_args!("step {} (batch {}): {why}; {saved}", steps + 1, steps % batches.len()),
            )
        })?;
        ensure!(!is_undone, "after the last step the loss is not finite; lower the learning rate; {saved}");
        Ok(())
    }

    fn epochs(&self, session: &mut Session, batches: &[Vec<Value>], file: &OutputFile) -> Result<()> {
        let (is_terminal, epochs) = (std::io::stderr().is_terminal(), self.epochs.get());
        let (mut drawn, mut saved) = (Instant::now(), Instant::now());
        for epoch in 1..=epochs {
            let (mut sum, mut has_bar) = (0.0, false);
            let ran = batches.iter().enumerate().try_for_each(|(index, inputs)| {
                sum += session.step(inputs)?;
                if is_terminal && drawn.elapsed() > REDRAW {
                    let bar = "#".repeat(30 * (index + 1) / batches.len());
                    eprint!("\repoch {epoch} of {epochs} [{bar:30}] loss {:.6}", sum / (index + 1) as f64);
                    (drawn, has_bar) = (Instant::now(), true);
                }
                Ok::<_, pteron::Error>(())
            });
            if has_bar {
                eprint!("\r\x1b[K");
            }
            ran?;
            if epoch.is_multiple_of(epochs.div_ceil(100)) || epoch == epochs {
                note(format_args!("epoch {epoch} of {epochs}: mean loss {:.6}", sum / batches.len() as f64));
            }
            if saved.elapsed() > CHECKPOINT && session.is_good(&batches[batches.len() - 1]) {
                save(file, |out| session.trainer.write_to(out))?;
                saved = Instant::now();
            }
        }
        Ok(())
    }
}

struct Session {
    trainer: Trainer,
    optimizer: Optimizer,
    /// Each parameter's bytes before the last update.
    before: Vec<Vec<u8>>,
    losses: Vec<f64>,
}

impl Session {
    fn step(&mut self, inputs: &[Value]) -> Result<f64> {
        self.trainer.forward_backward(inputs)?;
        let loss = self.trainer.finite_loss()?;
        self.before.resize(self.trainer.named_parameters().count(), Vec::new());
        self.trainer
            .named_parameters()
            .zip(&mut self.before)
            .for_each(|((_, tensor), bytes)| tensor.bytes().clone_into(bytes));
        self.trainer.apply(&mut self.optimizer)?;
        self.losses.push(loss);
        Ok(loss)
    }

    fn is_good(&mut self, inputs: &[Value]) -> bool {
        self.trainer.forward_backward(inputs).is_ok() && self.trainer.finite_loss().is_ok()
    }

    /// Takes the last update back if the loss of its own batch is no longer finite. A bad next batch is not its fault.
    fn undo_if_spoilt(&mut self, inputs: &[Value]) -> Result<bool> {
        if self.is_good(inputs) {
            return Ok(false);
        }
        let described = self
            .trainer
            .named_parameters()
            .map(|(name, x)| (name.to_owned(), x.dtype(), x.shape().to_vec(), x.dim_order()));
        for ((name, dtype, shape, order), bytes) in Vec::from_iter(described).into_iter().zip(&self.before) {
            self.trainer
                .set_parameter(&name, &Tensor::from_bytes(bytes, dtype, &shape)?.with_dim_order(order)?)?;
        }
        Ok(true)
    }
}
