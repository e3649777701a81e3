//! The loop from a prompt to its continuation.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use pteron::{Error, Result, ensure, error};

use super::sampler::Sampler;
use super::{LanguageModel, Message, Settings, Tokenizer};

/// Why the text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The model ended it.
    Finished,
    /// It reached [`Settings::max_tokens`].
    MaxTokens,
    /// The model's context has no room for another token.
    ContextFull,
    /// The callback asked for it.
    Cancelled,
}

/// What was generated, and how fast.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply {
    /// All the text that the callback was given.
    pub text: String,
    /// Why it ended.
    pub stop: Stop,
    /// The tokens of the prompt that were computed, not found in the cache.
    pub prompt_tokens: usize,
    /// The time until the first new token was known.
    pub prompt_time: Duration,
    /// The tokens that the model chose, an ending one included.
    pub new_tokens: usize,
    /// The time from the first of them to the last.
    pub decode_time: Duration,
}

/// A model and its tokenizer.
pub struct Generator {
    model: LanguageModel,
    tokenizer: Tokenizer,
    sampler: Sampler,
    stop_tokens: HashSet<u32>,
}

impl Generator {
    /// Checks that the two fit each other. The same seed gives the same text.
    pub fn new(model: LanguageModel, tokenizer: Tokenizer, seed: u64) -> Result<Self> {
        let (scored, (plain, all)) = (model.vocabulary_len(), tokenizer.sizes());
        // Models pad their vocabulary to a round size, and may lack a few of the tokenizer's added tokens.
        ensure!(
            plain <= scored && all + (scored / 10).max(256) >= scored,
            InvalidInput,
            "the tokenizer does not fit the model: it has {all} tokens, and the model {scored}; use the tokenizer \
             that the model was trained with"
        );
        let stop_tokens = tokenizer.stop_tokens(&model.stop_tokens);
        Ok(Self { model, tokenizer, sampler: Sampler::new(seed), stop_tokens })
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    /// Continues a text. `on_text` gets each new piece, which holds only whole characters.
    pub fn complete(
        &mut self,
        prompt: &str,
        settings: &Settings,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.generate(self.encode(prompt, true)?, None, settings, &mut on_text)
    }

    /// Writes the assistant's next turn. If its tokens continue the last call's and its reply, the cache is kept.
    pub fn chat(
        &mut self,
        messages: &[Message],
        settings: &Settings,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.check_len(messages.last().map_or("", |last| &last.content))?;
        // The whole text is encoded again, since tokens can depend on what lies on either side of a cut.
        let tokens = self.encode(&self.tokenizer.chat_prompt(messages)?, false)?;
        self.generate(tokens, self.tokenizer.end_of_known_turn(), settings, &mut on_text)
    }

    /// The bytes of text beyond which a prompt is refused unread.
    pub fn max_prompt_len(&self) -> usize {
        self.model.context_len().saturating_mul(64).saturating_add(64 << 10)
    }

    fn check_len(&self, text: &str) -> Result<()> {
        let most = self.max_prompt_len();
        if text.len() > most { Err(self.too_long(format_args!("over {most} bytes"))) } else { Ok(()) }
    }

    fn too_long(&self, size: std::fmt::Arguments) -> Error {
        error!(
            Limit,
            "the prompt is too long: it has {size}, and the model's context holds {} tokens; shorten it, or export \
             the model with a longer context",
            self.model.context_len()
        )
    }

    /// The tokens of a prompt that fits the context.
    fn encode(&self, prompt: &str, is_whole_text: bool) -> Result<Vec<u32>> {
        self.check_len(prompt)?;
        let context = self.model.context_len();
        if self.tokenizer.far_exceeds(prompt, context)? {
            return Err(self.too_long(format_args!("far more than {context} tokens")));
        }
        let tokens = self.tokenizer.encode_with(prompt, is_whole_text)?;
        ensure!(
            !tokens.is_empty(),
            InvalidInput,
            "the prompt is empty, and the model needs a token to start from"
        );
        if tokens.len() > context {
            Err(self.too_long(format_args!("{} tokens", tokens.len())))
        } else {
            Ok(tokens)
        }
    }

    fn generate(
        &mut self,
        mut tokens: Vec<u32>,
        end_of_turn: Option<u32>,
        settings: &Settings,
        on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        settings.check()?;
        let (given, context) = (tokens.len(), self.model.context_len());
        let (mut text, mut shown, mut new_tokens) = (String::new(), given, 0);
        let (prompt_tokens, start) = (given - self.model.cached(&tokens), Instant::now());
        let (mut prompt_time, known) = (Duration::ZERO, self.tokenizer.sizes().1);
        let stop = loop {
            if settings.max_tokens == Some(new_tokens) {
                break Stop::MaxTokens;
            } else if tokens.len() > context {
                break Stop::ContextFull;
            }
            let logits = self.model.logits(&tokens)?;
            let token = self.sampler.choose(&logits[..known.min(logits.len())], settings)?;
            if new_tokens == 0 {
                prompt_time = start.elapsed();
            }
            new_tokens += 1;
            if self.stop_tokens.contains(&token) || end_of_turn == Some(token) {
                break Stop::Finished;
            }
            tokens.push(token);
            // The first bytes of a character decode to a replacement mark, so they wait for the rest.
            let piece = self.tokenizer.decode_continuation(&tokens[shown..])?;
            if !piece.is_empty() && !piece.ends_with(char::REPLACEMENT_CHARACTER) {
                (shown, text) = (tokens.len(), text + &piece);
                if on_text(&piece).is_break() {
                    break Stop::Cancelled;
                }
            }
        };
        let decode_time = start.elapsed() - prompt_time;
        let rest = self.tokenizer.decode_continuation(&tokens[shown..])?;
        let rest = rest.trim_end_matches(char::REPLACEMENT_CHARACTER);
        if !rest.is_empty() {
            _ = on_text(rest);
        }
        Ok(Reply { text: text + rest, stop, prompt_tokens, prompt_time, new_tokens, decode_time })
    }
}
