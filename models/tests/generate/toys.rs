//! Toy models, and a tokenizer whose tokens are bytes.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pteron::{Options, Program, Result};
use pteron_builder::{DType, MethodBuilder, Spec};
use pteron_models::generate::{Generator, LanguageModel, Settings, Tokenizer};

pub const START: u32 = 256;
pub const END: u32 = 257;

/// A tiktoken file of every byte, then these tokens.
pub fn tiktoken(merged: &[&str]) -> Vec<u8> {
    let tokens = (0..=255).map(|byte| vec![byte]).chain(merged.iter().map(|token| token.as_bytes().into()));
    let lines = tokens.zip(0..).map(|(token, rank)| format!("{} {rank}\n", BASE64_STANDARD.encode(token)));
    lines.collect::<String>().into()
}

/// Opens a folder with these files.
pub fn open(files: &[(&str, &[u8])]) -> Result<Tokenizer> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Tokenizer::open(folder.path())
}

pub fn bytes() -> Tokenizer {
    open(&[("tokenizer.model", &tiktoken(&[]))]).unwrap()
}

/// The exported model whose next token is a checksum of all before it. Its context is 64, and `z` ends a text.
pub fn checksum(convention: &str) -> LanguageModel {
    let path = format!("{}/../tests/fixtures/toy_llm.{convention}.pte", env!("CARGO_MANIFEST_DIR"));
    LanguageModel::load(&Program::open(path).unwrap(), "forward", &Options::new()).unwrap()
}

/// Up to `count` letters that [`checksum`] writes after these tokens.
pub fn checksum_text(tokens: impl IntoIterator<Item = u32>, count: usize) -> String {
    let mut tokens: Vec<u32> = tokens.into_iter().collect();
    let next = || {
        tokens.push(97 + tokens.iter().zip(1..).map(|(token, place)| token * place).sum::<u32>() % 26);
        char::from_u32(*tokens.last()?).filter(|&letter| letter != 'z')
    };
    std::iter::from_fn(next).take(count).collect()
}

/// A model without a cache or dynamic shapes, which follows each of these distinct tokens with the next.
pub fn reciter(tokens: &[u32], vocabulary: usize) -> LanguageModel {
    let mut table = vec![0.0f32; vocabulary * vocabulary];
    tokens.windows(2).for_each(|pair| table[pair[0] as usize * vocabulary + pair[1] as usize] = 1.0);
    let m = MethodBuilder::new("forward");
    let logits =
        m.constant(&table, [vocabulary, vocabulary]).embedding(m.input(Spec::new(DType::I32, [1, 32])));
    let program = Program::from_bytes(m.build([logits.to(DType::F16)]).unwrap()).unwrap();
    LanguageModel::load(&program, "forward", &Options::new()).unwrap()
}

pub fn generator(model: LanguageModel) -> Generator {
    Generator::new(model, bytes(), 0).unwrap()
}

pub fn greedy(max_tokens: usize) -> Settings {
    let mut settings = Settings::default();
    (settings.temperature, settings.max_tokens) = (0.0, Some(max_tokens));
    settings
}

pub fn ignore(_: &str) -> std::ops::ControlFlow<()> {
    std::ops::ControlFlow::Continue(())
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, part: &str) {
    let message = result.err().expect("it succeeded").to_string();
    assert!(message.contains(part), "{message}");
}
