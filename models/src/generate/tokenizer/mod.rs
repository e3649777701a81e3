//! Text to tokens and back. Every kind of file is turned into a Hugging Face tokenizer.

mod bytes;
mod check;
mod config;
mod description;
mod family;
mod llama2c;
mod normalizer;
mod sentencepiece;
mod tiktoken;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use pteron::{Error, Limits, Options, Result, bail, ensure, error};
use serde_json::{Map, Value, json};
use tokenizers::{PostProcessor, PostProcessorWrapper, TruncationDirection};

use super::chat::KNOWN_FORMATS;
use super::{Message, template};
use crate::Files;
use crate::guard::{afford, contain};
use config::Config;
use description::Description;
use family::Family;
use normalizer::Normalizer;

/// The special tokens that end a text or a turn in the well-known families, for when no file names one.
const ENDINGS: [&str; 9] = [
    "</s>",
    "<eos>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<end_of_turn>",
];

/// A tokenizer, with its chat template if it has one.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    normalizer: Option<Normalizer>,
    template: Option<String>,
    /// Tokens by their roles, such as `bos_token`.
    names: BTreeMap<String, String>,
    /// The tokens that end a text, as the files state them.
    endings: Vec<u32>,
    sizes: (usize, usize),
    /// A token to decode others after, and its text: at the start of a text, a leading space would be dropped.
    anchor: (Vec<u32>, String),
    /// How many times longer a text can become on its way to tokens.
    growth: u64,
    max_memory: u64,
}

