//! Jobs as iterators.

use pteron::Result;

use super::{Job, Model, Step};
use crate::generate::{Piece, Reply};
use crate::transcribe::{Segment, Transcript};

type Hook<'a> = Box<dyn FnMut(&[u32], &mut [f32]) + 'a>;

/// The pieces of a text, as they are generated. Dropping it stops the work.
#[must_use = "nothing is generated until the pieces are asked for"]
pub struct Generating<'a> {
    pub(super) model: &'a mut Model,
    pub(super) job: Job,
    pub(super) hook: Option<Hook<'a>>,
}

impl<'a> Generating<'a> {
    /// Calls `hook` with [the tokens so far and the next one's logits](Job::logits), which it may change.
    pub fn on_logits(mut self, hook: impl FnMut(&[u32], &mut [f32]) + 'a) -> Self {
        self.job.pause_at_logits();
        Self { hook: Some(Box::new(hook)), ..self }
    }

    /// Generates the rest, and gives all of it.
    pub fn reply(mut self) -> Result<Reply> {
        self.try_for_each(|piece| piece.map(drop))?;
        self.job.reply().filter(|_| !self.job.has_failed).cloned().ok_or_else(super::failed)
    }

    /// The same, and only its text.
    pub fn text(self) -> Result<String> {
        Ok(self.reply()?.text)
    }
}

impl Iterator for Generating<'_> {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.job.has_failed {
            match (self.model.step(&mut self.job), &mut self.hook) {
                (Ok(Step::Text(piece)), _) => return Some(Ok(piece)),
                (Ok(Step::Logits), Some(hook)) => {
                    let (tokens, logits) = self.job.logits();
                    hook(tokens, logits);
                }
                (Ok(Step::Done), _) => break,
                (Ok(_), _) => {}
                (Err(error), _) => return Some(Err(error)),
            }
        }
        None
    }
}

/// The segments of a recording, as they are heard. Dropping it stops the work.
#[must_use = "nothing is transcribed until the segments are asked for"]
pub struct Transcribing<'a> {
    pub(super) model: &'a mut Model,
    pub(super) job: Job,
    pub(super) chunks: Box<dyn Iterator<Item = Vec<f32>> + 'a>,
}

impl<'a> Transcribing<'a> {
    /// Takes the samples of [live audio](crate::Audio::live) from here, such as from a channel's receiver, as they are
    /// needed. The recording ends when they do.
    pub fn fed_by(self, chunks: impl IntoIterator<Item = Vec<f32>, IntoIter: 'a>) -> Self {
        Self { chunks: Box::new(chunks.into_iter()), ..self }
    }

    /// Transcribes the rest, and gives all of it.
    pub fn transcript(mut self) -> Result<Transcript> {
        self.try_for_each(|segment| segment.map(drop))?;
        self.job.transcript().filter(|_| !self.job.has_failed).cloned().ok_or_else(super::failed)
    }

    /// The same, and only its text.
    pub fn text(self) -> Result<String> {
        Ok(self.transcript()?.text)
    }
}

impl Iterator for Transcribing<'_> {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.job.has_failed {
            let stepped = match self.model.step(&mut self.job) {
                Ok(Step::Segment(segment)) => return Some(Ok(segment)),
                Ok(Step::Done) => break,
                Ok(Step::NeedsSamples) => match self.chunks.next() {
                    Some(samples) => self.job.feed(&samples),
                    None => self.job.end_audio(),
                },
                other => other.map(drop),
            };
            if let Err(error) = stepped {
                self.job.has_failed = true;
                return Some(Err(error));
            }
        }
        None
    }
}
