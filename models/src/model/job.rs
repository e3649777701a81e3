//! A request, and its work in progress.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pteron::{Result, bail};

use super::Task;
use crate::generate::{self, Generation, Piece, Prompt, Reply};
use crate::transcribe::{self, Segment, Transcript, Transcription};
use crate::{Audio, Class, Picture};

/// What [`Model::start`](super::Model::start) takes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Request {
    /// It gives [`Step::Text`].
    Generate(Prompt, Box<generate::Settings>),
    /// It gives [`Step::Segment`].
    Transcribe(Audio, transcribe::Settings),
    /// It gives a [`Step::Vector`] for each text.
    Embed(Vec<String>),
    /// It gives a [`Step::Class`] for each of so many classes, best first.
    Classify(Picture, usize),
}

impl Request {
    /// How many classes the command and the bindings ask for by default.
    pub const TOP: usize = 5;

    pub(super) fn task(&self) -> Task {
        match self {
            Self::Generate(..) => Task::Generate,
            Self::Transcribe(..) => Task::Transcribe,
            Self::Embed(_) => Task::Embed,
            Self::Classify(..) => Task::Classify,
        }
    }
}

/// What one [`Model::step`](super::Model::step) came to.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// More of a generated text.
    Text(Piece),
    /// More of a transcript.
    Segment(Segment),
    /// The next text's embedding.
    Vector(Vec<f32>),
    /// The next best class.
    Class(Class),
    /// Work was done, and has nothing to show yet.
    Pending,
    /// [`Job::logits`] may be read and changed before the next step. Only [`Job::pause_at_logits`] brings it.
    Logits,
    /// Live audio waits for [`Job::feed`] or [`Job::end_audio`].
    NeedsSamples,
    /// There is no more.
    Done,
}

/// Stops a model's requests from another thread.
#[derive(Clone, Debug, Default)]
pub struct Canceller(pub(super) Arc<AtomicUsize>);

impl Canceller {
    /// Makes each request that has started fail at its next step, as cancelled. Later ones are not affected.
    pub fn cancel(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) enum Work {
    Generate(Box<Generation>),
    Transcribe(Box<Transcription>),
    Embed { texts: Vec<String>, done: usize, cut: usize },
    Classify(Picture, usize),
    Classified(std::vec::IntoIter<Class>),
}

/// A request's work in progress. Dropping it stops that. Several of one model may take turns, though each turn then
/// computes again what another has pushed out of the cache.
pub struct Job {
    pub(super) work: Work,
    /// Its model's, and how often that had been used when the job started.
    pub(super) canceller: (Canceller, usize),
    pub(super) has_failed: bool,
}

impl Job {
    /// Makes a generation answer [`Step::Logits`] before it chooses each token.
    pub fn pause_at_logits(&mut self) {
        if let Work::Generate(generation) = &mut self.work {
            generation.pauses_at_logits = true;
        }
    }

    /// The tokens so far and, after [`Step::Logits`], the next one's logits. They have had the repetition penalty,
    /// and the constraint comes next. Minus infinity rules a token out.
    pub fn logits(&mut self) -> (&[u32], &mut [f32]) {
        match &mut self.work {
            Work::Generate(generation) => generation.logits(),
            _ => (&[], &mut []),
        }
    }

    /// Replaces those logits, for a caller that has worked on a copy.
    pub fn set_logits(&mut self, new: &[f32]) -> Result<()> {
        let (_, logits) = self.logits();
        let (len, given) = (logits.len(), new.len());
        pteron::ensure!(len == given, InvalidInput, "the hook gave {given} logits, but there are {len}");
        logits.copy_from_slice(new);
        Ok(())
    }

    /// Adds interleaved samples to [live audio](Audio::live). They are kept until steps have used them.
    pub fn feed(&mut self, samples: &[f32]) -> Result<()> {
        self.live()?.reader.feed(samples)
    }

    /// Says that no more samples will come.
    pub fn end_audio(&mut self) -> Result<()> {
        self.live()?.reader.end()
    }

    fn live(&mut self) -> Result<&mut Transcription> {
        match &mut self.work {
            Work::Transcribe(transcription) if transcription.reader.is_live() => Ok(transcription),
            _ => bail!(InvalidInput, "only the transcription of live audio takes samples"),
        }
    }

    /// The share of the work that is done, if the whole is known. For a generation it is that of the prompt.
    pub fn progress(&self) -> Option<f32> {
        match &self.work {
            Work::Generate(generation) => Some(generation.progress()),
            Work::Transcribe(transcription) => transcription.progress(),
            Work::Embed { texts, done, .. } => Some(*done as f32 / texts.len().max(1) as f32),
            Work::Classify(..) => Some(0.0),
            Work::Classified(_) => Some(1.0),
        }
    }

    /// What a generation has made so far.
    pub fn reply(&self) -> Option<&Reply> {
        if let Work::Generate(generation) = &self.work { Some(&generation.reply) } else { None }
    }

    /// What a transcription has heard so far.
    pub fn transcript(&self) -> Option<&Transcript> {
        if let Work::Transcribe(transcription) = &self.work { Some(&transcription.transcript) } else { None }
    }

    /// How many of the texts that were embedded were longer than the model takes, and so were cut.
    pub fn cut_texts(&self) -> usize {
        if let Work::Embed { cut, .. } = self.work { cut } else { 0 }
    }

    /// The reply or the transcript so far, as `text` or `json`, or the transcript as `srt` or `vtt`.
    pub fn format(&self, format: &str) -> Result<String> {
        let json = |result: serde_json::Result<String>| result.map_err(|why| pteron::error!("{why}"));
        match (format, self.reply(), self.transcript()) {
            ("text", Some(Reply { text, .. }), _) | ("text", _, Some(Transcript { text, .. })) => {
                Ok(text.clone())
            }
            ("json", Some(reply), _) => json(serde_json::to_string(reply)),
            ("json", _, Some(transcript)) => json(serde_json::to_string(transcript)),
            ("srt", _, Some(transcript)) => Ok(transcript.srt()),
            ("vtt", _, Some(transcript)) => Ok(transcript.vtt()),
            _ => bail!(
                InvalidInput,
                "this result has no format \"{format:.32}\"; a reply has text and json, and a transcript also srt and vtt"
            ),
        }
    }
}
