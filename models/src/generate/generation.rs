//! The loop from a prompt to its continuation, a step at a time.

use std::sync::Arc;
use std::time::Duration;

use pteron::{Result, bail};

use super::constraint::Constraint;
use super::text::Text;
use super::{Generator, Sampler, Sequence, Settings, media};
use crate::Step;
use crate::array::Array;

/// Why the text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model ended it, or its constraint allows no more.
    Finished,
    /// It reached [`Settings::max_tokens`].
    MaxTokens,
    /// The model's context has no room for another token.
    ContextFull,
    /// It came to one of [`Settings::stop`].
    StopString,
    /// It was stopped before its end.
    Cancelled,
}

impl Stop {
    /// What JSON and the other languages call it, such as `max_tokens`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::MaxTokens => "max_tokens",
            Self::ContextFull => "context_full",
            Self::StopString => "stop_string",
            Self::Cancelled => "cancelled",
        }
    }
}

impl serde::Serialize for Stop {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

/// Some new text. It holds only whole characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// It is never empty.
    pub text: String,
}

/// What was generated, and how fast.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Reply {
    /// All the pieces together.
    pub text: String,
    /// Why it ended.
    pub stop: Stop,
    /// The tokens of the prompt that were computed, not found in the cache.
    pub prompt_tokens: usize,
    /// The tokens that the model chose, an ending one included.
    pub new_tokens: usize,
    /// How many strings or lists of a JSON Schema's text were ended because they only repeated themselves.
    pub loops_cut: usize,
    /// The time until the first new token was known.
    #[serde(rename = "prompt_seconds", serialize_with = "crate::model::seconds")]
    pub prompt_time: Duration,
    /// The time from the first of them to the last, without what the caller took between them.
    #[serde(rename = "decode_seconds", serialize_with = "crate::model::seconds")]
    pub decode_time: Duration,
    /// How much of those two the program's methods took.
    #[serde(rename = "model_seconds", serialize_with = "crate::model::seconds")]
    pub model_time: Duration,
}

/// A prompt that is ready for the model.
#[derive(Default)]
pub(super) struct Input {
    pub tokens: Vec<u32>,
    /// Where the encoder's outputs go among them. If nowhere, the decoder attends to its one output.
    pub places: Vec<usize>,
    pub encoder_inputs: Vec<Array>,
}

pub(crate) struct Generation {
    settings: Settings,
    sequence: Sequence,
    places: Vec<usize>,
    unencoded: std::vec::IntoIter<Array>,
    encoded: Vec<Arc<Array>>,
    constraint: Option<Constraint>,
    end_of_turn: Option<u32>,
    sampler: Sampler,
    text: Text,
    /// The next token's logits, or none until they are computed.
    logits: Vec<f32>,
    pub pauses_at_logits: bool,
    pub has_ended: bool,
    pub reply: Reply,
}

impl Generation {
    pub(super) fn new(
        input: Input,
        settings: Settings,
        constraint: Option<Constraint>,
        end_of_turn: Option<u32>,
    ) -> Self {
        let Input { tokens, places, encoder_inputs } = input;
        let is_own_text = encoder_inputs.len() > places.len() && constraint.is_none();
        let (text, prompt_tokens, new_tokens, loops_cut, prompt_time, decode_time, model_time) =
            Default::default();
        Self {
            sequence: Sequence { tokens, ..Sequence::default() },
            places,
            unencoded: encoder_inputs.into_iter(),
            encoded: Vec::new(),
            constraint,
            end_of_turn,
            sampler: Sampler::new(settings.seed.unwrap_or_default()),
            text: Text::new(settings.stop.clone(), is_own_text),
            settings,
            logits: Vec::new(),
            pauses_at_logits: false,
            has_ended: false,
            reply: Reply {
                text,
                stop: Stop::Cancelled,
                prompt_tokens,
                new_tokens,
                loops_cut,
                prompt_time,
                decode_time,
                model_time,
            },
        }
    }

    /// The tokens so far, and the logits of the next if they have been computed.
    pub fn logits(&mut self) -> (&[u32], &mut [f32]) {
        (&self.sequence.tokens, &mut self.logits)
    }

    /// How much of the prompt has been computed, at least.
    pub fn progress(&self) -> f32 {
        if self.reply.new_tokens > 0 {
            1.0
        } else {
            (self.reply.prompt_tokens as f32 / self.sequence.tokens.len() as f32).min(1.0)
        }
    }

