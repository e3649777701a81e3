//! Moves through a recording, a step at a time. It holds one window of samples, whatever the length.

use pteron::Result;

use super::silence::sound;
use super::window::{Cut, Window};
use super::{Hearing, Segment, Settings, Transcriber, Transcript};
use crate::audio::Reader;
use crate::{Audio, Step};

pub(crate) struct Transcription {
    settings: Settings,
    pub reader: Reader,
    /// How many samples came before the reader's.
    settled: u64,
    /// How far the reader's live samples have been searched for a pause.
    searched: usize,
    language: Option<u32>,
    window: Option<Window>,
    pub transcript: Transcript,
    /// How many of its segments have been given out.
    shown: usize,
}

impl Transcription {
    pub fn new(transcriber: &Transcriber, audio: &Audio, settings: Settings) -> Result<Self> {
        let Hearing { tokens, features, .. } = &transcriber.hearing;
        let (language, mut reader) = (tokens.language(&settings)?, Reader::new(audio, features.rate)?);
        // So that a recording without samples is refused at once.
        reader.fill(1)?;
        let transcript =
            Transcript { language: language.map(|_| tokens.code(language).into()), ..Transcript::default() };
        Ok(Self { settings, reader, settled: 0, searched: 0, language, window: None, transcript, shown: 0 })
    }

    pub fn progress(&self) -> Option<f32> {
        self.reader.seconds.map(|seconds| (self.transcript.duration / seconds).min(1.0) as f32)
    }

    pub fn step(&mut self, transcriber: &mut Transcriber) -> Result<Step> {
        if let Some(segment) = self.transcript.segments.get(self.shown) {
            self.shown += 1;
            return Ok(Step::Segment(segment.clone()));
        }
        let (clock, spent) = (transcriber.model.methods.clock, transcriber.model.methods.spent);
        let began = clock();
        let step =
            if self.window.is_some() { self.decode(transcriber) } else { self.open_window(transcriber) };
        self.transcript.time += clock().saturating_sub(began);
        self.transcript.model_time += transcriber.model.methods.spent - spent;
        step
    }

    fn open_window(&mut self, transcriber: &mut Transcriber) -> Result<Step> {
        let hearing = &transcriber.hearing;
        let (span, margin) = (hearing.features.span, hearing.samples(0.5));
        self.reader.fill(span + 1)?;
        let (len, is_whole) = match (self.pause(hearing), self.reader.samples.len()) {
            (Some(pause), _) => (pause, true),
            (_, len) if len > span => (span, false),
            _ if !self.reader.has_ended => return Ok(Step::NeedsSamples),
            (_, 0) => return Ok(Step::Done),
            (_, len) => (len, true),
        };
        // Only times tell where to go on after a window that ends in the middle of speech.
        let is_timed = self.settings.timestamps || !is_whole;
        // The first phrase must start within a second. Without times, a short lead is left as Transformers leaves it.
        let longest_lead = hearing.samples(if is_timed { 1.0 } else { 5.0 });
        match sound(&self.reader.samples[..len], hearing.features.rate) {
            None => self.settle(if is_whole { len } else { len - margin }, hearing),
            Some(sound) if sound.start > longest_lead => self.settle(sound.start - margin, hearing),
            Some(sound) => {
                let (cut, samples) = (Cut { len, sound, is_whole, is_timed }, &self.reader.samples);
                self.window =
                    Some(Window::new(transcriber, samples, cut, self.language, self.settings.translate)?);
            }
        }
        Ok(Step::Pending)
    }

    /// Where live speech has been followed by a second of quiet, so that its text need not wait for a full window.
    /// It is sought every half second of the recording, so it does not depend on how the samples arrive.
    fn pause(&mut self, hearing: &Hearing) -> Option<usize> {
        let (samples, stride) = (&self.reader.samples, hearing.samples(0.5));
        while self.reader.is_live() && self.searched + stride <= samples.len().min(hearing.features.span) {
            self.searched += stride;
            if sound(&samples[..self.searched], hearing.features.rate)
                .is_some_and(|it| it.end + 2 * stride <= self.searched)
            {
                return Some(self.searched);
            }
        }
        None
    }

    fn decode(&mut self, transcriber: &mut Transcriber) -> Result<Step> {
        let Some(window) = &mut self.window else { return Ok(Step::Pending) };
        let Some((phrases, settled)) = window.step(transcriber)? else { return Ok(Step::Pending) };
        let Transcriber { tokenizer, hearing, .. } = transcriber;
        let seconds = |at: usize| (self.settled + at as u64) as f64 / f64::from(hearing.features.rate);
        for (place, tokens) in phrases {
            let text = tokenizer.decode(&tokens)?;
            // Noise often gets "..." or a dash.
            if text.contains(char::is_alphanumeric) {
                self.language = window.language;
                self.transcript.language = Some(hearing.tokens.code(self.language).into());
                self.transcript.text += &text;
                self.transcript.segments.push(Segment {
                    start: seconds(place.start),
                    end: seconds(place.end),
                    text,
                });
            }
        }
        self.window = None;
        self.settle(settled, hearing);
        Ok(Step::Pending)
    }

    fn settle(&mut self, len: usize, hearing: &Hearing) {
        self.reader.samples.drain(..len);
        (self.settled, self.searched) = (self.settled + len as u64, 0);
        self.transcript.duration = self.settled as f64 / f64::from(hearing.features.rate);
    }
}