impl Tokenizer {
    /// Reads a Hugging Face `tokenizer.json`, a `tokenizer.model` (SentencePiece, or Llama 3's), llama2.c's
    /// `tokenizer.bin`, or a folder with one.
    ///
    /// The files that Transformers keeps beside it are read too, such as `tokenizer_config.json`,
    /// `generation_config.json` and `chat_template.jinja`.
    ///
    /// The first call wraps the panic hook, so that a library's panic on a damaged file is only an error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &Limits::default())
    }

    /// Like [`open`](Self::open). Loading, encoding a text and rendering a template each keep to `max_memory`.
    pub fn open_with(path: impl AsRef<Path>, limits: &Limits) -> Result<Self> {
        let path = path.as_ref();
        let files = Files::open(path)?.limits(limits);
        match path.file_name().filter(|_| !path.is_dir()) {
            Some(name) => Self::read(&files, &[Path::new(name)]),
            None => Self::among(&files),
        }
    }

    pub(crate) fn among(files: &Files) -> Result<Self> {
        Self::read(files, &["tokenizer.json", "tokenizer.model", "tokenizer.bin"].map(Path::new))
    }

    /// Reads the first of these files that is there.
    fn read(files: &Files, names: &[&Path]) -> Result<Self> {
        for name in names {
            if let Some(file) = files.read(name)? {
                let loaded = Self::load(file, Config::read(files)?, files.max_memory);
                return loaded.map_err(|why| why.within(format_args!("{}", files.path(name).display())));
            }
        }
        Err(files.lacks("tokenizer.json, tokenizer.model or tokenizer.bin", "turns text into tokens"))
    }

    fn load(file: Vec<u8>, config: Config, max_memory: u64) -> Result<Self> {
        let (mut description, is_json) = describe(file, &config, max_memory)?;
        if let Some(family) = Family::of(&config) {
            family.apply(&config, &mut description);
        }
        config.apply(&mut description);
        let Description { json, names, endings, normalizer } = description;
        let growth = check::check(&json)? * normalizer.as_ref().map_or(1, |normalizer| normalizer.growth);
        let text = json.to_string();
        drop(json);
        let parsed = contain(|| tokenizers::Tokenizer::from_bytes(text));
        let mut inner = parsed.unwrap_or_else(|| Err("a part is malformed".into())).map_err(not_whole)?;
        inner.with_padding(None).with_truncation(None).map_err(not_whole)?;
        if !is_json {
            let around = config.post_processor(&names, |token| inner.token_to_id(token));
            inner.with_post_processor(Some(
                serde_json::from_value::<PostProcessorWrapper>(around).map_err(not_whole)?,
            ));
        }

        let plain = inner.get_vocab_size(false);
        ensure!(plain > 0, InvalidInput, "it has no tokens");
        let all = inner.get_added_tokens_decoder().keys().fold(plain, |all, &id| all.max(id as usize + 1));
        let named = endings.iter().copied().chain(names.get("eos_token").map(String::as_str));
        let endings = named.filter_map(|token| inner.token_to_id(token)).chain(config.stop_tokens).collect();
        let (template, sizes, anchor) = (config.template, (plain, all), Default::default());
        let mut tokenizer =
            Self { inner, normalizer, template, names, endings, sizes, anchor, growth, max_memory };
        let anchor = tokenizer.encode_with("a", false).unwrap_or_default();
        tokenizer.anchor = (anchor.clone(), tokenizer.decode(&anchor)?);
        Ok(tokenizer)
    }

    /// The tokens of a whole text, with the token that starts one if the tokenizer has it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.encode_with(text, true)
    }

    /// The text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        call(|| self.inner.decode(tokens, true))
    }

    /// The text from which the model writes the assistant's next turn.
    pub fn chat_prompt(&self, messages: &[Message]) -> Result<String> {
        let (.., clock) = Options::new().for_tasks();
        self.render(messages, &Map::new(), clock)
    }

    pub(super) fn has_own_template(&self) -> bool {
        self.template.is_some()
    }

    /// `more` adds variables for the template, or replaces them.
    pub(super) fn render(
        &self,
        messages: &[Message],
        more: &Map<String, Value>,
        clock: fn() -> Duration,
    ) -> Result<String> {
        let Some(template) = self.template.as_deref().or_else(|| Some(self.known_format()?.1)) else {
            bail!(
                NotFound,
                "the tokenizer has no chat template; put the model's tokenizer_config.json or chat_template.jinja \
                 beside it, or continue plain text instead"
            )
        };
        let mut variables = json!({ "add_generation_prompt": true, "tools": null, "documents": null });
        self.names.iter().for_each(|(name, token)| variables[name] = token.as_str().into());
        more.iter().for_each(|(name, value)| variables[name] = value.clone());
        variables["messages"] = messages.iter().map(|message| message.0.clone()).collect();
        template::render(template, &variables, self.max_memory, clock)
    }

    /// The token that ends a turn and the template, for a tokenizer that came without one.
    fn known_format(&self) -> Option<(u32, &'static str)> {
        let mut formats = KNOWN_FORMATS.iter().filter(|_| self.template.is_none());
        formats.find_map(|&(end, template)| Some((self.inner.token_to_id(end)?, template)))
    }

    /// The token that ends a turn, if the chat format was not in the files but taken from the tokens.
    pub(super) fn end_of_known_turn(&self) -> Option<u32> {
        Some(self.known_format()?.0)
    }

    /// The tokens that end a text, given those that the program states.
    pub(super) fn stop_tokens(&self, stated: &[u32]) -> HashSet<u32> {
        if stated.is_empty() && self.endings.is_empty() {
            let added = self.inner.get_added_tokens_decoder().into_iter();
            return added
                .filter(|(_, it)| it.special && ENDINGS.contains(&&*it.content))
                .map(|it| it.0)
                .collect();
        }
        stated.iter().chain(&self.endings).copied().collect()
    }

    /// The text of a token, as the vocabulary spells it.
    pub(super) fn spelling(&self, token: u32) -> Option<String> {
        self.inner.id_to_token(token)
    }

    /// Checks that it is about as large as a model's vocabulary.
    pub(crate) fn check_fit(&self, scored: usize) -> Result<()> {
        let (plain, all) = self.sizes;
        // Models pad their vocabulary to a round size, and may lack a few of the tokenizer's added tokens.
        ensure!(
            plain <= scored && all + (scored / 10).max(256) >= scored,
            InvalidInput,
            "the tokenizer does not fit the model: it has {all} tokens, and the model {scored}; use the tokenizer \
             that the model was trained with"
        );
        Ok(())
    }

    /// The number of tokens without the added ones, and with them.
    pub(super) fn sizes(&self) -> (usize, usize) {
        self.sizes
    }

    fn encoding(&self, text: &str, is_whole_text: bool) -> Result<tokenizers::Encoding> {
        afford("encoding the prompt", text.len() as u64 * (160 + 32 * self.growth), self.max_memory)?;
        call(|| {
            let normalized = self.normalizer.as_ref().map(|normalizer| normalizer.apply(&self.inner, text));
            self.inner.encode_fast(normalized.as_deref().unwrap_or(text), is_whole_text)
        })
    }

    /// Without `is_whole_text`, no token is put around it.
    pub(super) fn encode_with(&self, text: &str, is_whole_text: bool) -> Result<Vec<u32>> {
        Ok(self.encoding(text, is_whole_text)?.get_ids().into())
    }

    /// At most this many tokens of a text's start, with those around it, and whether any were left out.
    pub(crate) fn encode_cut(&self, text: &str, most: usize) -> Result<(Vec<u32>, bool)> {
        let around = self.inner.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
        ensure!(
            most > around,
            InvalidInput,
            "the model takes only {most} tokens; export it for longer texts"
        );
        // Only as much is read as surely has those tokens, and the whole of their last word.
        let mut len = most.saturating_mul(16).max(4096);
        let mut encoding = loop {
            let encoding = self.encoding(&text[..text.floor_char_boundary(len)], false)?;
            if len >= text.len() || encoding.len() > most.saturating_add(128) {
                break encoding;
            }
            len = len.saturating_mul(4);
        };
        let is_cut = encoding.len() > most - around;
        encoding.truncate(most - around, 0, TruncationDirection::Right);
        encoding.take_overflowing();
        Ok((call(|| self.inner.post_process(encoding, None, true))?.get_ids().into(), is_cut))
    }

    /// Whether a text has far more tokens than this. It is read in parts, which takes little memory, and only as far
    /// as need be. A cut can add a few tokens.
    pub(super) fn far_exceeds(&self, mut text: &str, tokens: usize) -> Result<bool> {
        let (part_len, mut count) = (((1 << 16) / self.growth as usize).max(256), 0);
        while text.len() > part_len && count <= 2 * tokens {
            let part;
            (part, text) = text.split_at(text.floor_char_boundary(part_len));
            count += self.encode_with(part, false)?.len().saturating_sub(8);
        }
        Ok(count > 2 * tokens)
    }

    /// The text that these tokens add after others.
    pub(super) fn decode_continuation(&self, tokens: &[u32]) -> Result<String> {
        let text = self.decode(&[&self.anchor.0, tokens].concat())?;
        text.strip_prefix(&self.anchor.1).map_or_else(|| self.decode(tokens), |rest| Ok(rest.into()))
    }
}

