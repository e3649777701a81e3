//! SentencePiece's `tokenizer.model`, a protobuf. Only the fields that encoding needs are declared.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use pteron::{Result, bail, error};
use serde_json::{Value, json};

use super::description::{added, byte_pairs, starting_with};

#[derive(Message)]
struct Model {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<Piece>,
    #[prost(message, optional, tag = 2)]
    training: Option<Training>,
    #[prost(message, optional, tag = 3)]
    normalizer: Option<Normalizer>,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(float, tag = 2)]
    score: f32,
    #[prost(int32, optional, tag = 3, default = 1)]
    kind: Option<i32>,
}

const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;
const BYTE: i32 = 6;

#[derive(Message)]
struct Training {
    #[prost(int32, optional, tag = 3, default = 1)]
    algorithm: Option<i32>,
    #[prost(int32, optional, tag = 41, default = 1)]
    start_id: Option<i32>,
}

const UNIGRAM: i32 = 1;
const BYTE_PAIRS: i32 = 2;

#[derive(Message)]
struct Normalizer {
    #[prost(bytes = "vec", tag = 2)]
    character_map: Vec<u8>,
    #[prost(bool, optional, tag = 3, default = true)]
    adds_space: Option<bool>,
    #[prost(bool, optional, tag = 4, default = true)]
    squeezes_spaces: Option<bool>,
}

pub(super) fn describe(file: &[u8]) -> Result<Vec<u8>> {
    let damaged =
        || error!(InvalidInput, "it is a truncated or damaged SentencePiece model; download it again");
    let Ok(Model { pieces, training: Some(training), normalizer }) = Model::decode(file) else {
        return Err(damaged());
    };
    let unknown = pieces.iter().position(|piece| piece.kind() == UNKNOWN).ok_or_else(damaged)?;
    let mut model = match training.algorithm() {
        UNIGRAM => {
            let scored: Vec<Value> = pieces.iter().map(|piece| json!([piece.text, piece.score])).collect();
            json!({ "type": "Unigram", "vocab": scored, "unk_id": unknown })
        }
        BYTE_PAIRS => {
            let mut mergeable: Vec<&Piece> = pieces.iter().filter(|piece| piece.kind() == NORMAL).collect();
            mergeable.sort_by(|a, b| b.score.total_cmp(&a.score));
            let tokens: Vec<String> = pieces.iter().map(|piece| piece.text.clone()).collect();
            let mut model = byte_pairs(&tokens, mergeable.iter().map(|piece| piece.text.as_str()));
            (model["unk_token"], model["fuse_unk"]) = (tokens[unknown].as_str().into(), true.into());
            model
        }
        _ => bail!(Unsupported, "it is a SentencePiece model of words or characters, not unigram or BPE"),
    };
    model["byte_fallback"] = pieces.iter().any(|piece| piece.kind() == BYTE).into();

    let normalizer = normalizer.unwrap_or_default();
    let replace =
        |pattern: Value, content: &str| json!({ "type": "Replace", "pattern": pattern, "content": content });
    let mut normalizers = Vec::new();
    let mut decoders = vec![
        replace(json!({ "String": "▁" }), " "),
        json!({ "type": "ByteFallback" }),
        json!({ "type": "Fuse" }),
    ];
    if !normalizer.character_map.is_empty() {
        let map = BASE64_STANDARD.encode(&normalizer.character_map);
        normalizers.push(json!({ "type": "Precompiled", "precompiled_charsmap": map }));
    }
    if normalizer.squeezes_spaces() {
        normalizers.push(json!({ "type": "Strip", "strip_left": true, "strip_right": true }));
        normalizers.push(replace(json!({ "Regex": " {2,}" }), " "));
    }
    if normalizer.adds_space() {
        normalizers.push(json!({ "type": "Prepend", "prepend": "▁" }));
        decoders.push(json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 }));
    }
    normalizers.push(replace(json!({ "String": " " }), "▁"));

    let whole = pieces
        .iter()
        .enumerate()
        .filter(|(_, piece)| matches!(piece.kind(), UNKNOWN | CONTROL | USER_DEFINED));
    let whole: Vec<Value> =
        whole.map(|(id, piece)| added(id, &piece.text, piece.kind() != USER_DEFINED)).collect();
    let start = usize::try_from(training.start_id())
        .ok()
        .and_then(|id| Some(starting_with(id, &pieces.get(id)?.text)));
    let description = json!({
        "added_tokens": whole,
        "normalizer": { "type": "Sequence", "normalizers": normalizers },
        "post_processor": start,
        "decoder": { "type": "Sequence", "decoders": decoders },
        "model": model,
    });
    Ok(description.to_string().into())
}
