//! A model with its tokenizer, which turns requests into generations.

use std::collections::HashSet;
use std::ops::ControlFlow;

use pteron::{Error, Result, bail, ensure, error};

use super::constraint::{Constraint, Source, Vocabulary};
use super::generation::Input;
use super::media::Media;
use super::prompt::Body;
use super::{Encoder, Generation, LanguageModel, Message, Prompt, Reply, Settings, Stop, Tokenizer};
use crate::array::Array;
use crate::methods::is_ids;
use crate::{Files, Step};

/// A model and its tokenizer.
pub struct Generator {
    pub(crate) model: LanguageModel,
    pub(super) tokenizer: Tokenizer,
    pub(super) stop_tokens: HashSet<u32>,
    /// The seed of the next request that has none.
    seed: u64,
    media: Option<Media>,
    /// Made for the first constraint.
    vocabulary: Option<Vocabulary>,
}

impl Generator {
    /// Checks that the two fit each other. The same seed gives the same text.
    pub fn new(model: LanguageModel, tokenizer: Tokenizer, seed: u64) -> Result<Self> {
        Self::with_files(model, tokenizer, seed, &Files::from_bytes::<&str, Vec<u8>>([]))
    }

    pub(crate) fn with_files(
        mut model: LanguageModel,
        tokenizer: Tokenizer,
        seed: u64,
        files: &Files,
    ) -> Result<Self> {
        tokenizer.check_fit(model.vocabulary_len())?;
        let mut media = None;
        match &mut model.encoder {
            Some(encoder) if encoder.is_inserted => media = Some(Media::new(encoder, &tokenizer, files)?),
            Some(encoder) => {
                let is_text = is_ids(&encoder.input, 2);
                ensure!(
                    is_text,
                    Unsupported,
                    "the encoder takes {}, not tokens; a speech model transcribes",
                    encoder.input
                );
                let stated = files.object("config.json")?["decoder_start_token_id"].as_u64();
                encoder.token = encoder.token.or(stated.and_then(|id| id.try_into().ok()));
                if encoder.token.is_none() {
                    return Err(
                        files.lacks("config.json with `decoder_start_token_id`", "is where the text starts")
                    );
                }
            }
            None => {}
        }
        let stop_tokens = tokenizer.stop_tokens(&model.stop_tokens);
        Ok(Self { model, tokenizer, stop_tokens, seed, media, vocabulary: None })
    }

    /// The model.
    pub fn model(&self) -> &LanguageModel {
        &self.model
    }

    /// How many tokens a text has, without any around it. One that does not fit the context is an error.
    pub fn count_tokens(&self, text: &str) -> Result<usize> {
        Ok(self.encode(text, false)?.len())
    }

    /// Continues a text. `on_text` gets each new piece, which holds only whole characters.
    pub fn complete(
        &mut self,
        prompt: &str,
        settings: &Settings,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.generate(&prompt.into(), settings, &mut on_text)
    }

    /// Writes the assistant's next turn. What its tokens share with the last call's is not computed again.
    pub fn chat(
        &mut self,
        messages: &[Message],
        settings: &Settings,
        mut on_text: impl FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        self.generate(&messages.into(), settings, &mut on_text)
    }

    fn generate(
        &mut self,
        prompt: &Prompt,
        settings: &Settings,
        on_text: &mut dyn FnMut(&str) -> ControlFlow<()>,
    ) -> Result<Reply> {
        let mut generation = self.start(prompt, settings)?;
        loop {
            match generation.step(self)? {
                Step::Text(piece) if on_text(&piece.text).is_break() && !generation.has_ended => {
                    return Ok(Reply { stop: Stop::Cancelled, ..generation.reply });
                }
                Step::Done => return Ok(generation.reply),
                _ => {}
            }
        }
    }