    pub fn step(&mut self, generator: &mut Generator) -> Result<Step> {
        if self.has_ended {
            return Ok(Step::Done);
        }
        let (model, is_prompt) = (&generator.model, self.reply.new_tokens == 0);
        let (began, spent, computed) = ((model.methods.clock)(), model.methods.spent, model.computed);
        let step = self.advance(generator);
        let (model, reply) = (&generator.model, &mut self.reply);
        let time = (model.methods.clock)().saturating_sub(began);
        reply.model_time += model.methods.spent - spent;
        if is_prompt {
            reply.prompt_time += time;
            reply.prompt_tokens += model.computed - computed;
        } else {
            reply.decode_time += time;
        }
        step
    }

    fn advance(&mut self, generator: &mut Generator) -> Result<Step> {
        if let Some(input) = self.unencoded.next() {
            return self.encode(&input, generator).map(|()| Step::Pending);
        }
        if self.logits.is_empty() {
            if self.settings.max_tokens == Some(self.reply.new_tokens) {
                return self.finish(String::new(), Stop::MaxTokens, generator);
            } else if self.sequence.tokens.len() > generator.model.context_len() {
                return self.finish(String::new(), Stop::ContextFull, generator);
            } else if !generator.model.advance(&self.sequence)? {
                return Ok(Step::Pending);
            }
            self.logits.extend_from_slice(&generator.model.logits[..generator.known_tokens()]);
            Sampler::penalise(&mut self.logits, &self.sequence.tokens, self.settings.repetition_penalty);
            if self.pauses_at_logits {
                return Ok(Step::Logits);
            }
        }
        self.constraint.iter_mut().try_for_each(|constraint| constraint.mask(&mut self.logits))?;
        let token = self.sampler.choose(&self.logits, &self.settings)?;
        self.logits.clear();
        let exit = self.constraint.as_mut().and_then(|constraint| constraint.exit(token));
        self.reply.loops_cut += usize::from(exit.is_some());
        self.reply.new_tokens += 1;
        if generator.stop_tokens.contains(&token) || self.end_of_turn == Some(token) {
            return self.finish(String::new(), Stop::Finished, generator);
        }
        let (mut piece, mut is_complete) = (String::new(), false);
        for &token in exit.as_deref().unwrap_or(&[token]) {
            self.sequence.tokens.push(token);
            is_complete = self.constraint.as_mut().map_or(Ok(false), |constraint| constraint.take(token))?;
            if !self.text.has_stopped {
                piece += &self.text.push(token, &generator.tokenizer)?;
            }
        }
        match piece {
            piece if self.text.has_stopped => self.finish(piece, Stop::StopString, generator),
            piece if is_complete => self.finish(piece, Stop::Finished, generator),
            piece => Ok(self.show(piece)),
        }
    }

    fn encode(&mut self, input: &Array, generator: &mut Generator) -> Result<()> {
        self.encoded.push(generator.model.encode(input)?);
        if self.places.is_empty() {
            self.sequence.source = self.encoded.pop();
            self.reply.prompt_tokens = input.shape[1] - 1;
            return Ok(());
        }
        let rows: usize = self.encoded.iter().map(|output| output.rows()).sum();
        let len = self.sequence.tokens.len() + rows - self.encoded.len();
        if len > generator.model.context_len() {
            return Err(generator.too_long(format_args!("at least {len} tokens with its pictures or audio")));
        }
        if self.encoded.len() == self.places.len() {
            let outputs = std::mem::take(&mut self.encoded);
            media::insert(&mut self.sequence, &self.places, outputs, generator.model.vocabulary_len());
        }
        Ok(())
    }

    fn show(&mut self, text: String) -> Step {
        self.reply.text += &text;
        if text.is_empty() { Step::Pending } else { Step::Text(Piece { text }) }
    }

    fn finish(&mut self, piece: String, stop: Stop, generator: &Generator) -> Result<Step> {
        if let (Some(constraint), Stop::MaxTokens | Stop::ContextFull) = (&mut self.constraint, stop)
            && !constraint.is_met()
        {
            let cure = if stop == Stop::MaxTokens { "allow more tokens" } else { "shorten the prompt" };
            bail!(
                Limit,
                "the text was cut after {} tokens, before it met {}; {cure}, or bound the lengths of its parts",
                self.reply.new_tokens,
                constraint.name
            );
        }
        let rest = self.text.finish(&generator.tokenizer)?;
        (self.has_ended, self.reply.stop) =
            (true, if self.text.has_stopped { Stop::StopString } else { stop });
        Ok(self.show(piece + &rest))
    }
}
