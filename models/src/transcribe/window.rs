//! Decodes as much of a recording as the model hears at once, and decides how much of it is settled.

use std::collections::HashSet;
use std::ops::Range;

use pteron::Result;

use super::tokens::log_total;
use super::{Hearing, Transcriber};
use crate::generate::{self, Sampler, Sequence};

/// A text that goes round in circles is decoded again at each of these temperatures in turn.
const RETRIES: [f32; 5] = [0.2, 0.4, 0.6, 0.8, 1.0];

/// Some samples from where the recording has been settled. Places in it count samples.
#[derive(Clone)]
pub(super) struct Cut {
    pub len: usize,
    pub sound: Range<usize>,
    /// Whether it ends where the recording does, or in a pause, so that no word is cut.
    pub is_whole: bool,
    pub is_timed: bool,
}

/// A phrase's place, and its tokens.
pub(super) type Phrase = (Range<usize>, Vec<u32>);

pub(super) struct Window {
    cut: Cut,
    sequence: Sequence,
    /// The length of the prompt, once the language is known.
    prompt_len: Option<usize>,
    pub language: Option<u32>,
    translates: bool,
    no_speech: f32,
    /// The log of the odds of all that was written.
    log_odds: f32,
    retries: usize,
    sampler: Sampler,
    logits: Vec<f32>,
}

impl Window {
    /// Runs the encoder.
    pub fn new(
        transcriber: &mut Transcriber,
        samples: &[f32],
        cut: Cut,
        language: Option<u32>,
        translates: bool,
    ) -> Result<Self> {
        let Transcriber { model, hearing, .. } = transcriber;
        let source = Some(model.encode(&hearing.prepare(&samples[..cut.len])?)?);
        let sequence = Sequence { tokens: vec![hearing.tokens.start], source, inserts: Vec::new() };
        let (prompt_len, no_speech, log_odds, retries, logits) = Default::default();
        Ok(Self {
            cut,
            sequence,
            prompt_len,
            language,
            translates,
            no_speech,
            log_odds,
            retries,
            sampler: Sampler::new(0),
            logits,
        })
    }

    fn restart(&mut self, hearing: &Hearing) {
        self.sequence.tokens = hearing.tokens.prompt(self.language, self.translates, self.cut.is_timed);
        (self.prompt_len, self.log_odds) = (Some(self.sequence.tokens.len()), 0.0);
    }

    /// Runs the decoder once. At the end it gives the phrases that are settled, and how many samples they account for.
    pub fn step(&mut self, transcriber: &mut Transcriber) -> Result<Option<(Vec<Phrase>, usize)>> {
        let Transcriber { model, hearing, .. } = transcriber;
        if !model.advance(&self.sequence)? {
            return Ok(None);
        }
        let tokens = &hearing.tokens;
        let Some(prompt_len) = self.prompt_len else {
            self.no_speech = tokens.no_speech(&model.logits);
            self.language = self.language.or_else(|| tokens.detect(&model.logits));
            self.restart(hearing);
            return Ok(None);
        };
        self.logits.clone_from(&model.logits);
        tokens.mask(&mut self.logits, &self.sequence.tokens[prompt_len..], self.cut.is_timed);
        let temperature = self.retries.checked_sub(1).map_or(0.0, |retry| RETRIES[retry]);
        let token = self
            .sampler
            .choose(&self.logits, &generate::Settings::new().temperature(temperature).top_p(1.0))?;
        // Only where speech is in doubt do the odds matter.
        if self.no_speech > DOUBTFUL {
            self.log_odds += self.logits[token as usize] - log_total(&self.logits);
        }
        if token != tokens.end {
            self.sequence.tokens.push(token);
            if self.sequence.tokens.len() <= model.context_len() {
                return Ok(None);
            }
        }
        let written = &self.sequence.tokens[prompt_len..];
        let is_full = token != tokens.end;
        let is_looping = is_full && 3 * written.windows(3).collect::<HashSet<_>>().len() < written.len();
        let odds = if is_looping { 0.0 } else { (self.log_odds / (written.len() + 1) as f32).exp() };
        if is_invented(self.no_speech, odds, written.iter().filter(|&&token| token < tokens.end).count()) {
            return Ok(Some(settle(&self.cut, &[], false, hearing)));
        } else if is_looping && self.retries < RETRIES.len() {
            self.retries += 1;
        } else if is_full && !self.cut.is_timed {
            // With times, what did not fit can be heard again.
            self.cut.is_timed = true;
        } else {
            return Ok(Some(settle(&self.cut, written, is_full, hearing)));
        }
        self.restart(hearing);
        Ok(None)
    }
}

/// The odds of no speech from which the text's own odds are asked.
const DOUBTFUL: f32 = 0.5;

/// Whether so many tokens, each with about these odds, were written for sound that is not speech.
///
/// The second rule is that of Whisper's authors. It lets through the "you" that a click or a chord often gets, so a
/// very short text must also be likelier than no speech.
fn is_invented(no_speech: f32, odds: f32, tokens: usize) -> bool {
    (no_speech > DOUBTFUL && tokens <= 4 && odds < no_speech) || (no_speech > 0.6 && odds.ln() < -1.0)
}

fn settle(cut: &Cut, written: &[u32], is_full: bool, hearing: &Hearing) -> (Vec<Phrase>, usize) {
    let (mut phrases, mut start, mut open) = (Vec::<Phrase>::new(), cut.sound.start, Vec::new());
    for &token in written {
        let Some(time) = hearing.tokens.time(token) else {
            open.push(token);
            continue;
        };
        let at = (time * 2 * hearing.features.hop).min(cut.len);
        if !open.is_empty() {
            phrases.push((start.min(at)..at, std::mem::take(&mut open)));
        }
        start = at;
    }
    let [moment, second] = [0.5, 1.0].map(|seconds| hearing.samples(seconds));
    let is_cut_off = is_full || (!cut.is_whole && cut.sound.end + moment > cut.len);
    // The phrase that the window's end runs through is heard again with what follows it.
    if is_cut_off && open.is_empty() && phrases.len() > 1 {
        phrases.pop_if(|(place, _)| place.end + second > cut.len);
    }
    let settled = match phrases.last().map(|(place, _)| place.end) {
        Some(end) if is_cut_off => end,
        _ if !open.is_empty() => {
            phrases.push((start..cut.sound.end.max(start), open));
            cut.len
        }
        // The model sometimes stops before the speech does.
        Some(end) if cut.sound.end > end + second + moment => end,
        None if is_cut_off => cut.len.saturating_sub(second),
        _ => cut.len,
    };
    (phrases, settled.max(moment).min(cut.len))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_unsure_text_is_dropped_sooner_than_a_long_one() {
        assert!(is_invented(0.93, 0.46, 1) && is_invented(0.7, 0.2, 30));
        assert!(!is_invented(0.93, 0.46, 30) && !is_invented(0.55, 0.7, 1) && !is_invented(0.3, 0.1, 1));
    }
}
