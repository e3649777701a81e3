//! The parts of a `tokenizer.json` that both kinds of `tokenizer.model` need.

use std::collections::HashMap;

use serde_json::{Value, json};

/// No real token is longer, and finding the halves of a longer one would take time that grows as its square.
const MAX_MERGED: usize = 1024;

/// A byte-pair model. `mergeable` lists the tokens that pairs may merge into, those that merge first at the front.
pub(super) fn byte_pairs<'a>(tokens: &[String], mergeable: impl Iterator<Item = &'a str>) -> Value {
    let vocabulary: HashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let mut merges = Vec::new();
    for token in mergeable.filter(|token| token.len() <= MAX_MERGED) {
        let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let first = merges.len();
        merges.extend(
            halves.filter(|(left, right)| vocabulary.contains_key(left) && vocabulary.contains_key(right)),
        );
        // Of equal merges the leftmost goes first, which in a run of one character has the longest left half.
        merges[first..].reverse();
    }
    json!({ "type": "BPE", "vocab": vocabulary, "merges": merges })
}

/// A token that is matched whole in the text.
pub(super) fn added(id: usize, content: &str, special: bool) -> Value {
    json!({
        "id": id, "content": content, "special": special,
        "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
    })
}

/// A post-processor that puts this token before a text.
pub(super) fn starting_with(id: usize, token: &str) -> Value {
    let parts = json!([{ "SpecialToken": { "id": token, "type_id": 0 } }, { "Sequence": { "id": "A", "type_id": 0 } }]);
    json!({
        "type": "TemplateProcessing", "single": parts, "pair": parts,
        "special_tokens": { token: { "id": token, "ids": [id], "tokens": [token] } },
    })
}