fn call<T>(work: impl FnOnce() -> tokenizers::Result<T>) -> Result<T> {
    let result =
        contain(work).unwrap_or_else(|| Err("one of its steps is malformed; download it again".into()));
    result.map_err(|why| error!(InvalidInput, "the tokenizer failed: {why}"))
}

fn not_whole(why: impl std::fmt::Display) -> Error {
    error!(InvalidInput, "it is not a whole Hugging Face tokenizer.json ({why})")
}

/// Both kinds of `tokenizer.model` have the same name, so the bytes decide. Also says whether the file was JSON.
fn describe(file: Vec<u8>, config: &Config, max_memory: u64) -> Result<(Description, bool)> {
    let description = match (llama2c::parse(&file), &file[..], file.trim_ascii_start()) {
        (Some(model), ..) => model.describe(config, max_memory)?,
        // Field 1 of the protobuf, and field 1 of that.
        (_, [0x0A, _, 0x0A, ..], _) if !file.trim_ascii_end().ends_with(b"}") => {
            sentencepiece::Model::parse(&file)?.describe(config, max_memory)?
        }
        (_, _, [b'{', ..]) => {
            let json = serde_json::from_slice(&file).map_err(not_whole)?;
            return Ok((Description { json, ..Default::default() }, true));
        }
        _ => tiktoken::describe(&file, config, max_memory)?,
    };
    Ok((description, false))
}
