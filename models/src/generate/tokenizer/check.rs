//! Refuses the descriptions with which the library would run out of memory, stack or time.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pteron::{Result, bail, ensure, error};
use serde_json::Value;

/// How many times longer the steps may make a text, at worst. Unicode's compatibility forms alone reach 18.
const MAX_GROWTH: u64 = 2048;
const MAX_STEPS: usize = 64;
const MAX_DEPTH: usize = 4;

/// Returns how many times longer encoding can make a text.
pub(super) fn check(description: &Value) -> Result<u64> {
    // A unigram model's trie is as deep as its longest token, and added tokens make a table with a row for each byte.
    let model = &description["model"];
    for (part, most) in
        [(model, if model["vocab"].is_array() { 512 } else { 1 << 14 }), (&description["added_tokens"], 1024)]
    {
        ensure!(longest(part) <= most, InvalidInput, "it has a token of over {most} bytes");
    }
    let mut steps = Vec::new();
    let mut growth_of = |parts: &[&str]| {
        let product = product(parts.iter().map(|&part| &description[part]), 0, &mut steps)?;
        ensure!(
            product <= MAX_GROWTH,
            InvalidInput,
            "its steps could make a text over {MAX_GROWTH} times longer"
        );
        Ok(product)
    };
    growth_of(&["decoder"])?;
    let growth = growth_of(&["normalizer", "pre_tokenizer", "post_processor"])?;

    // Each counted repeat, as in `\p{L}{200}`, can compile to megabytes.
    let patterns: String = steps.iter().filter_map(|step| step["pattern"]["Regex"].as_str()).collect();
    let repeats =
        patterns.as_bytes().windows(2).filter(|pair| matches!(pair, [b'{', b'0'..=b'9' | b','])).count();
    ensure!(patterns.len() <= 8192 && repeats <= 16, InvalidInput, "its regular expressions are too large");
    Ok(growth)
}

fn longest(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(values) => values.iter().map(longest).max().unwrap_or(0),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| key.len().max(longest(value))).max().unwrap_or(0)
        }
        _ => 0,
    }
}

fn product<'a>(
    steps: impl Iterator<Item = &'a Value>,
    depth: usize,
    seen: &mut Vec<&'a Value>,
) -> Result<u64> {
    let mut total = 1u64;
    for step in steps.filter(|step| !step.is_null()) {
        seen.push(step);
        ensure!(step.is_object(), InvalidInput, "one of its steps is not an object");
        ensure!(
            seen.len() <= MAX_STEPS && depth <= MAX_DEPTH,
            InvalidInput,
            "it has over {MAX_STEPS} steps, or nests them over {MAX_DEPTH} deep"
        );
        let lists =
            ["normalizers", "pretokenizers", "processors", "decoders"].map(|key| step[key].as_array());
        let inner: Vec<&Value> = lists.into_iter().flatten().flatten().collect();
        total =
            total.saturating_mul(growth(step)?).saturating_mul(product(inner.into_iter(), depth + 1, seen)?);
    }
    Ok(total)
}

/// The library also takes a step without a type, by its fields.
fn growth(step: &Value) -> Result<u64> {
    let chars = |text: &Value| text.as_str().map_or(0, |text| text.chars().count() as u64);
    let mut growth = match step["type"].as_str() {
        Some("NFKC" | "NFKD") => 18,
        Some("NFC" | "NFD" | "BertNormalizer") => 3,
        Some("ByteLevel" | "Metaspace" | "BPEDecoder" | "CTC") => 2,
        _ => 1 + chars(&step["prepend"]),
    };
    if !step["pattern"].is_null() {
        // A pattern that is not a fixed text may match between any two characters.
        let (from, to) = (chars(&step["pattern"]["String"]), chars(&step["content"]));
        growth = growth.max(if from == 0 { to + 1 } else { to.div_ceil(from) });
    }
    if let Some(map) = step.get("precompiled_charsmap") {
        let map = map.as_str().and_then(|map| BASE64_STANDARD.decode(map).ok()).unwrap_or_default();
        growth = growth.max(longest_replacement(&map)?);
    }
    if let Some(parts) = step["single"].as_array() {
        let specials = step["special_tokens"].as_object().into_iter().flatten();
        let most = specials.filter_map(|(_, special)| special["ids"].as_array()).map(Vec::len).max();
        if parts.len().max(most.unwrap_or(0)) > MAX_STEPS || longest(step) > 1024 {
            bail!(InvalidInput, "it puts too much around a text");
        }
        growth = growth.max(parts.iter().filter(|part| !part["Sequence"].is_null()).count() as u64);
    }
    Ok(growth)
}

/// The two parts of SentencePiece's character map: a trie, and the replacements, which each end with a zero.
pub(super) fn split_map(map: &[u8]) -> Result<(&[u8], &str)> {
    let parts = map.split_first_chunk().and_then(|(len, rest)| {
        let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(*len) as usize)?;
        Some((trie, str::from_utf8(replacements).ok()?))
    });
    parts.ok_or_else(|| error!(InvalidInput, "its character map is damaged"))
}

pub(super) fn longest_replacement(map: &[u8]) -> Result<u64> {
    Ok(split_map(map)?.1.split('\0').map(|text| text.chars().count() as u64).max().unwrap_or(1))
}
