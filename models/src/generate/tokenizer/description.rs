//! A tokenizer in the form of a `tokenizer.json`, and the parts that the other kinds of file are turned into.

use std::collections::{BTreeMap, HashMap, HashSet};

use pteron::Result;
use serde_json::{Value, json};

use super::normalizer::Normalizer;
use crate::guard::afford;

/// No real token is longer, and finding the halves of a longer one would take time that grows as its square.
const MAX_MERGED: usize = 1024;

/// About what the library takes for a merge while it loads, besides the text.
const MERGE_BYTES: u64 = 500;

#[derive(Default)]
pub(super) struct Description {
    pub json: Value,
    /// Tokens by their roles, such as `bos_token`.
    pub names: BTreeMap<String, String>,
    /// Tokens besides `eos_token` that this kind of file defines as ending a text.
    pub endings: &'static [&'static str],
    /// SentencePiece's own, which runs before the library's steps.
    pub normalizer: Option<Normalizer>,
}

/// Which goes first of the pairs that make the same token.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ties {
    /// The leftmost in the text, which in a run of one character has the longest left half.
    Leftmost,
    ShortestLeft,
}

/// A byte-pair model. `mergeable` lists the tokens that pairs may merge into, those that merge first at the front.
pub(super) fn byte_pairs<'a>(
    tokens: &[String],
    mergeable: impl Iterator<Item = &'a str>,
    ties: Ties,
    max_memory: u64,
) -> Result<Value> {
    let vocabulary: HashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let mut merges = Vec::new();
    for token in mergeable.filter(|token| token.len() <= MAX_MERGED) {
        let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let first = merges.len();
        merges.extend(
            halves.filter(|(left, right)| vocabulary.contains_key(left) && vocabulary.contains_key(right)),
        );
        if ties == Ties::Leftmost {
            merges[first..].reverse();
        }
    }
    let bytes = merges.iter().map(|(left, right)| MERGE_BYTES + 4 * (left.len() + right.len()) as u64);
    afford("its table of merges", bytes.sum(), max_memory)?;
    Ok(json!({ "type": "BPE", "vocab": vocabulary, "merges": merges }))
}

/// Gives placeholders such as `<unused7>` the texts that the files beside the tokenizer have for their ids.
pub(super) fn rename(tokens: &mut [String], numbered: &BTreeMap<usize, Value>) {
    let known: HashSet<String> = tokens.iter().cloned().collect();
    for (&id, token) in numbered.range(..tokens.len()) {
        if let Some(text) = token["content"].as_str().filter(|text| !known.contains(*text)) {
            tokens[id] = text.into();
        }
    }
}

/// A token that is matched whole in the text. The library ignores its id, and finds or assigns one.
pub(super) fn added(content: &str, special: bool) -> Value {
    json!({
        "id": 0, "content": content, "special": special,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    })
}

/// A post-processor that puts these tokens before and after a text.
pub(super) fn around(start: Option<u32>, end: Option<u32>) -> Value {
    let special = |name| json!({ "SpecialToken": { "id": name, "type_id": 0 } });
    let parts = json!([special("start"), { "Sequence": { "id": "A", "type_id": 0 } }, special("end")]);
    let ids = |name, id: Option<u32>| json!({ "id": name, "ids": id.as_slice(), "tokens": id.map(|_| name).as_slice() });
    json!({
        "type": "TemplateProcessing", "single": parts, "pair": parts,
        "special_tokens": { "start": ids("start", start), "end": ids("end", end) },
    })
}

pub(super) fn replace(from: &str, to: &str) -> Value {
    json!({ "type": "Replace", "pattern": { "String": from }, "content": to })
}

/// The decoder of SentencePiece's pieces.
pub(super) fn pieces_decoder(drops_first_space: bool) -> Value {
    let mut steps = vec![replace("▁", " "), json!({ "type": "ByteFallback" }), json!({ "type": "Fuse" })];
    steps
        .extend(drops_first_space.then(|| json!({ "type": "Strip", "content": " ", "start": 1, "stop": 0 })));
    json!({ "type": "Sequence", "decoders": steps })
}
