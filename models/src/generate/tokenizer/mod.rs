//! Text to tokens and back. Every kind of file is turned into a Hugging Face tokenizer.

mod config;
mod description;
mod sentencepiece;
mod tiktoken;

use std::path::{Path, PathBuf};

use pteron::{Error, Result, bail, ensure, error};

use super::Message;
use super::chat::{self, KNOWN_FORMATS};
use config::Config;

/// The special tokens that end a text or a turn in the well-known families.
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
    config: Config,
    pub(super) stop_tokens: Vec<u32>,
    sizes: (usize, usize),
    /// A token to decode others after, and its text: at the start of a text, a leading space would be dropped.
    anchor: (Vec<u32>, String),
}

impl Tokenizer {
    /// Reads a Hugging Face `tokenizer.json`, a `tokenizer.model` (SentencePiece or tiktoken), or a folder with one.
    ///
    /// `tokenizer_config.json`, `generation_config.json` and `chat_template.jinja` are read if they lie beside it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = locate(path.as_ref())?;
        let (file, name) = (read(&path)?, path.display());
        let inner = parse(&file).map_err(|why| why.within(format_args!("{name}")))?;
        let config = Config::read(path.parent().unwrap_or(&path))?;

        let added = inner.get_added_tokens_decoder();
        let is_ending =
            |token: &tokenizers::AddedToken| token.special && ENDINGS.contains(&token.content.as_str());
        let mut stop_tokens: Vec<u32> =
            added.iter().filter(|(_, token)| is_ending(token)).map(|(id, _)| *id).collect();
        stop_tokens.extend(config.stop_tokens.iter().copied().chain(inner.token_to_id(&config.eos_token)));
        let plain = inner.get_vocab_size(false);
        ensure!(plain > 0, InvalidInput, "{name} has no tokens");
        let all = added.keys().fold(plain, |all, &id| all.max(id as usize + 1));
        let mut tokenizer =
            Self { inner, config, stop_tokens, sizes: (plain, all), anchor: Default::default() };
        let anchor = tokenizer.encode_as_is("a").unwrap_or_default();
        tokenizer.anchor = (anchor.clone(), tokenizer.decode(&anchor)?);
        Ok(tokenizer)
    }

    /// The tokens of a whole text, with the token that starts one if the tokenizer has it.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, true).map_err(failed)?.get_ids().into())
    }

    /// The text of some tokens, without the special ones.
    pub fn decode(&self, tokens: &[u32]) -> Result<String> {
        self.inner.decode(tokens, true).map_err(failed)
    }

    /// The text from which the model writes the assistant's next turn.
    pub fn chat_prompt(&self, messages: &[Message]) -> Result<String> {
        let known = || KNOWN_FORMATS.iter().find(|(token, _)| self.inner.token_to_id(token).is_some());
        let Some(template) = self.config.template.as_deref().or_else(|| Some(known()?.1)) else {
            bail!(
                NotFound,
                "the tokenizer has no chat template; put the model's tokenizer_config.json or chat_template.jinja \
                 beside it, or continue plain text instead"
            )
        };
        let or_usual = |token: &'_ str, usual| match token {
            "" if self.inner.token_to_id(usual).is_some() => usual.to_owned(),
            _ => token.to_owned(),
        };
        chat::render(
            template,
            messages,
            &or_usual(&self.config.bos_token, "<s>"),
            &or_usual(&self.config.eos_token, "</s>"),
        )
    }

    /// The number of tokens without the added ones, and with them.
    pub(super) fn sizes(&self) -> (usize, usize) {
        self.sizes
    }

    pub(super) fn encode_as_is(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.inner.encode_fast(text, false).map_err(failed)?.get_ids().into())
    }

    /// The text that these tokens add after others.
    pub(super) fn decode_continuation(&self, tokens: &[u32]) -> Result<String> {
        let text = self.decode(&[&self.anchor.0, tokens].concat())?;
        text.strip_prefix(&self.anchor.1).map_or_else(|| self.decode(tokens), |rest| Ok(rest.into()))
    }
}

fn failed(why: tokenizers::Error) -> Error {
    error!(InvalidInput, "the tokenizer failed: {why}")
}

fn locate(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let found = ["tokenizer.json", "tokenizer.model"]
        .into_iter()
        .map(|name| path.join(name))
        .find(|path| path.exists());
    found.ok_or_else(|| error!(NotFound, "{} has no tokenizer.json and no tokenizer.model", path.display()))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let name = path.display();
    ensure!(path.exists(), Io, "{name} does not exist; check the path");
    ensure!(path.is_file(), Io, "{name} is not a regular file");
    let bytes = std::fs::read(path).map_err(|why| error!(Io, "cannot read {name}: {why}"))?;
    ensure!(
        !bytes.starts_with(b"version https://git-lfs"),
        InvalidInput,
        "{name} is a Git LFS pointer; fetch the real file with `git lfs pull`"
    );
    Ok(bytes.strip_prefix("\u{FEFF}".as_bytes()).map(Vec::from).unwrap_or(bytes))
}

/// Both kinds of `tokenizer.model` have the same name, so the bytes decide.
fn parse(file: &[u8]) -> Result<tokenizers::Tokenizer> {
    let description = match (file, file.trim_ascii_start()) {
        // Field 1 of the protobuf, and field 1 of that.
        ([0x0A, _, 0x0A, ..], _) if !file.trim_ascii_end().ends_with(b"}") => sentencepiece::describe(file)?,
        (_, [b'{', ..]) => file.into(),
        _ => tiktoken::describe(file)?,
    };
    // The library unwraps the results of parsing some of a description's parts.
    let parsed = std::panic::catch_unwind(|| tokenizers::Tokenizer::from_bytes(description));
    let mut tokenizer = parsed
        .unwrap_or_else(|_| Err("a part is malformed".into()))
        .map_err(|why| error!(InvalidInput, "it is not a whole Hugging Face tokenizer.json ({why})"))?;
    tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
    Ok(tokenizer)
}
