//! Keeps generated text to a JSON Schema, a regular expression or a grammar.

use std::collections::HashSet;
use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use pteron::{Error, Result, ensure, error};
use serde_json::{Value, json};

use super::loops::Loops;
use super::{Settings, Tokenizer};
use crate::guard::contain;

const MAX_BYTES: usize = 1 << 20;

/// Most tokens match it, and inside a JSON string they are allowed all at once. The library's own four such groups take
/// longer to arrange than they save in a reply.
const SHORT_TEXT: &str = r#"[^"\\\x00-\x1F\x7F]{1,12}"#;

/// The keywords under which a schema has another, or a list of others.
const NESTING: [&str; 6] = ["additionalProperties", "anyOf", "items", "oneOf", "prefixItems", "allOf"];
/// Those under which it has others by name.
const NAMING: [&str; 4] = ["$defs", "definitions", "patternProperties", "properties"];

/// A vocabulary, arranged for finding the tokens that a grammar allows.
pub(super) struct Vocabulary(ParserFactory);

impl Vocabulary {
    pub fn new(tokenizer: &Tokenizer, count: usize, stop_tokens: &HashSet<u32>) -> Result<Self> {
        let mut words = tokenizer.token_bytes(count)?;
        let mut ends: Vec<u32> =
            stop_tokens.iter().copied().filter(|&token| (token as usize) < count).collect();
        if ends.is_empty() {
            // The library needs one. It has no logit, so it is never chosen.
            ends.push(count as u32);
            words.push(Vec::new());
        }
        // A token that ends the text must never count as a part of it.
        ends.iter().for_each(|&end| {
            words[end as usize] = [&[TokTrie::SPECIAL_TOKEN_MARKER], &*words[end as usize]].concat()
        });
        let built = contain(|| {
            let trie =
                TokTrie::from(&TokRxInfo::new(words.len() as u32, ends[0]), &words).with_eos_tokens(&ends);
            ParserFactory::new(
                &(Arc::new(ApproximateTokEnv::new(trie)) as TokEnv),
                Default::default(),
                &[SHORT_TEXT.into()],
            )
            .ok()
        });
        let unfit = || {
            error!(
                Unsupported,
                "this tokenizer's tokens cannot be held to a constraint; generate without one"
            )
        };
        let mut factory = built.flatten().ok_or_else(unfit)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }
}

