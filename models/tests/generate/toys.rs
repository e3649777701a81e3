//! Toy models, and a tokenizer whose tokens are bytes.

use pteron::{Options, Program, Result};
use pteron_builder::{DType, MethodBuilder, Spec};
use pteron_models::generate::{Generator, LanguageModel, Settings, Tokenizer};
use serde_json::{Value as Json, json};

pub const START: u32 = 256;
pub const END: u32 = 257;

/// A `tokenizer.json` whose first tokens are the bytes, and the next ones special. It starts a text with the first.
pub fn bytes_json(special: &[&str]) -> Json {
    let vocabulary: serde_json::Map<_, _> = (0..256).map(|id| (format!("<0x{id:02X}>"), id.into())).collect();
    let added = special.iter().zip(256..).map(|(text, id)| {
        json!({
            "id": id, "content": text, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    let parts =
        json!([{ "SpecialToken": { "id": "s", "type_id": 0 } }, { "Sequence": { "id": "A", "type_id": 0 } }]);
    json!({
        "model": { "type": "BPE", "vocab": vocabulary, "merges": [], "byte_fallback": true },
        "added_tokens": added.collect::<Json>(),
        "decoder": { "type": "Sequence", "decoders": [{ "type": "ByteFallback" }, { "type": "Fuse" }] },
        "post_processor": {
            "type": "TemplateProcessing", "single": parts, "pair": parts,
            "special_tokens": { "s": { "id": "s", "ids": [START], "tokens": ["s"] } },
        },
    })
}

/// The tokenizer of bytes, with these files beside it. Its special tokens are 256 to 260.
pub fn bytes_with(files: &[(&str, Json)]) -> Result<Tokenizer> {
    let tokenizer = bytes_json(&["<s>", "</s>", "<|end|>", "<|im_end|>", "<far>"]);
    open_with_json(("tokenizer.json", tokenizer.to_string().as_bytes()), files)
}

pub fn open_with_json(file: (&str, &[u8]), beside: &[(&str, Json)]) -> Result<Tokenizer> {
    let texts: Vec<_> = beside.iter().map(|(name, json)| (*name, json.to_string())).collect();
    open(&texts.iter().map(|(name, text)| (*name, text.as_bytes())).chain([file]).collect::<Vec<_>>())
}

pub fn with_template(template: &str) -> Tokenizer {
    let config = json!({ "chat_template": template, "eos_token": { "content": "</s>" } });
    bytes_with(&[("tokenizer_config.json", config)]).unwrap()
}

/// A SentencePiece model: `<unk>`, `<s>`, `</s>`, the bytes, from id 259 [`PIECES`], and from 265 the user's pieces.
///
/// `rules` are the fields of its normaliser.
pub fn sentencepiece(algorithm: u8, user_defined: &[&str], rules: &[u8]) -> Vec<u8> {
    let piece = |text: &str, score: f32, kind: u8| {
        field(1, &[&field(1, text.as_bytes())[..], &[0x15], &score.to_le_bytes(), &[0x18, kind]].concat())
    };
    let mut file = [piece("<unk>", 0.0, 2), piece("<s>", 0.0, 3), piece("</s>", 0.0, 3)].concat();
    file.extend((0..=255).flat_map(|byte| piece(&format!("<0x{byte:02X}>"), 0.0, 6)));
    file.extend(PIECES.iter().flat_map(|(text, score)| piece(text, *score, 1)));
    file.extend(user_defined.iter().flat_map(|text| piece(text, 0.0, 4)));
    [file, field(2, &[0x18, algorithm]), field(3, rules)].concat()
}

pub fn field(number: u8, bytes: &[u8]) -> Vec<u8> {
    let mut field = vec![number << 3 | 2];
    prost::encode_length_delimiter(bytes.len(), &mut field).unwrap();
    [&field, bytes].concat()
}

pub const PIECES: [(&str, f32); 6] =
    [("▁", -1.0), ("a", -9.0), ("b", -1.0), ("▁a", -3.0), ("ab", -2.5), ("▁b", -9.0)];
pub const UNIGRAM: u8 = 1;
pub const BPE: u8 = 2;
pub const KEEPS_SPACES: &[u8] = &[0x20, 0];

/// Opens a folder with these files.
pub fn open(files: &[(&str, &[u8])]) -> Result<Tokenizer> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
    Tokenizer::open(folder.path())
}

pub fn bytes() -> Tokenizer {
    bytes_with(&[]).unwrap()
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