    /// Checks a request, and does the work on it that needs no method.
    pub(crate) fn start(&mut self, prompt: &Prompt, settings: &Settings) -> Result<Generation> {
        let began = (self.model.methods.clock)();
        settings.check()?;
        let source = Source::of(settings)?;
        let count = prompt.pictures.len() + prompt.recordings.len();
        let (text, is_chat) = self.text(prompt, settings, count)?;
        let is_whole = !is_chat && settings.add_special_tokens;
        let input = match (&self.media, &self.model.encoder) {
            (Some(media), _) if count > 0 => {
                self.check_len(&text)?;
                let encode = |text: &str, is_whole| self.encode(text, is_whole);
                let (tokens, places) = media.encode(&text, count, is_whole, encode)?;
                let inputs = media.prepare(prompt)?;
                media.check_places(places.len(), count)?;
                Input { tokens, places, encoder_inputs: inputs }
            }
            _ if count > 0 => {
                bail!(
                    InvalidInput,
                    "this model reads only text; leave out the pictures and audio, or use a multimodal one"
                )
            }
            (None, Some(Encoder { input, token, .. })) => {
                let ids: Vec<i64> = self.encode(&text, is_whole)?.into_iter().map(i64::from).collect();
                ensure!(!ids.is_empty(), InvalidInput, "the prompt is empty; give some text");
                ensure!(
                    input.is_dynamic() || ids.len() == input.shape()[1],
                    Unsupported,
                    "the encoder takes exactly {} tokens and no mask; export it with dynamic shapes",
                    input.shape()[1]
                );
                let ids = Array::integers(input.dtype(), &[1, ids.len()], &ids)?;
                Input {
                    tokens: token.iter().copied().collect(),
                    places: Vec::new(),
                    encoder_inputs: vec![ids],
                }
            }
            _ => Input { tokens: self.encode(&text, is_whole)?, ..Input::default() },
        };
        ensure!(
            !input.tokens.is_empty(),
            InvalidInput,
            "the prompt is empty, and the model needs a token to start from"
        );
        let constraint = source.map(|source| Constraint::new(source, self.vocabulary()?)).transpose()?;
        let seed = settings.seed.unwrap_or(self.seed);
        self.seed = self.seed.wrapping_add(settings.seed.is_none().into());
        let end_of_turn = self.tokenizer.end_of_known_turn().filter(|_| is_chat);
        let mut generation = Generation::new(input, settings.clone().seed(seed), constraint, end_of_turn);
        generation.reply.prompt_time = (self.model.methods.clock)().saturating_sub(began);
        Ok(generation)
    }

    /// The text to encode, and whether the chat template made it.
    fn text(&self, prompt: &Prompt, settings: &Settings, count: usize) -> Result<(String, bool)> {
        let takes_parts = self.media.is_some() && self.tokenizer.has_own_template();
        let is_unplaced = |text: &str| self.media.as_ref().is_some_and(|media| !media.is_placed_in(text));
        let mut messages = match &prompt.body {
            Body::Text(text)
                if settings.implies_chat() || (count > 0 && takes_parts && is_unplaced(text)) =>
            {
                vec![Message::user(text)]
            }
            Body::Text(text) => return Ok((text.clone(), false)),
            Body::Messages(messages) => messages.clone(),
        };
        messages.splice(..0, settings.system.iter().map(Message::system));
        self.check_len(messages.last().and_then(|last| last.0["content"].as_str()).unwrap_or_default())?;
        let messages = match &self.media {
            Some(media) => media.place(messages, count, takes_parts),
            None => {
                let is_text = messages.iter().flat_map(Message::parts).all(|part| part["text"].is_string());
                ensure!(
                    is_text,
                    InvalidInput,
                    "this model reads only text, but a message has another part; leave it out"
                );
                messages.into_iter().map(|message| message.in_text("")).collect()
            }
        };
        let mut variables = settings.variables.clone();
        if !settings.tools.is_empty() {
            variables.insert("tools".into(), settings.tools.clone().into());
        }
        // The whole text is encoded again, since tokens can depend on what lies on either side of a cut.
        Ok((self.tokenizer.render(&messages, &variables, self.model.methods.clock)?, true))
    }

    /// How many tokens both the model and the tokenizer know.
    pub(super) fn known_tokens(&self) -> usize {
        self.model.vocabulary_len().min(self.tokenizer.sizes().1)
    }

    fn vocabulary(&mut self) -> Result<&Vocabulary> {
        let vocabulary = match self.vocabulary.take() {
            Some(made) => made,
            None => Vocabulary::new(&self.tokenizer, self.known_tokens(), &self.stop_tokens)?,
        };
        Ok(self.vocabulary.insert(vocabulary))
    }

    /// The most tokens of a prompt.
    fn capacity(&self) -> usize {
        match &self.model.encoder {
            Some(encoder) if !encoder.is_inserted => encoder.input.shape()[1],
            _ => self.model.context_len(),
        }
    }

    /// The bytes of text beyond which a prompt is refused unread.
    pub fn max_prompt_len(&self) -> usize {
        self.capacity().saturating_mul(64).saturating_add(64 << 10)
    }

    fn check_len(&self, text: &str) -> Result<()> {
        let most = self.max_prompt_len();
        if text.len() > most { Err(self.too_long(format_args!("over {most} bytes"))) } else { Ok(()) }
    }

    pub(super) fn too_long(&self, size: std::fmt::Arguments) -> Error {
        error!(
            Limit,
            "the prompt is too long: it has {size}, and the model's context holds {} tokens; shorten it, or export \
             the model with a longer context",
            self.capacity()
        )
    }

    /// The tokens of a text that fits.
    fn encode(&self, text: &str, is_whole_text: bool) -> Result<Vec<u32>> {
        self.check_len(text)?;
        let capacity = self.capacity();
        if self.tokenizer.far_exceeds(text, capacity)? {
            return Err(self.too_long(format_args!("far more than {capacity} tokens")));
        }
        let tokens = self.tokenizer.encode_with(text, is_whole_text)?;
        if tokens.len() > capacity {
            Err(self.too_long(format_args!("{} tokens", tokens.len())))
        } else {
            Ok(tokens)
        }
    }
}