/// A constraint that has been read, and what messages call it.
pub(super) struct Source(TopLevelGrammar, &'static str);

const SCHEMA: &str = "the JSON Schema";

impl Source {
    pub fn of(settings: &Settings) -> Result<Option<Self>> {
        let all = [&settings.json_schema, &settings.regex, &settings.grammar];
        ensure!(
            all.into_iter().flatten().count() <= 1,
            InvalidInput,
            "the text can be held to only one of a JSON Schema, a regular expression and a grammar; give one"
        );
        ensure!(
            all.into_iter().flatten().all(|text| text.len() <= MAX_BYTES),
            Limit,
            "the constraint has over 1 MiB; shorten it"
        );
        Ok(match all {
            [Some(text), ..] => Some(Self(TopLevelGrammar::from_json_schema(schema(text)?), SCHEMA)),
            [_, Some(text), _] => Some(Self(TopLevelGrammar::from_regex(text), "the regular expression")),
            [.., Some(text)] => Some(Self(TopLevelGrammar::from_lark(text.clone()), "the grammar")),
            _ => None,
        })
    }
}

/// Reads a schema, and narrows it in two ways that keep a small model from going on for ever.
fn schema(text: &str) -> Result<Value> {
    let parsed = serde_json::from_str(text);
    let mut schema =
        parsed.map_err(|why| error!(InvalidInput, "the JSON Schema is not valid JSON: {why}; correct it"))?;
    if schema == true {
        schema = json!({});
    }
    ensure!(
        schema.is_object(),
        InvalidInput,
        r#"the JSON Schema must be an object, such as {{"type": "string"}}"#
    );
    // Where schemas are merged, one may name properties that another does not.
    let mut merges = false;
    visit(&mut schema, &mut |part| {
        let joins = ["$ref", "anyOf", "oneOf"].iter().any(|key| part.get(key).is_some());
        merges |= part.get("allOf").is_some()
            || (joins && (part.get("properties").is_some() || part.get("required").is_some()));
    });
    visit(&mut schema, &mut |part| {
        let Some(named) = part["properties"].as_object().filter(|named| !merges && !named.is_empty()) else {
            return;
        };
        let is_open = ["additionalProperties", "patternProperties", "minProperties"]
            .iter()
            .any(|key| part.get(key).is_some());
        let is_named = |name: &Value| name.as_str().is_some_and(|name| named.contains_key(name));
        if !is_open && part["required"].as_array().into_iter().flatten().all(is_named) {
            part["additionalProperties"] = false.into();
        }
    });
    if schema.get("x-guidance").is_none() {
        schema["x-guidance"] =
            json!({ "item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false });
    }
    Ok(schema)
}

fn visit(schema: &mut Value, each: &mut dyn FnMut(&mut Value)) {
    if let Value::Array(list) = schema {
        return list.iter_mut().for_each(|inner| visit(inner, each));
    }
    each(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(named) if NAMING.contains(&&**keyword) => {
                named.values_mut().for_each(|inner| visit(inner, each))
            }
            _ if NESTING.contains(&&**keyword) => visit(value, each),
            _ => {}
        }
    }
}

pub(super) struct Constraint {
    matcher: Matcher,
    pub name: &'static str,
    tokens: TokEnv,
    /// Only JSON is watched for them.
    loops: Option<Loops>,
}

fn unmet(name: &str, why: impl std::fmt::Display) -> Error {
    // The rest of the library's message quotes the source, or is its own state.
    let why = why.to_string();
    let lines =
        why.lines().filter(|line| line.starts_with(|c: char| c.is_alphabetic()) && !line.contains(" | "));
    let cause: String =
        lines.take(2).collect::<Vec<_>>().join(" ").chars().filter(|c| !c.is_control()).take(300).collect();
    error!(InvalidInput, "{name} cannot be met ({cause}); correct it, or make it simpler")
}

impl Constraint {
    pub fn new(Source(grammar, name): Source, vocabulary: &Vocabulary) -> Result<Self> {
        let parser =
            contain(|| vocabulary.0.create_parser(grammar)).ok_or_else(|| unmet(name, "it is malformed"))?;
        let mut matcher = Matcher::new(Ok(parser.map_err(|why| unmet(name, why))?));
        // So that one which allows nothing is refused before the prompt is computed.
        matcher.compute_mask_or_eos().map_err(|why| unmet(name, why))?;
        let mut constraint = Self {
            matcher,
            name,
            tokens: vocabulary.0.tok_env().clone(),
            loops: (name == SCHEMA).then(Loops::default),
        };
        if constraint.matcher.is_stopped() && !constraint.is_met() {
            return Err(unmet(name, "no text of this model's tokens fits it"));
        }
        Ok(constraint)
    }

    /// Rules out the tokens that cannot come next.
    pub fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let allowed = self.matcher.compute_mask_or_eos().map_err(|why| unmet(self.name, why))?;
        for (block, &bits) in
            logits.chunks_mut(32).zip(allowed.as_slice()).filter(|(_, bits)| **bits != u32::MAX)
        {
            for (bit, logit) in block.iter_mut().enumerate() {
                *logit = if bits >> bit & 1 == 1 { *logit } else { f32::NEG_INFINITY };
            }
        }
        Ok(())
    }

    /// If the text is in a loop that can end in place of this token, the tokens that end it.
    pub fn exit(&mut self, token: u32) -> Option<Vec<u32>> {
        let trie = self.tokens.tok_trie();
        let mut exits =
            self.loops.as_ref()?.exits(trie.token(token)).into_iter().map(|text| trie.greedy_tokenize(&text));
        exits.find(|tokens| {
            !tokens.is_empty()
                && self.matcher.validate_tokens(tokens).is_ok_and(|valid| valid == tokens.len())
        })
    }

    /// Takes a token, and says whether nothing can follow it.
    pub fn take(&mut self, token: u32) -> Result<bool> {
        self.loops.iter_mut().for_each(|loops| loops.push(token, self.tokens.tok_trie().token(token)));
        self.matcher.consume_token(token).map_err(|why| unmet(self.name, why))?;
        Ok(self.matcher.is_stopped())
    }

    /// Whether the text may end here.
    pub fn is_met(&mut self) -> bool {
        self.matcher.is_accepting().unwrap_or(false)
    }
}
